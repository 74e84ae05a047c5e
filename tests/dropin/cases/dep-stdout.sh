# Dependencies go to standard output.
# remote: 0
# needs: clang
echo 'int a;' >a.c
$L gcc -MD -MF - -c a.c
$L gcc -MD -MF /dev/stdout -c a.c | cat
$L clang -MD -MF /dev/stderr -c a.c 2>&1 | cat
