# gold and clang link on a peer, over an old output too.
# needs: clang ld.gold
# remote: 4
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
gcc -c zero.c main.c
$L gcc -fuse-ld=gold main.o zero.o -o gold
$L gcc -fuse-ld=gold -s main.o zero.o -o gold
$L clang main.o zero.o -o clang
$L clang -fuse-ld=gold main.c zero.o -o compiled
./gold && ./clang && ./compiled
