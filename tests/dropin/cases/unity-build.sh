# A build directory beside the checkout includes its sources by their paths, and has no -I for it.
# remote: 2
# cached-reproducible: 0
mkdir -p game/.git game/src out
touch out/Makefile
echo '#define LIVES 3' >game/src/rules.h
printf '#include "rules.h"\nint lives = LIVES;\n' >game/src/player.c
echo "#include \"$PWD/game/src/player.c\"" >out/unity.c
echo '#include "../game/src/player.c"' >out/relative.c
cd out
$L gcc -c unity.c
$L gcc -c relative.c
