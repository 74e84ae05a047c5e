# TMPDIR names a directory that is not there.
# remote: 0
echo 'int a;' >a.c
TMPDIR=$PWD/none $L gcc -c a.c -o g.o
TMPDIR=$PWD/none $L clang -fno-integrated-as -c a.c -o c.o 2>/dev/null || echo failed
