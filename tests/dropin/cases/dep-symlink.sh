# The dependency file is a symlink to another file.
# remote: 2
# cached: 0 (the old output is in the way)
# needs: clang
echo 'int a;' >a.c
echo old >real.d
ln -s real.d a.d
$L gcc -MD -c a.c
ln -s absent.d b.d
$L clang -MD -c a.c -o b.o
