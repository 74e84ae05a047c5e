# Linker scripts and response files are read; maps and dependency files come back.
# remote: 3
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
gcc -fPIC -c zero.c main.c
echo 'V1 { global: zero; local: *; };' >exports
echo 'INPUT(zero.o)' >implicit.ld
echo 'SECTIONS { . = 0x10000; .text : { *(.text) } }' >layout
echo 'main.o -Wl,@inner -o program' >outer
echo 'implicit.ld -Map program.map --dependency-file=program.d' >inner
$L gcc @outer
$L gcc -shared zero.o -Wl,--version-script=exports -Xlinker -Map=zero.map -o libzero.so
$L gcc -nostdlib -static -T layout -e zero zero.o -o bare
./program
