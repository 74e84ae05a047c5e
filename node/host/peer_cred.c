#include "node/host/peer_cred.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/str.h"
#include "crypto/ticket.h"

void peer_cred_user_name(uid_t uid, char out[LIMIT_NAME])
{
    const struct passwd *user = getpwuid(uid);
    if (user && ticket_name_is_valid(user->pw_name))
        text_copy(out, LIMIT_NAME, user->pw_name);
    else
        text_format(out, LIMIT_NAME, "%u", uid);
}

bool peer_cred_is_admin(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

/* Only logind knows; where it does not run, nobody is taken to have left. This reads its files, and
 * waits for no bus. */
static bool has_logged_out(uid_t uid)
{
    int (*get_state)(uid_t uid, char **state);
    char *state = NULL;
    void *library = access("/run/systemd/seats", F_OK)
                        ? NULL
                        : dlopen("libsystemd.so.0", RTLD_NOW | RTLD_LOCAL);
    void *function = library ? dlsym(library, "sd_uid_get_state") : NULL;
    memcpy((void *)&get_state, (const void *)&function, sizeof function);
    bool is_out = function && get_state(uid, &state) >= 0 && strcmp(state, "active") != 0 &&
                  strcmp(state, "online") != 0;
    free(state);
    return is_out;
}

/* A choice holds against other users while its maker is there, but does not bind the next one. */
int peer_cred_check_override(uid_t asker, uid_t chooser, const char *action, struct err *err)
{
    char name[LIMIT_NAME];
    if (asker == chooser || peer_cred_is_admin(asker))
        return 0;
    if (peer_cred_is_admin(chooser))
        return err_set(err, "the administrator %s; only root can undo that", action);
    if (has_logged_out(chooser))
        return 0;
    peer_cred_user_name(chooser, name);
    return err_set(err, "%s %s; until they log out, only they or root can undo that", name, action);
}

static bool find_group(const char *name, gid_t *gid)
{
    const struct group *group = getgrnam(name);
    unsigned long long number = strtoull(name, NULL, 10);
    *gid = group ? group->gr_gid : (gid_t)number;
    return group || (name[0] && !name[strspn(name, "0123456789")] && number == *gid);
}

static bool is_among(const gid_t *groups, size_t count, gid_t gid)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == gid)
            return true;
    return false;
}

/* This covers groups that only a login grants, as pam_group does. */
static bool process_has_group(int socket_fd, gid_t gid)
{
    socklen_t size = 0;
    if (!getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) || errno != ERANGE)
        return false;
    gid_t *groups = mem_new(size);
    bool found = !getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) &&
                 is_among(groups, size / sizeof *groups, gid);
    free(groups);
    return found;
}

/* This covers a user who was added to the group after logging in. */
static bool user_has_group(uid_t uid, gid_t gid)
{
    const struct passwd *user = getpwuid(uid);
    if (!user)
        return false;
    char *name = mem_copy_text(user->pw_name);
    gid_t primary = user->pw_gid, first;
    int count = 1;
    getgrouplist(name, primary, &first, &count);
    gid_t *groups = mem_resize(NULL, (size_t)MAX_OF(count, 1), sizeof *groups);
    bool found =
        getgrouplist(name, primary, groups, &count) > 0 && is_among(groups, (size_t)count, gid);
    free(groups);
    free(name);
    return found;
}

bool peer_cred_self_in_group(const char *group)
{
    gid_t gid;
    return find_group(group, &gid) &&
           (getegid() == gid || group_member(gid) || user_has_group(geteuid(), gid));
}

int peer_cred_check_group(int socket_fd, const struct ucred *peer, const char *group,
                          struct err *err)
{
    gid_t gid;
    if (!find_group(group, &gid))
        return err_set(err,
                       "only the group %s may borrow on this PC, and there is no such group; "
                       "tell its administrator",
                       group);
    if (peer->gid == gid || process_has_group(socket_fd, gid) || user_has_group(peer->uid, gid))
        return 0;
    return err_set(err, "only the group %s may borrow on this PC; ask its administrator to add you",
                   group);
}
