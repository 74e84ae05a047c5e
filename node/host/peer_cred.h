/* Who is at the other end of a Unix socket, and what they may do. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/err.h"
#include "base/limits.h"

/* The login name if there is one that fits in a ticket, else the number. */
void peer_cred_user_name(uid_t uid, char out[LIMIT_NAME]);
/* Root, or the user whom the node runs as. */
bool peer_cred_is_admin(uid_t uid);
/* Fails, saying why, if `asker` may not undo what `chooser` chose. `action` follows the latter's
 * name. */
int peer_cred_check_override(uid_t asker, uid_t chooser, const char *action, struct err *err);
/* Fails, saying why, unless the process has the group or its user is listed in it. `group` is a
 * name or a number. */
int peer_cred_check_group(int socket_fd, const struct ucred *peer, const char *group,
                          struct err *err);
/* The same test, of this process. */
bool peer_cred_self_in_group(const char *group);
