# gcc quotes the file that a line directive names, such as a parser's grammar.
# remote: 2
echo 'int f(void) { int unused; return 0; } /* the grammar */' >parse.y
printf '#line 1 "parse.y"\nint f(void) { int unused; return 0; }\n' >a.c
printf '# 1 "parse.y"\nint f(void) { int unused; return 0; }\n' >b.c
$L gcc -Wall -c b.c
cp parse.y scan.l
sed -i s/parse.y/scan.l/ a.c
$L gcc -Wall -c a.c
