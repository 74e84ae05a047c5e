/* Who is at the other end of a Unix socket. */
#pragma once

#include <sys/socket.h>

#include "base/err.h"
#include "base/limits.h"

/* The login name if there is one that fits in a ticket, else the number. */
void account_name(uid_t uid, char out[LIMIT_NAME]);
/* Fails, saying why, unless the process has the group or its user is listed in it. `group` is a
 * name or a number. */
int account_check_group(int socket_fd, const struct ucred *peer, const char *group,
                        struct err *err);
