# Warnings larger than a pipe arrive whole.
# remote: 1
seq -f 'static int unused%g;' 3000 >a.c
$L gcc -Wall -c a.c
