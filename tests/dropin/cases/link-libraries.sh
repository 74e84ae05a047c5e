# Archives, thin archives, -L and -l, and the search for what a shared library needs.
# remote: 5
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
echo 'int zero(void); const char *name = "PATH", *other = "MESH_LINK";
int middle(void) { return zero(); }' >middle.c
echo 'int middle(void); int main(void) { return middle(); }' >top.c
gcc -fPIC -c zero.c main.c middle.c top.c
mkdir lib deep
ar rcD lib/libfat.a zero.o
ar rcDT lib/libthin.a zero.o
gcc -shared zero.o -o deep/libzero.so
gcc -shared middle.o -Ldeep -lzero -o lib/libmiddle.so
$L gcc main.o -Llib -lfat -o fat
$L gcc main.o lib/libthin.a -o thin
LIBRARY_PATH=lib $L gcc main.o -l:libfat.a -o listed
$L gcc top.o -L lib -lmiddle -Wl,-rpath-link,deep -o linked
LD_RUN_PATH=$PWD/lib:$PWD/deep $L gcc top.o -L lib -lmiddle -o run-path
./fat && ./thin && LD_LIBRARY_PATH=deep ./run-path
