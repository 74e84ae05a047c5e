# lld renames its output into place, and does the LTO of clang by itself.
# needs: clang ld.lld
# remote: 3
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
clang -O2 -flto=thin -c zero.c main.c
$L clang -fuse-ld=lld -flto=thin main.o zero.o -o program
$L clang -fuse-ld=lld -flto=thin -s main.o zero.o -o program
$L clang -fuse-ld=lld -O2 -flto main.c zero.c -o whole
./program && ./whole
