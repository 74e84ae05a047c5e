# System headers found or missed by one compile are edited, shadowed, relinked and removed for the next.
# remote: 6
mkdir near far v1 v2
echo '#define V 1' >far/v.h
echo '#define V 4' >v1/v.h
echo '#define V 5' >v2/v.h
printf '#include <v.h>\nint v = V;\n' >a.c
build() { $L gcc -isystem "$PWD/link" -isystem "$PWD/near" -isystem "$PWD/far" -MD -c a.c -o "$1.o"; }
build first
echo '#define V 2' >far/v.h
build edited
echo '#define V 3' >near/v.h
build shadowed
ln -s v1 link
build linked
ln -sfn v2 link
build relinked
rm link near/v.h
build removed
