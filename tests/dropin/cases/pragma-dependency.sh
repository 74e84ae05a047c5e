# A pragma compares the ages of two files.
# remote: 2
printf '#pragma GCC dependency "parse.y"\nint a;\n' >a.c
echo x >parse.y
touch -d 2020-01-01 a.c
touch -d 2021-01-01 parse.y
$L gcc -c a.c
touch -d 2019-01-01 parse.y
$L gcc -c a.c
