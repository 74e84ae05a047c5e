# clang names an OpenMP target region after its source's device and inode; other regions run remotely.
# needs: clang
# remote: 1
# cached-reproducible: 0
printf 'void f(int *a) {\n#pragma omp target map(a[:1])\na[0]++;\n}\n' >target.c
printf 'void f(int *a) {\n#pragma omp parallel\na[0]++;\n}\n' >parallel.c
$L clang -fopenmp -c parallel.c
$L clang -fopenmp -c target.c
clang -fopenmp -c target.c -o plain.o
nm target.o | grep -q __omp_offloading_
cmp target.o plain.o
rm target.o plain.o
