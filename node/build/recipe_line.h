/* `mesh build --all-recipes`: what the preloaded library starts in place of each child of make. */
#pragma once

/* `argv` is the identity of make's stdout, the program, and the program's own argv. */
int recipe_line_main(char **argv);
