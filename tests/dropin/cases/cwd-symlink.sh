# The working directory is reached through a symlink, which debug information records.
# remote: 2
# needs: clang
mkdir real
ln -s real alias
cd alias
echo 'int a;' >a.c
$L gcc -g -c a.c -o g.o
$L clang -g -c a.c -o c.o
