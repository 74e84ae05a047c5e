#include "toolchain/intercept/syscalls.h"

#include <fcntl.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/str.h"

/* From 424 on a call has one number on all architectures, and old libseccomp lacks the name. */
static int number_of(const char *name)
{
    static const struct {
        const char *name;
        int number;
    } recent[] = {{"io_uring_setup", 425}, {"pidfd_open", 434}, {"clone3", 435},
                  {"close_range", 436},    {"openat2", 437},    {"faccessat2", 439},
                  {"fchmodat2", 452}};
    for (size_t i = 0; i < COUNT_OF(recent); i++)
        if (!strcmp(name, recent[i].name))
            return recent[i].number;
    return seccomp_syscall_resolve_name(name);
}

int syscall_numbers(const char *names, int out[SYSCALL_MOST_NAMED])
{
    int count = 0;
    for (size_t length; (length = strcspn(names, " ")); names += length + !!names[length]) {
        char name[32] = "";
        memcpy(name, names, MIN_OF(length, sizeof name - 1));
        int number = number_of(name);
        if (number == __NR_SCMP_ERROR || count == SYSCALL_MOST_NAMED)
            return -1;
        if (number >= 0) /* else this architecture lacks it */
            out[count++] = number;
    }
    return count;
}

const char *syscall_name(int number)
{
    static char text[64];
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    if (name)
        text_copy(text, sizeof text, name);
    else
        text_format(text, sizeof text, "number %d", number);
    free(name);
    return text;
}

/* The commonest come first. */
static const struct path_form {
    int number;
    enum path_op op;
    bool is_at;      /* a directory's descriptor comes before each path */
    int flags_index; /* of the argument that holds flags, if that is not 0 */
    int flags;       /* those that this form implies */
} forms[] = {
    {SYS_openat, PATH_OPEN, true, 2, 0},
#ifdef SYS_newfstatat
    {SYS_newfstatat, PATH_STAT, true, 3, 0},
#endif
#ifdef SYS_open /* the old forms, which newer architectures lack */
    {SYS_readlink, PATH_READLINK, false, 0, 0},
    {SYS_access, PATH_ACCESS, false, 0, 0},
    {SYS_open, PATH_OPEN, false, 1, 0},
    {SYS_creat, PATH_OPEN, false, 0, O_CREAT | O_WRONLY | O_TRUNC},
    {SYS_stat, PATH_STAT, false, 0, 0},
    {SYS_lstat, PATH_STAT, false, 0, AT_SYMLINK_NOFOLLOW},
    {SYS_unlink, PATH_UNLINK, false, 0, 0},
    {SYS_rmdir, PATH_UNLINK, false, 0, AT_REMOVEDIR},
    {SYS_mkdir, PATH_MKDIR, false, 0, 0},
    {SYS_symlink, PATH_SYMLINK, false, 0, 0},
    {SYS_rename, PATH_RENAME, false, 0, 0},
    {SYS_chmod, PATH_CHMOD, false, 0, 0},
    {SYS_link, PATH_LINK, false, 0, 0},
    {SYS_mknod, PATH_MKNOD, false, 0, 0},
    {SYS_chown, PATH_CHOWN, false, 0, 0},
    {SYS_lchown, PATH_CHOWN, false, 0, AT_SYMLINK_NOFOLLOW},
#endif
#ifdef SYS_renameat
    {SYS_renameat, PATH_RENAME, true, 0, 0},
#endif
    {SYS_readlinkat, PATH_READLINK, true, 0, 0},
    {SYS_statx, PATH_STATX, true, 2, 0},
    {SYS_faccessat, PATH_ACCESS, true, 0, 0},
    {SYS_faccessat2, PATH_ACCESS, true, 3, 0},
    {SYS_execve, PATH_EXEC, false, 0, 0},
    {SYS_chdir, PATH_CHDIR, false, 0, 0},
    {SYS_truncate, PATH_TRUNCATE, false, 0, 0},
    {SYS_unlinkat, PATH_UNLINK, true, 2, 0},
    {SYS_mkdirat, PATH_MKDIR, true, 0, 0},
    {SYS_symlinkat, PATH_SYMLINK, true, 0, 0},
    {SYS_renameat2, PATH_RENAME, true, 4, 0},
    {SYS_fchmodat, PATH_CHMOD, true, 0, 0},
    {SYS_linkat, PATH_LINK, true, 4, 0},
    {SYS_mknodat, PATH_MKNOD, true, 0, 0},
    {SYS_fchownat, PATH_CHOWN, true, 4, 0},
    {SYS_utimensat, PATH_UTIMES, true, 3, 0},
    {SYS_statfs, PATH_STATFS, false, 0, 0},
    {SYS_getxattr, PATH_GET_XATTR, false, 0, 0},
    {SYS_lgetxattr, PATH_GET_XATTR, false, 0, AT_SYMLINK_NOFOLLOW},
    {SYS_listxattr, PATH_GET_XATTR, false, 0, 0},
    {SYS_llistxattr, PATH_GET_XATTR, false, 0, AT_SYMLINK_NOFOLLOW},
    {SYS_setxattr, PATH_SET_XATTR, false, 0, 0},
    {SYS_lsetxattr, PATH_SET_XATTR, false, 0, AT_SYMLINK_NOFOLLOW},
    {SYS_removexattr, PATH_SET_XATTR, false, 0, 0},
    {SYS_lremovexattr, PATH_SET_XATTR, false, 0, AT_SYMLINK_NOFOLLOW},
};

static bool follows(enum path_op op, int flags)
{
    if (op == PATH_OPEN)
        return !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL);
    if (op == PATH_LINK)
        return flags & AT_SYMLINK_FOLLOW;
    bool acts_on_name = op == PATH_READLINK || op == PATH_UNLINK || op == PATH_MKDIR ||
                        op == PATH_SYMLINK || op == PATH_RENAME || op == PATH_MKNOD;
    return !acts_on_name && !(flags & AT_SYMLINK_NOFOLLOW);
}

/* Returns the arguments that are left. */
static const __u64 *take_path(const __u64 *args, bool is_at, bool follow, struct path_arg *path)
{
    path->dir_fd = is_at ? (int)*args++ : AT_FDCWD;
    path->follow = follow;
    path->address = *args;
    return args + 1;
}

bool syscall_decode_path(const struct trap *trap, struct path_call *call)
{
    const __u64 *args = trap->call.data.args;
    for (const struct path_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (form->number != trap->call.data.nr)
            continue;
        call->op = form->op;
        call->flags = form->flags_index ? (int)args[form->flags_index] : form->flags;
        if (form->op == PATH_SYMLINK)
            args++; /* its target is only text */
        call->rest = take_path(args, form->is_at, follows(form->op, call->flags), &call->first);
        take_path(call->rest, form->is_at, false, &call->second);
        return true;
    }
    return false;
}
