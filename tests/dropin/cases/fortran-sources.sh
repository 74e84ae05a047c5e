# Both forms, INCLUDE lines, the preprocessor, dependency files and submodules.
# needs: gfortran f95
# remote: 4
mkdir -p src inc/deep
printf "      IN CLUDE 'deep/COMMON'\n      PRINT *, N\n      END\n" >src/old.f
echo "      include 'SIZES'" >inc/deep/COMMON
echo '      PARAMETER (N = 3)' >src/SIZES
echo '#define KIND 8' >inc/kinds.fh
printf '#include "kinds.fh"\nmodule top\nreal(KIND) x\n' >src/top.F90
printf 'interface\nmodule subroutine s\nend\nend interface\nend\n' >>src/top.F90
printf 'submodule (top) low\ncontains\nmodule subroutine s\ninteger unused\nend\nend\n' >src/low.f08
$L f95 -Iinc -c src/old.f
$L gfortran -Iinc -MD -MP -c src/top.F90
$L gfortran -cpp -MMD -Wall -c src/low.f08
$L gfortran -x f77 -Iinc -S -o old.s src/old.f
echo 'print *, __DATE__; end' >date.F90
SOURCE_DATE_EPOCH=0 $L gfortran -c date.F90
