/* Where a node keeps things. With MESH_HOME they are all in that directory.
 *
 * Several PCs may see the same directories, over NFS. So `local` is named for the host, and the
 * socket and the lock in it for the boot, which tells apart clones that have one host name.
 *
 * In a container, the socket and the lock are named for the container, since others may see the
 * same directories. `local` has a fixed name there, so that its cache can outlast a container. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"
#include "base/limits.h"

#define PATHS_LOCAL_PREFIX "pc-"
#define PATHS_CONTAINER_LOCAL "in-container"
#define PATHS_CONTAINER_VARIABLE "MESH_SOCKET"
#define PATHS_SOCKET_SUFFIX ".sock"
#define PATHS_LOCK_SUFFIX ".lock"
#define PATHS_NAME_SIZE 48

struct paths {
    char state[LIMIT_PATH]; /* the key and settings; may be shared by several PCs */
    char local[LIMIT_PATH]; /* this PC's own: the socket, the log and the caches */
    char socket_name[PATHS_NAME_SIZE], lock_name[PATHS_NAME_SIZE]; /* both in `local` */
};

/* This process's user, even under fakeroot. */
uid_t paths_user(void);
/* The owner and mode of an open file, even under fakeroot. */
int paths_read_owner(int fd, uid_t *owner, mode_t *mode);

/* The socket of the node outside, if this process is in a container; else NULL. */
const char *paths_container_socket(void);
/* Has the effect of MESH_SOCKET on this process, but on no program that it starts. */
void paths_enter_container(const char *socket_path);

/* Works out the names, which are absolute. With `create`, also makes the directories. */
int paths_find(struct paths *paths, bool create, struct err *err);
/* The same for all but `state`, which a client has no use for. */
int paths_find_local(struct paths *paths, struct err *err);
/* The same, and makes that directory. */
int paths_make_local(struct paths *paths, struct err *err);
/* Unsets a MESH_HOME that root has inherited from another user, as under `sudo -E`. */
void paths_forget_foreign_home(void);
/* An O_PATH descriptor of a directory that is this user's and closed to others; or -1. */
int paths_open_private(const char *path, struct err *err);
/* The program to start for what needs user namespaces. AppArmor grants them by path, so they go to
 * a copy of mesh with "-sandbox" added to its name. If there is none or it differs, as after an
 * upgrade, this is mesh itself, since the two ends must be of one build. The caller frees it. */
char *paths_sandbox_program(void);

/* Returns a close-on-exec descriptor that holds the lock; or -1, with err->number EWOULDBLOCK if
 * another process has it. */
int paths_take_lock(const struct paths *paths, struct err *err);
/* Call at least hourly. Marks the lock and the socket as in use, for paths_remove_old_locks on
 * other PCs and for whatever cleans /var/tmp. */
void paths_refresh_lock(const struct paths *paths, int lock_fd);
/* Removes the sockets and locks of earlier boots. */
void paths_remove_old_locks(const struct paths *paths);
