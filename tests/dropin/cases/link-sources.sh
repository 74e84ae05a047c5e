# One command compiles and links, with the side files that it asks for.
# remote: 3
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
$L gcc -g main.c zero.c -o program
$L gcc -fstack-usage -MMD main.c zero.c -o measured
echo 'int main() { try { throw 0; } catch (int code) { return code; } }' >throw.cc
$L g++ throw.cc
./program && ./a.out
