# The old module counts if a source uses it before it defines it, or if only its checksum is the same.
# needs: gfortran
# remote: 4
# cached: 2
# repeats: 1
for n in 3 4; do
    printf 'module sizes\ninteger, parameter :: n = %s\nend\n' $n >sizes.f90
    $L gfortran -c sizes.f90
    printf 'function f()\nuse sizes\nf = n\nend\nmodule sizes\nend\n' >late.f90
    $L gfortran -c late.f90
    cksum late.o sizes.mod
done
gfortran -c sizes.f90
gzip -dc <sizes.mod | gzip -n1 >packed
mv packed sizes.mod
$L gfortran -c sizes.f90
