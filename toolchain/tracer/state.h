/* What the tracer's files share. Each may mark the access log uncacheable. */
#pragma once

#include "toolchain/preload/access_hooks.h"
#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

void syscalls_record(struct tracer *tracer, struct trap *trap);

bool tracee_read(const struct trap *trap, uint64_t address, void *out, size_t size);
bool tracee_status(const struct trap *trap, int fd, struct stat *status);
/* The absolute path of a descriptor or AT_FDCWD. Spoils the trace if it has none. */
bool tracee_dir(struct tracer *tracer, const struct trap *trap, int fd, char out[LIMIT_PATH]);
/* A path argument, as the trace spells it. False if it is empty, or has spoiled the trace. */
bool tracee_path(struct tracer *tracer, const struct trap *trap, int dir_fd, uint64_t address,
                 char out[LIMIT_PATH]);

/* For filter_install. Calls on the descriptors `inherited` trap; on others they go free. */
void tracer_filter_build(const int *inherited, size_t count, struct buf *program);
/* Whether clone's flags ask for nothing but a process or a thread. */
bool tracer_is_plain_clone(uint64_t flags);

/* Fills in witness->inherited. */
int descriptors_list(struct tracer *tracer, struct err *err);
/* False if the call is not one that traps only for its descriptor. */
bool descriptors_record(struct tracer *tracer, const struct trap *trap);

/* Before a call that changes nothing goes on. NULL if the path is left out of the trace. */
struct path_access *record_access(struct tracer *tracer, const char *path, unsigned uses);
/* The same for a call that the preloaded library has made and stamped. */
void record_access_buffered(struct tracer *tracer, const char *path, unsigned uses,
                            const struct stat_result *seen);
/* Before a directory's names are read; false if no probe opened it. */
bool record_access_listing(struct tracer *tracer, const struct stat *dir);

/* Before a path is created, truncated or removed. `follows` if a last link would be. */
void record_access_write(struct tracer *tracer, const char *path, unsigned uses, bool follows);
bool record_access_is_written(const struct tracer *tracer, const char *path);
bool record_access_is_written_file(const struct tracer *tracer, const struct stat *file);

/* Leaves witness->journal NULL where the library cannot be used. */
void access_buffer_open(struct tracer *tracer);
void access_buffer_close(struct tracer *tracer);
/* Whether this program would load the library without a word. */
bool access_buffer_suits(const struct tracer *tracer, const char *program);
/* Answers the trap if it is the library's question about a program. */
bool access_buffer_answer(const struct tracer *tracer, struct trap *trap);
/* Moves new entries of the journal into the trace. */
void access_buffer_drain(struct tracer *tracer);
