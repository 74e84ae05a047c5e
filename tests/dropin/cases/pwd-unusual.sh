# PWD=/proc/self/cwd keeps the directory out of debug information; a relative PWD is ignored.
# needs: clang
# remote: 6
# repeats-reproducible: 2
echo 'const char *name = __FILE__;' >a.c
for cc in gcc clang; do
    $L $cc -g -c a.c -o $cc.o
    mv $cc.o $cc-real.o
    env PWD=/proc/self/cwd $L $cc -g -c a.c -o $cc.o
    env PWD=. $L $cc -g -c a.c -o $cc-relative.o
done
