/* Where a node keeps things. With MESH_HOME they are all in that folder.
 *
 * Several PCs may see the same folders, over NFS. So `local` is named for the host, and the socket
 * and the lock in it for the boot, which tells apart clones that have one host name. */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/limits.h"

#define FOLDERS_LOCAL_PREFIX "pc-"
#define FOLDERS_SOCKET_SUFFIX ".sock"
#define FOLDERS_LOCK_SUFFIX ".lock"
#define FOLDERS_NAME_SIZE 48

struct folders {
    char state[LIMIT_PATH]; /* the key and settings; may be shared by several PCs */
    char local[LIMIT_PATH]; /* this PC's own: the socket, the log and the store */
    char socket_name[FOLDERS_NAME_SIZE], lock_name[FOLDERS_NAME_SIZE]; /* both in `local` */
};

/* Works out the names, which are absolute. With `create`, also makes the folders. */
int folders_find(struct folders *folders, bool create, struct err *err);
/* The same for all but `state`, which a client has no use for. */
int folders_find_local(struct folders *folders, struct err *err);
/* The same, and makes that folder. */
int folders_make_local(struct folders *folders, struct err *err);
/* Unsets a MESH_HOME that root has inherited from another user, as under `sudo -E`. */
void folders_forget_foreign_home(void);
/* An O_PATH descriptor of a folder that is this user's and closed to others; or -1. */
int folders_open_private(const char *path, struct err *err);
