# A header that is first probed and then included by two names counts once.
# remote: 2
# needs: clang
mkdir sub
printf '#pragma once\nint COUNT = 1;\n' >a.h
chmod +x a.h
cat >a.c <<'X'
#define H "a.h"
#define G "sub/../a.h"
#if __has_include(H)
#define COUNT x
#include H
#undef COUNT
#define COUNT y
#include G
#endif
X
$L clang -c a.c -o c.o
$L gcc -c a.c -o g.o
