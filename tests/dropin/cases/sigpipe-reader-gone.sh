# The reader of the warnings has gone.
# remote: 0
seq -f 'static int unused%g;' 3000 >a.c
{ $L gcc -Wall -c a.c 2>&1 || echo failed >status; } | head -n 1
