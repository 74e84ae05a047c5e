# A limit on file size stops the compiler.
# remote: 0
echo 'char a[100000]={1};' >a.c
(ulimit -f 20; $L gcc -c a.c 2>/dev/null) || echo "failed $?"
