# An old object with a second name is replaced or overwritten as the compiler does it.
# remote: 2
# cached: 0 (the old output is in the way)
# needs: clang
echo 'int a;' >a.c
for cc in gcc clang; do
    echo old >$cc.o
    echo old >$cc.d
    chmod 600 $cc.o $cc.d
    ln $cc.o $cc.o.twin
    ln $cc.d $cc.d.twin
    $L $cc -MD -c a.c -o $cc.o
done
