# gfortran writes and reads modules that no option names, and leaves an unchanged one untouched.
# needs: gfortran
# remote: 7
# repeats: 3
mkdir mods
printf 'use sizes\nprint *, n\nend\n' >main.f90
for n in 3 4; do
    printf 'module sizes\ninteger, parameter :: n = %s\nend\nmodule more\nuse sizes\nend\n' $n >sizes.f90
    $L gfortran -Jmods -c sizes.f90
    $L gfortran -Imods -c main.f90
    cksum mods/* main.o
done
touch -d @1000 mods/*
$L gfortran -Jmods -c sizes.f90
$L gfortran -Jmods -O1 -c sizes.f90
stat -c '%n %Y' mods/*
rm mods/*
$L gfortran -Jmods -O1 -c sizes.f90
