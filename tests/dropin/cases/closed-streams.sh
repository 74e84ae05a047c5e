# The standard streams are closed.
# remote: 0
# needs: clang
printf '#warning hi\nint a;\n' >a.c
$L gcc -c a.c -o 1.o <&- || echo failed
$L gcc -c a.c -o 2.o >&- || echo failed
$L gcc -c a.c -o 3.o 2>&- || echo failed
$L clang -c a.c -o 4.o 2>&- || echo failed
