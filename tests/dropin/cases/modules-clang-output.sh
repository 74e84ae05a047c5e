# clang 16 and later write the module beside the object, and CMake scans for it first.
# remote: 3
# cached: 0 (a module holds the time)
printf 'export module shape;\nexport int sides() { return 3; }\n' >shape.cppm
printf 'import shape;\nint count = sides();\n' >user.cc
for version in '' $(seq -f -%g 30 -1 16) none; do
    [ "$version" != none ] || exit 77
    cxx=$(command -v "clang++$version") && command -v "clang-scan-deps$version" >/dev/null &&
        "$cxx" -std=c++20 -fmodule-output -fsyntax-only shape.cppm 2>/dev/null && break
done
$L "clang-scan-deps$version" -format=p1689 -- "$cxx" -std=c++20 -x c++ shape.cppm -c \
    -o shape.o -MT shape.ddi -MD -MF shape.ddi.d >shape.ddi
$L "$cxx" -std=c++20 -fmodule-output=shape.pcm -c shape.cppm
$L "$cxx" -std=c++20 -fmodule-file=shape=shape.pcm -c user.cc
