# LTO gives the same program and messages serially, with its own make, and under a jobserver.
# needs: make
# remote: 4
# cached: 0 (links are not cached)
export MESH_LINK=remote
echo 'int zero(void) { return 0; }' >zero.c
echo 'int zero(void); int main(void) { return zero(); }' >main.c
gcc -O2 -flto -frandom-seed=zero -c zero.c
gcc -O2 -flto -frandom-seed=main -c main.c
parts='-flto-partition=1to1 -fno-inline -fno-ipa-cp -fno-ipa-pure-const main.o zero.o'
$L gcc -O2 -flto main.o zero.o -o serial
$L gcc -flto=2 $parts -o two
$L gcc -flto=auto $parts -o auto
printf 'all:\n\t+@%s\n\t+@%s\n' "\$L gcc -flto=auto $parts -o made" "\$L gcc -flto $parts -o served" >Makefile
make -s -j2
./serial && ./two && ./auto && ./made && ./served
