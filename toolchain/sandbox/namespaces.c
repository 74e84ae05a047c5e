#include "toolchain/sandbox/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"

/* Not root, so that a task's exec grants it nothing. */
#define TASK_ID 1000
#define ROOT "tasks"
#define STAGE "stage"

const char *const namespaces_devices[] = {"null", "zero", "random", "urandom", NULL};

static int explain_refusal(struct err *err)
{
    char value[8];
    if (file_read_line("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", value,
                       sizeof value) &&
        value[0] == '1')
        return err_wrap(err, "AppArmor restricts user namespaces; install mesh's AppArmor profile");
    return err_wrap(err, "user namespaces are not available to this user");
}

static int enter_namespaces(struct err *err)
{
    char users[64], groups[64];
    text_format(users, sizeof users, "%d %u 1", TASK_ID, geteuid());
    text_format(groups, sizeof groups, "%d %u 1", TASK_ID, getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                CLONE_NEWUTS | CLONE_NEWCGROUP))
        return err_system(err, "unshare");
    if (file_write_text("/proc/self/setgroups", "deny", err) ||
        file_write_text("/proc/self/uid_map", users, err) ||
        file_write_text("/proc/self/gid_map", groups, err))
        return -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
        return err_system(err, "mount");
    return sethostname("mesh", 4) ? err_system(err, "sethostname") : 0;
}

/* The parent only ties the child's life to the node's. */
static int become_init(int node_fd, struct err *err)
{
    pid_t child = fork();
    if (child < 0)
        return err_system(err, "fork");
    if (!child)
        return prctl(PR_SET_PDEATHSIG, SIGKILL) ? err_system(err, "prctl") : 0;
    struct pollfd watched[] = {{.fd = node_fd, .events = POLLRDHUP},
                               {.fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 && errno == EINTR)
        continue;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    _exit(0);
}

static int add_devices(const struct namespaces *namespaces, struct err *err)
{
    int root_fd = namespaces->root_fd;
    int dir = mkdirat(root_fd, "dev", 0755) ? -1 : openat(root_fd, "dev", O_PATH | O_CLOEXEC);
    int status = dir < 0 || mkdirat(root_fd, &PROC_THREADS_DIR[1], 0555) ||
                         mkdirat(root_fd, &PROC_FDS_DIR[1], 0555)
                     ? err_system(err, "/dev")
                     : 0;
    for (const char *const *name = namespaces_devices; !status && *name; name++) {
        char path[32];
        text_format(path, sizeof path, "/dev/%s", *name);
        int device = open(path, O_PATH | O_CLOEXEC);
        status = device < 0 || mknodat(dir, *name, S_IFREG, 0)
                     ? err_system(err, "%s", path)
                     : namespaces_bind(namespaces, device, dir, *name, err);
        file_close(device);
    }
    file_close(dir);
    return status;
}

int namespaces_enter(int node_fd, const char *mount_point, size_t scratch_mb,
                     struct namespaces *out, struct err *err)
{
    char options[96];
    text_format(options, sizeof options, "mode=755,size=%zum,nr_inodes=%d", scratch_mb,
                LIMIT_OBSERVATIONS);
    if (enter_namespaces(err))
        return explain_refusal(err);
    if (become_init(node_fd, err))
        return -1;
    if (mount("mesh", mount_point, "tmpfs", MS_NOSUID | MS_NODEV, options))
        return err_system(err, "cannot mount a tmpfs on %s", mount_point);
    /* Refused where parts of /proc are masked, as in containers. */
    out->has_own_proc = !mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    out->above_fd = open(mount_point, O_PATH | O_CLOEXEC);
    out->proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    if (out->proc_fd < 0 || fchdir(out->above_fd) || mknod(STAGE, S_IFREG, 0) ||
        mkdir(ROOT, 0755) || !realpath(ROOT, out->root_path) ||
        (out->root_fd = open(ROOT, O_RDONLY | O_CLOEXEC)) < 0)
        return err_system(err, "%s", mount_point);
    return add_devices(out, err);
}

/* A remount in a user namespace must repeat the flags that the lender's own mount has. */
static unsigned long inherited_flags(int fd)
{
    struct statvfs volume;
    if (fstatvfs(fd, &volume))
        return 0;
    return (volume.f_flag & ST_NODEV ? MS_NODEV : 0) | (volume.f_flag & ST_NOEXEC ? MS_NOEXEC : 0);
}

/* Mounts go through a descriptor: a task may be swapping the name for a symlink at this moment. */
static int mount_at(const char *source, int dir_fd, const char *name, unsigned long flags)
{
    char target[32];
    struct stat status;
    int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    text_format(target, sizeof target, "/proc/self/fd/%d", fd);
    int result = fstat(fd, &status) || S_ISLNK(status.st_mode)
                     ? -1
                     : mount(source, target, NULL, flags, NULL);
    close(fd);
    return result;
}

/* A new bind is writable, so it enters the tasks' tree only after it has been made read-only. */
int namespaces_bind(const struct namespaces *namespaces, int file_fd, int dir_fd, const char *name,
                    struct err *err)
{
    char source[32], staged[64];
    text_format(source, sizeof source, "/proc/self/fd/%d", file_fd);
    text_format(staged, sizeof staged, "/proc/self/fd/%d/" STAGE, namespaces->above_fd);
    if (mount(source, staged, NULL, MS_BIND, NULL) ||
        mount(NULL, staged, NULL,
              MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | inherited_flags(file_fd), NULL) ||
        mount_at(staged, dir_fd, name, MS_MOVE))
        return err_system(err, "cannot bind %s", name);
    return 0;
}

int namespaces_bind_writable(int file_fd, int dir_fd, const char *name, struct err *err)
{
    char source[32];
    text_format(source, sizeof source, "/proc/self/fd/%d", file_fd);
    return mount_at(source, dir_fd, name, MS_BIND) ? err_system(err, "cannot bind %s", name) : 0;
}

void namespaces_unbind(int dir_fd, const char *name)
{
    char target[LIMIT_PATH];
    text_format(target, sizeof target, "/proc/self/fd/%d/%s", dir_fd, name);
    umount2(target, MNT_DETACH | UMOUNT_NOFOLLOW);
}

int namespaces_set_identity(const struct credentials *credentials, struct err *err)
{
    char users[64], groups[64];
    text_format(users, sizeof users, "%u %d 1", credentials->uid, TASK_ID);
    text_format(groups, sizeof groups, "%u %d 1", credentials->gid, TASK_ID);
    if (unshare(CLONE_NEWUSER | CLONE_NEWUTS))
        return err_system(err, "unshare");
    if (file_write_text("/proc/self/uid_map", users, err) ||
        file_write_text("/proc/self/gid_map", groups, err))
        return -1;
    /* Being called root must grant nothing at an exec. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) ||
        sethostname(credentials->host, strlen(credentials->host)))
        return err_system(err, "cannot take on the origin's names");
    return 0;
}

int namespaces_confine_task(int root_fd, const char *cwd, struct err *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (fchdir(root_fd) || chroot(".") || chdir(cwd))
        return err_system(err, "cannot enter the sandbox");
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_capset, &header, none))
        return err_system(err, "cannot drop privileges");
    return 0;
}
