# Two names of one header count once.
# remote: 2
# needs: clang
printf '#pragma once\nint COUNT = __COUNTER__;\n' >a.h
ln a.h b.h
printf '#define COUNT x\n#include "a.h"\n#undef COUNT\n#define COUNT y\n#include "b.h"\n' >a.c
$L gcc -c a.c -o g.o
$L clang -c a.c -o c.o
