# gcc appends its optimisation notes to an existing file.
# remote: 2
# cached: 0 (appends are not cached)
echo 'void f(int *a){for(int i=0;i<64;i++)a[i]++;}' >a.c
echo earlier >notes
$L gcc -O3 -fopt-info-vec=notes -c a.c
$L gcc -O3 -fopt-info-vec=notes -c a.c
