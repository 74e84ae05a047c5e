# clang 16 and later write the module beside the object, and CMake scans for it first.
# needs: clang++ clang-scan-deps
# remote: 3
printf 'export module shape;\nexport int sides() { return 3; }\n' >shape.cppm
printf 'import shape;\nint count = sides();\n' >user.cc
clang++ -std=c++20 -fmodule-output -fsyntax-only shape.cppm 2>/dev/null || exit 77
$L clang-scan-deps -format=p1689 -- "$(command -v clang++)" -std=c++20 -x c++ shape.cppm -c \
    -o shape.o -MT shape.ddi -MD -MF shape.ddi.d >shape.ddi
$L clang++ -std=c++20 -fmodule-output=shape.pcm -c shape.cppm
$L clang++ -std=c++20 -fmodule-file=shape=shape.pcm -c user.cc
rm shape.pcm
