# Standard output and error share one file, in order.
# remote: 1
printf '#warning first\nasm(".print \\"second\\"");\n' >a.c
$L gcc -c a.c >log 2>&1
