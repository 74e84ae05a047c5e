# An empty old object keeps its mode and its second name.
# remote: 2
# cached: 0 (the old output is in the way)
# needs: clang
echo 'int a;' >a.c
for cc in gcc clang; do
    : >$cc.o
    chmod 600 $cc.o
    ln $cc.o $cc.twin
    $L $cc -c a.c -o $cc.o
done
