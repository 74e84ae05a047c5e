/* The namespaces around a sandbox. */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/limits.h"
#include "toolchain/action/task.h"

struct namespaces {
    int root_fd;       /* the tasks' root: an empty tmpfs but for a few devices */
    int proc_fd;       /* tasks do not see it */
    bool has_own_proc; /* else it numbers processes as the lender does */
    int above_fd;      /* the directory that holds the root, where binds are prepared */
    char root_path[LIMIT_PATH];
};

/* Enters new namespaces of every kind and forks. It returns in the child alone, which is process 1
 * there: when that dies, or `node_fd` is hung up, so does every task. */
int namespaces_enter(int node_fd, const char *mount_point, size_t scratch_mb,
                     struct namespaces *out, struct err *err);
/* Shows the open file, read-only, over the existing file `name`. */
int namespaces_bind(const struct namespaces *namespaces, int file_fd, int dir_fd, const char *name,
                    struct err *err);
/* The same for a file of the sandbox's own, which stays writable. */
int namespaces_bind_writable(int file_fd, int dir_fd, const char *name, struct err *err);
void namespaces_unbind(int dir_fd, const char *name);
/* In a task's process, before namespaces_confine_task: takes on the origin's ids and host name.
 * They grant nothing, in namespaces of the task's own. */
int namespaces_set_identity(const struct credentials *credentials, struct err *err);
/* In a task's process: makes `root_fd` its root, and drops every capability for good. */
int namespaces_confine_task(int root_fd, const char *cwd, struct err *err);

/* Empty directories, which stand in for /proc/PID/task and /proc/self/fd. */
#define PROC_THREADS_DIR "/dev/mesh-threads"
#define PROC_FDS_DIR "/dev/mesh-descriptors"

/* The names in the sandbox's /dev; ends with NULL. */
extern const char *const namespaces_devices[];
