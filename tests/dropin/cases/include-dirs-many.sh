# Each header is sought in many include directories, of which a missing one stands for all below it.
# remote: 2
seq -f part%g 100 | xargs mkdir
flags=$(seq -f -Ipart%g 100)
mkdir -p last/lib/deep
for n in $(seq 60); do
    echo "int v$n;" >last/lib/deep/$n.h
    echo "#include <lib/deep/$n.h>"
done >a.c
$L gcc $flags -Ilast -c a.c
mv a.o first.o
mkdir -p part99/lib/deep
echo 'int hides;' >part99/lib/deep/60.h
$L gcc $flags -Ilast -c a.c
