/* What the preloaded library starts in place of each child of make or ninja, so that it may travel
 * under --all-recipes, or wait for its turn here. */
#pragma once

/* `argv` is the identity of make's stdout or nothing for ninja, the program, and its own argv. */
int recipe_line_main(char **argv);
