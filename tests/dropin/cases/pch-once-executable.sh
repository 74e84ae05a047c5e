# A precompiled header's input is included again.
# remote: 1
# cached: 0 (a precompiled header differs each time)
mkdir sub
printf '#pragma once\n#ifdef SEEN\nint twice = 1;\n#endif\n#define SEEN\n' >b.h
chmod +x b.h
echo '#include "b.h"' >a.h
clang -x c-header a.h -o a.pch
printf '#define H "sub/../b.h"\n#include H\n' >a.c
$L clang -include-pch a.pch -c a.c
rm a.pch
