# The old object is writable but its directory is not.
# remote: 0
# needs: clang
echo 'int a;' >a.c
mkdir out
echo old >out/g.o
echo old >out/c.o
chmod 555 out
$L gcc -c a.c -o out/g.o || echo failed
$L clang -c a.c -o out/c.o || echo failed
chmod 755 out
