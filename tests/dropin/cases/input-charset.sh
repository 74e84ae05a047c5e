# gcc loads a converter for the source's character set.
# remote: 1
# cached-reproducible: 0
printf 'char *s = "\351";\n' >a.c
$L gcc -finput-charset=ISO-8859-15 -fexec-charset=IBM1047 -c a.c
