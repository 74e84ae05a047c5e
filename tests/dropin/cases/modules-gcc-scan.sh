# The module scan that CMake runs with gcc 14 and later.
# remote: 1
printf 'export module shape;\nimport base;\n' >shape.cc
g++ -E -fmodules-ts -fdeps-format=p1689r5 -MD -MF /dev/null -fdeps-file=/dev/null -x c++ /dev/null \
    >/dev/null 2>&1 || exit 77
$L g++ -std=c++20 -E -x c++ shape.cc -MT shape.ddi -MD -MF shape.ddi.d -fmodules-ts \
    -fdeps-file=shape.ddi -fdeps-target=shape.o -fdeps-format=p1689r5 -o shape.ddi.i
