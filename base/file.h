/* Whole reads and writes on files and blocking sockets. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

/* Both append to `out`, and fail if there are more than `most` bytes. */
int file_read_fd(int fd, size_t most, struct buf *out, struct err *err);
int file_read(const char *path, size_t most, struct buf *out, struct err *err);
/* A one-line file such as those in /proc, without its newline. False if it cannot be read. */
bool file_read_line(const char *path, char *out, size_t capacity);
/* Waits out a full descriptor, even a non-blocking one. */
int file_write_fd(int fd, struct span bytes, struct err *err);
/* Writes to a file that exists, as /proc and cgroups want it. */
int file_write_text(const char *path, const char *text, struct err *err);
/* Publishes the whole file or nothing: writes beside it, syncs and renames. */
int file_replace(const char *path, struct span bytes, mode_t mode, struct err *err);
/* Like mkdir -p. */
int file_make_dirs(const char *path, mode_t mode, struct err *err);
/* Like rm -rf, relative to `dir_fd`; never follows a symlink. */
void file_remove_tree(int dir_fd, const char *name);

/* Closes `fd` unless it is negative, and keeps errno. */
void file_close(int fd);
bool file_is_same(const struct stat *a, const struct stat *b);
