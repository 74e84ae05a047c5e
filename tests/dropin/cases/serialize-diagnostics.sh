# clang writes its diagnostics and a database entry to files.
# remote: 1
# cached-reproducible: 0
# needs: clang
printf '#warning hi\nint a;\n' >a.c
$L clang --serialize-diagnostics a.dia -MJ a.json -c a.c
