# Dot-dot after a symlink leaves the symlink's target.
# remote: 2
# needs: clang
mkdir -p deep/inner
ln -s deep/inner link
echo 'int deep;' >deep/a.h
echo 'int top;' >a.h
echo '#include "link/../a.h"' >a.c
$L gcc -g -MD -c a.c -o g.o
$L clang -g -MD -c a.c -o c.o
