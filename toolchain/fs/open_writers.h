/* Whether a file's content may change while its times do not. A write through a shared mapping
 * moves them only when it dirties a clean page, and on tmpfs perhaps never. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* False if the next change is sure to show in the times. `fd` is open for reading only. */
bool open_writers_possible(int fd, const struct stat *status);
/* Whether even a writer that opens the file later may leave its times alone. */
bool open_writers_keep_times(int fd);
