# The assembler, one of the compiler's libraries and the targets of its symlinks are in other prefixes.
# A local run is stored in the background, by when this toolchain is gone.
# needs: patchelf
# remote: 2
# cached-traced: 0
# cached-reproducible: 0
soft=$PWD/soft
cc1=$(gcc -print-prog-name=cc1)
passes=$(dirname "$soft/gcc${cc1#/usr}")
mkdir -p app/.git soft/binutils/bin soft/gcc/bin soft/lib soft/store "$passes/include"
cp "$(command -v as)" soft/binutils/bin
cp "$(command -v gcc)" soft/gcc/bin
cp "$(ldd "$cc1" | grep -o '/[^ ]*libgmp[^ ]*')" soft/lib
patchelf --set-rpath '$ORIGIN/../lib' --output soft/store/cc1 "$cc1"
chmod +x soft/store/cc1
echo '#define VENDOR 7' >soft/store/vendor.h
ln -s "$soft/store/cc1" "$passes"
ln -s "$soft/store/vendor.h" "$passes/include"
cd app
echo 'int plain;' >plain.c
printf '#include <vendor.h>\nint vendor = VENDOR;\n' >vendor.c
PATH=$soft/binutils/bin:$PATH $L gcc -c plain.c
$L "$soft/gcc/bin/gcc" -isystem "$passes/include" -c vendor.c
rm -r "$soft"
