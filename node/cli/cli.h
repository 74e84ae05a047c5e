/* The command line: works out what was asked for, and does it. */
#pragma once

/* Returns the exit status. */
int cli_main(int argc, char **argv);
