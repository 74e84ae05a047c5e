# Programs, shared libraries, static programs and partial links, with their modes.
# remote: 5
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
gcc -g -fPIC -c zero.c main.c
$L gcc main.o zero.o
$L gcc -shared -Wl,-soname,libzero.so.1 zero.o -o libzero.so
$L gcc -static main.o zero.o -o static
$L gcc -r main.o zero.o -o both.o
umask 027
$L gcc both.o -o private
./a.out && ./static && ./private
