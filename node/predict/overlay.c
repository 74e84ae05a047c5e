#include "node/predict/overlay.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/str.h"
#include "node/host/sysinfo.h"
#include "toolchain/sandbox/namespaces.h"

/* The view is put together on top of a directory that it does not show. */
#define STAGE "/sys"
#define ROOT STAGE "/root"
#define MOST_MOUNTS 4096
#define MOST_WRITTEN_MB 256

struct overlay_builder {
    struct strings mount_points, automounts;
    unsigned mounts;
};

static int enter_namespaces(struct err *err)
{
    char users[64], groups[64];
    text_format(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    text_format(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                CLONE_NEWUTS))
        return err_system(err, "unshare");
    if (file_write_text("/proc/self/setgroups", "deny", err) ||
        file_write_text("/proc/self/uid_map", users, err) ||
        file_write_text("/proc/self/gid_map", groups, err))
        return -1;
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ? err_system(err, "mount") : 0;
}

static int become_init(struct err *err)
{
    pid_t child = fork();
    if (child > 0) {
        waitpid(child, NULL, 0);
        _exit(0);
    }
    return child < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) || setsid() < 0 ? err_system(err, "fork")
                                                                         : 0;
}

static int list_mounts(struct overlay_builder *builder, struct err *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return err_system(err, "/proc/self/mounts");
    for (const struct mntent *entry; (entry = getmntent(table));)
        strings_add(strcmp(entry->mnt_type, "autofs") ? &builder->mount_points
                                                      : &builder->automounts,
                    entry->mnt_dir);
    endmntent(table);
    return 0;
}

static bool has_one_below(const struct strings *paths, const char *dir)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_is_within(paths->items[i], dir) && strcmp(paths->items[i], dir) != 0)
            return true;
    return false;
}

/* An overlay shows one file system, and is refused for a directory with a mount anywhere below it.
 */
static bool is_whole(const struct overlay_builder *builder, const char *dir)
{
    return !has_one_below(&builder->mount_points, dir) &&
           !has_one_below(&builder->automounts, dir) && !strings_contain(&builder->automounts, dir);
}

/* If it fails, as for a directory that the user may not read, the view has an empty one. */
static void mount_overlay(struct overlay_builder *builder, const char *dir, const char *target)
{
    char upper[32], work[32], options[160];
    text_format(upper, sizeof upper, STAGE "/%u", builder->mounts);
    text_format(work, sizeof work, STAGE "/%u.work", builder->mounts++);
    /* By descriptor, since a path may hold the commas and colons that part the options. */
    int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    text_format(options, sizeof options,
                "userxattr,lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s", fd, upper, work);
    if (!mkdir(upper, 0755) && !mkdir(work, 0700))
        mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options);
    close(fd);
}

static void bind_read_only(const char *path, const char *target)
{
    struct statvfs volume;
    if (statvfs(path, &volume) || mknod(target, S_IFREG, 0) ||
        mount(path, target, NULL, MS_BIND, NULL))
        return;
    /* A remount in a user namespace must repeat the flags that the mount has. */
    unsigned long flags =
        (volume.f_flag & ST_NODEV ? MS_NODEV : 0) | (volume.f_flag & ST_NOEXEC ? MS_NOEXEC : 0);
    if (mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | flags, NULL) &&
        umount2(target, MNT_DETACH))
        _exit(1);
}

static void mirror_entries(struct overlay_builder *builder, const char *dir);

static void mirror(struct overlay_builder *builder, const char *path)
{
    char *target = mem_format(ROOT "%s", path), content[LIMIT_PATH] = "";
    struct stat status = {0};
    lstat(path, &status);
    if (S_ISLNK(status.st_mode) && readlink(path, content, sizeof content - 1) > 0) {
        builder->mounts += !symlink(content, target);
    } else if (S_ISREG(status.st_mode)) {
        builder->mounts++;
        bind_read_only(path, target);
    } else if (S_ISDIR(status.st_mode) && !mkdir(target, 0755)) {
        if (is_whole(builder, path))
            mount_overlay(builder, path, target);
        else
            mirror_entries(builder, path);
    }
    free(target);
}

static bool is_left_out(const struct overlay_builder *builder, const char *dir, const char *path)
{
    if (!strcmp(path, "/proc") || !strcmp(path, "/dev") || !strcmp(path, STAGE))
        return true;
    /* Looking at the others would mount them: all the homes of a school, perhaps. */
    bool is_mounted = strings_contain(&builder->mount_points, path) ||
                      has_one_below(&builder->mount_points, path);
    bool is_indirect =
        strings_contain(&builder->automounts, dir) && !strings_contain(&builder->mount_points, dir);
    return !is_mounted && (is_indirect || strings_contain(&builder->automounts, path));
}

