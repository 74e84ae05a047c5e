#include "node/build/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
/* Down and up again: scrolls if the cursor is on the last row, and keeps its column. */
#define FREE_LAST_ROW "\033D\033M"
#define SCROLL_DOWN_TO_ROW "\033[1;%ur"
#define SCROLL_EVERYTHING "\033[r"
#define GO_TO_ROW "\033[%u;1H"
#define ERASE_ROW "\033[2K"
#define ERASE_BELOW "\033[J"
#define PLAIN "\033[0m"
#define INVERSE "\033[7m"

#define FEWEST_ROWS 4
#define FEWEST_COLUMNS 10

bool progress_is_possible(void)
{
    const char *kind = getenv("TERM");
    return kind && kind[0] && strcmp(kind, "dumb") != 0 && isatty(STDERR_FILENO);
}

void progress_hide(struct progress_line *progress)
{
    /* Not by its row: after a resize the line may be anywhere below the cursor. */
    if (progress->rows)
        file_write_fd(STDERR_FILENO,
                      span_of_text(SAVE_CURSOR SCROLL_EVERYTHING RESTORE_CURSOR ERASE_BELOW), NULL);
    *progress = (struct progress_line){0};
}

void progress_show(struct progress_line *progress, const char *text)
{
    struct winsize size;
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
        return;
    if (size.ws_row != progress->rows || size.ws_col != progress->columns)
        progress_hide(progress);
    if (size.ws_row < FEWEST_ROWS || size.ws_col < FEWEST_COLUMNS)
        return;

    /* One write, so that the command's output cannot land in the middle. */
    struct buf out = {0};
    if (!progress->rows)
        buf_printf(&out, FREE_LAST_ROW SAVE_CURSOR SCROLL_DOWN_TO_ROW RESTORE_CURSOR,
                   size.ws_row - 1U);
    *progress = (struct progress_line){size.ws_row, size.ws_col};
    buf_printf(&out, SAVE_CURSOR GO_TO_ROW PLAIN ERASE_ROW INVERSE " %.*s " PLAIN RESTORE_CURSOR,
               progress->rows, size.ws_col - 3, text);
    file_write_fd(STDERR_FILENO, buf_span(&out), NULL);
    buf_free(&out);
}
