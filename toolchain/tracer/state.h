/* What the tracer's files share. */
#pragma once

#include "toolchain/intercept/syscalls.h"
#include "toolchain/preload/access_hooks.h"
#include "toolchain/tracer/tracer.h"

/* seccomp.c. Calls on the descriptors `inherited` trap; on others they go free. */
void tracer_build_filter(const int *inherited, size_t count, struct buf *program);

/* syscalls.c */
void syscalls_record(struct tracer *tracer, struct trap *trap);
/* The status of what is behind the caller's descriptor. */
bool tracee_status(const struct trap *trap, int fd, struct stat *status);

/* descriptors.c. Fills in tracer->inherited. */
int descriptors_list(struct tracer *tracer, struct err *err);
/* Whether opening `path` leads to the job server, which only decides how many threads run. */
bool descriptors_name_job_server(const struct tracer *tracer, const char *path);
/* False if the call is not one that traps only for its descriptor. */
bool descriptors_record(struct tracer *tracer, const struct trap *trap);

/* record_access.c. Before a call that changes nothing. NULL if the path is left out of the log. */
struct path_access *record_access(struct tracer *tracer, const char *path, unsigned uses);
/* The same for a call that the preloaded library has made and stamped. */
void record_access_buffered(struct tracer *tracer, const char *path, unsigned uses,
                            const struct stat_result *seen);
/* Before a directory's names are read; false if it was not seen to be opened. */
bool record_access_listing(struct tracer *tracer, const struct stat *dir);
/* Before a path is created, truncated or removed. `follows` if a last symlink would be. */
void record_access_write(struct tracer *tracer, const char *path, unsigned uses, bool follows);
bool record_access_is_written(const struct tracer *tracer, const char *path);
bool record_access_is_written_file(const struct tracer *tracer, const struct stat *file);

/* access_buffer.c. Leaves tracer->buffer NULL where the library cannot be used. */
void access_buffer_open(struct tracer *tracer);
/* Whether this program would load the library without a word. */
bool access_buffer_suits(const struct tracer *tracer, const char *program);
/* Answers the trap if it is the library's question about a program. */
bool access_buffer_answer(const struct tracer *tracer, struct trap *trap);
/* Moves the buffer's new entries into the access log. */
void access_buffer_drain(struct tracer *tracer);
