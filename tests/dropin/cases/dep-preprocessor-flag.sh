# Kbuild passes dependency options through -Wp.
# remote: 2
# needs: clang
mkdir sub
printf '#include <stddef.h>\nsize_t a;\n' >a.c
$L gcc -Wp,-MMD,sub/.a.o.d -c a.c -o sub/a.o
$L clang -Wp,-MD,sub/.b.o.d -c a.c -o sub/b.o
