# Warnings cannot be written.
# remote: 0
printf '#warning hi\nint a;\n' >a.c
$L gcc -c a.c -o 1.o 2>/dev/full || echo "gcc failed"
$L clang -c a.c -o 2.o 2>/dev/full || echo "clang failed"
