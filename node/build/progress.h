/* A progress line on the last row of stderr's terminal. The rows above it are made the scrolling
 * region, so the command keeps the terminal and writes to it directly, unaware of the line. */
#pragma once

#include <stdbool.h>

/* Zero it to start. */
struct progress_line {
    unsigned rows, columns; /* of the terminal while a row is taken, else 0 */
};

/* Whether stderr is a terminal that can show the line. */
bool progress_is_possible(void);
/* `text` is ASCII. Draws nothing while the build is a background job. */
void progress_show(struct progress_line *progress, const char *text);
/* Erases the line and gives its row back. */
void progress_hide(struct progress_line *progress);
