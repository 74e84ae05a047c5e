# Precompiled headers that a peer made are valid on the origin. Their bytes vary, so they are removed.
# needs: clang
# remote: 4
# cached: 0 (a precompiled header differs each time)
mkdir include
printf '#include <stddef.h>\nenum { SLOTS = sizeof(size_t) };\n' >include/common.h
echo 'int slots = SLOTS;' >a.c
touch -t 202001010000 include/common.h
$L gcc include/common.h
gcc -H -Werror=invalid-pch -include include/common.h -c a.c -o gcc.o
rm include/common.h.gch
$L clang include/common.h
clang -include-pch include/common.h.[gp]ch -c a.c -o clang.o
rm include/common.h.[gp]ch
# As CMake does it. The second must not come from a cache: it holds the header's new time.
: >empty.c
for year in 2021 2022; do
    touch -t ${year}01010000 include/common.h
    $L clang -Xclang -emit-pch -Xclang -include -Xclang include/common.h -x c-header -o c.pch -c empty.c
    clang -Xclang -include-pch -Xclang c.pch -c a.c -o $year.o
done
rm c.pch
