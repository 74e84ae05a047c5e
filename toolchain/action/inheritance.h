/* All that a process inherits, and what a generic task gets of it on a peer.
 *
 *   arguments, directory, umask   the same; see task.h
 *   variables                     the same, but for secrets; see plan_generic.c
 *   user, groups, host name       the same, in name only; see the credentials in task.h
 *   descriptors 0, 1 and 2        of the same kind, relayed; see stream.h. If one is closed, it
 *                                 runs locally
 *   other descriptors             open under the same numbers; it falls back if it uses one
 *   stack and open-file limits    the same, or another lender is tried
 *   other resource limits         read the same. It runs locally under one that could end it, and
 *                                 falls back if it sets one
 *   ignored and blocked signals   the same
 *   process, parent, group and    the same; the processes that it starts get numbers that the
 *     session ids                 origin's other tasks do not
 *   nice value and policy         read the same, though the lender's own are in force
 *   cores, memory size, kernel    read the same, as does the working directory's file system
 *   alarm, personality            it runs locally if either is set
 *   terminal, key rings,          it falls back if it uses them
 *     namespaces, capabilities
 *   clock, processor model        the lender's
 */
#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/buf.h"
#include "base/limits.h"

enum stream_kind {
    STREAM_NULL,
    STREAM_PIPE, /* or socket */
    STREAM_TERMINAL,
    STREAM_FILE,
    STREAM_OTHER, /* an input that is not sent */
    STREAM_KIND_COUNT,
};

struct standard_stream {
    uint32_t kind, appends;
    uint64_t offset;
    struct stat status;
};

/* It is sent as it is: generic tasks go only to lenders of the origin's architecture. */
struct inheritance {
    struct standard_stream streams[3];
    uint32_t other_fds[LIMIT_INHERITED_FDS], other_fd_count;
    struct rlimit64 limits[RLIM_NLIMITS];
    uint64_t ignored_signals, blocked_signals; /* signal N is bit N - 1 */
    int32_t pid, parent, group, session;
    uint32_t pid_serial; /* the origin counts its runs, and their children's numbers follow that */
    int32_t nice, policy;
    cpu_set_t cores;
    struct utsname kernel;
    struct sysinfo system;
    struct statfs volume;
    uint64_t volume_device;
    uint8_t terminal_settings[64]; /* as TCGETS2 gives them */
};

/* Describes the calling process. Returns why its command must run locally, or NULL. */
const char *inheritance_describe(struct inheritance *inheritance);
/* From the bytes of the struct. False if they are malformed. */
bool inheritance_read(struct inheritance *inheritance, struct span bytes);
/* In a task's process. */
void inheritance_take_signals(const struct inheritance *inheritance);
