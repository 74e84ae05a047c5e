/* gcc's parallel LTO writes a makefile that compiles each partition, and runs $MAKE on it. Inside
 * `mesh build`, a link that runs locally is given mesh as $MAKE, which runs the real make with its
 * compilers wrapped. */
#pragma once

/* Of a symlink to mesh, since older releases of gcc take no arguments in $MAKE. */
#define LTO_MAKE_NAME "mesh-lto-make"

/* Before running `program` locally. Sets $MAKE if it is gcc and may link. */
void lto_make_offer(const char *program, char **argv);
int lto_make_main(char **argv);
