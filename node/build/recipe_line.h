/* What the preloaded library starts in place of each child of make or ninja, so that it may run
 * remotely under --all-recipes, or wait for a job slot here. */
#pragma once

/* `argv` is the identity of make's stdout or nothing for ninja, the program, and its own argv. */
int recipe_line_main(char **argv);