static void mirror_entries(struct overlay_builder *builder, const char *dir)
{
    DIR *listing = opendir(dir);
    if (!listing)
        return;
    for (const struct dirent *entry; builder->mounts < MOST_MOUNTS && (entry = readdir(listing));) {
        char *path = path_join(dir, entry->d_name);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !is_left_out(builder, dir, path))
            mirror(builder, path);
        free(path);
    }
    closedir(listing);
}

/* Writing to a file copies the directories above it too, and that is refused for another user's. So
 * the first directory on the way that the user may write to gets an overlay of its own. */
static void make_writable(struct overlay_builder *builder, const char *dir)
{
    char real[LIMIT_PATH];
    if (!dir || !realpath(dir, real))
        return;
    size_t length = strlen(real);
    for (char *end = real; end < real + length;) {
        end = strchrnul(end + 1, '/');
        char *start = mem_copy_bytes(real, (size_t)(end - real));
        char *target = mem_format(ROOT "%s", start);
        struct stat status;
        bool is_own =
            !stat(start, &status) && status.st_uid == geteuid() && status.st_gid == getegid();
        bool is_top = (is_own || !*end) && !access(start, W_OK) && is_whole(builder, start);
        if (is_top)
            mount_overlay(builder, start, target);
        free(target);
        free(start);
        if (is_top)
            return;
    }
}

static int add_pseudo_fs(struct err *err)
{
    static const char *const symlinks[][2] = {{"/proc/self/fd", ROOT "/dev/fd"},
                                              {"fd/0", ROOT "/dev/stdin"},
                                              {"fd/1", ROOT "/dev/stdout"},
                                              {"fd/2", ROOT "/dev/stderr"}};
    if (mkdir(ROOT "/dev", 0755) || mkdir(ROOT "/dev/shm", 0755) || mkdir(ROOT "/proc", 0755))
        return err_system(err, ROOT);
    for (const char *const *name = namespaces_devices; *name; name++) {
        char *target = mem_format(ROOT "/dev/%s", *name);
        bind_read_only(target + strlen(ROOT), target);
        free(target);
    }
    for (size_t i = 0; i < COUNT_OF(symlinks); i++)
        if (symlink(symlinks[i][0], symlinks[i][1]))
            return err_system(err, "%s", symlinks[i][1]);
    /* Refused where parts of /proc are masked, as in containers. Few makefiles miss it. */
    mount("proc", ROOT "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    return 0;
}

static int build_view(const char *cwd, struct err *err)
{
    struct overlay_builder builder = {0};
    char options[64];
    text_format(options, sizeof options, "mode=755,size=%um",
                MIN_OF(sysinfo_free_mb() / 8 + 1, MOST_WRITTEN_MB));
    if (list_mounts(&builder, err))
        return -1;
    if (mount("mesh", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, options) || mkdir(ROOT, 0755))
        return err_system(err, STAGE);
    mirror_entries(&builder, "/");
    make_writable(&builder, getenv("TMPDIR"));
    make_writable(&builder, cwd);
    strings_free(&builder.mount_points);
    strings_free(&builder.automounts);
    return add_pseudo_fs(err);
}

/* What the namespaces leave open: sockets in the file system or to a hypervisor, and key rings. */
static int forbid_calls(struct err *err)
{
    static const int calls[] = {SCMP_SYS(socket),      SCMP_SYS(connect),       SCMP_SYS(sendmsg),
                                SCMP_SYS(sendmmsg),    SCMP_SYS(keyctl),        SCMP_SYS(add_key),
                                SCMP_SYS(request_key), SCMP_SYS(io_uring_setup)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool failed = !filter;
    for (size_t i = 0; !failed && i < COUNT_OF(calls); i++)
        failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), calls[i], 0);
    /* Half of a datagram pair could still send to an address. */
    failed = failed ||
             seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(sendto), 1,
                              SCMP_A4(SCMP_CMP_NE, 0, 0)) ||
             seccomp_load(filter);
    seccomp_release(filter);
    return failed ? err_set(err, "cannot filter system calls") : 0;
}

int overlay_enter(const char *cwd, struct err *err)
{
    /* If memory runs out, the real build must not be the one to go. */
    file_write_text("/proc/self/oom_score_adj", "1000", NULL);
    if (enter_namespaces(err) || become_init(err) || build_view(cwd, err))
        return -1;
    /* Counted in this user namespace alone, from Linux 5.14. */
    setrlimit(RLIMIT_NPROC, &(struct rlimit){LIMIT_TASK_PROCESSES, LIMIT_TASK_PROCESSES});
    int root_fd = open(ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return err_system(err, ROOT);
    int status = namespaces_confine_task(root_fd, cwd, err);
    close(root_fd);
    return status ? -1 : forbid_calls(err);
}
