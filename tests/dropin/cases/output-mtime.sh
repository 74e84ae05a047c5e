# Rewriting equal bytes still refreshes the outputs' times.
# remote: 2
# repeats: 1
echo 'int a;' >a.c
$L gcc -MD -c a.c
touch -d 2020-01-01 a.o a.d
$L gcc -MD -c a.c
find . -name 'a.[od]' -newermt 2021-01-01 | sort
