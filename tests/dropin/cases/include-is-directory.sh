# A directory named like a header is passed over.
# remote: 2
# needs: clang
mkdir -p one/vector two
echo 'int two;' >two/vector
echo '#include <vector>' >a.c
$L gcc -Ione -Itwo -Ia.c -Wmissing-include-dirs -Inone -c a.c -o g.o
$L clang -Ione -Itwo -Ia.c -c a.c -o c.o
