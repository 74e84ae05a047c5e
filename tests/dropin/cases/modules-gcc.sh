# gcc modules and header units, in gcm.cache or where a mapper says. Each holds the time: removed.
# remote: 6
# cached: 0 (a module holds the time)
cxx='g++ -std=c++20 -fmodules-ts'
echo 'enum { corners = 4 };' >unit.h
echo 'import shape; import "unit.h"; int count = sides + int(corners);' | sed 's/; /;\n/g' >user.cc
$L $cxx -x c++-header unit.h
for sides in 3 4; do
    printf 'export module shape;\nexport enum Kind { sides = %s };\n' $sides >shape.cc
    $L $cxx -c shape.cc
    $L $cxx -c user.cc -o user$sides.o
done
find gcm.cache | sort
rm -r gcm.cache
mkdir built
printf '$root built\nshape s.gcm\n' >mapper
$L $cxx -fmodule-mapper=mapper -c shape.cc -o mapped.o
rm built/s.gcm
