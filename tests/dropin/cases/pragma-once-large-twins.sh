# Two large headers with equal content are still two files.
# remote: 2
# needs: clang
{ printf '#pragma once\nint COUNT = __COUNTER__;\n'; seq -f '// line %g of padding' 30000; } >a.h
cp a.h b.h
touch -d 2020-01-01 a.h
touch -d 2021-01-01 b.h
printf '#define COUNT x\n#include "a.h"\n#undef COUNT\n#define COUNT y\n#include "b.h"\n' >a.c
$L gcc -c a.c -o g.o
$L clang -c a.c -o c.o
