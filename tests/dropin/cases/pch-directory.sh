# gcc picks a precompiled header from a directory of them.
# remote: 1
# cached: 0 (a precompiled header differs each time)
echo 'extern int a;' >a.h
mkdir a.h.gch
gcc -x c-header a.h -o a.h.gch/c
gcc -x c++-header a.h -o a.h.gch/cxx
printf '#include "a.h"\nint a;\n' >a.c
$L gcc -H -c a.c
rm -r a.h.gch
