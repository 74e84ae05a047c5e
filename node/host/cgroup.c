#include "node/host/cgroup.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/str.h"
#include "toolchain/intercept/fd_pass.h"

#define V1_MARK ":memory:"
#define V2_MARK "\n0::"

static const struct cgroup_memory unlimited = {UINT32_MAX, UINT32_MAX};

struct cgroup_hierarchy {
    int fd;                /* or -1 */
    char root[LIMIT_PATH]; /* the group that `fd` stands for */
};

/* Where both versions are mounted, the memory controller is version 1's if that lists it. */
static bool read_membership(pid_t pid, char group[LIMIT_PATH], bool *is_v1)
{
    char path[32];
    struct buf text = {0};
    text_format(path, sizeof path, "/proc/%d/cgroup", pid);
    buf_printf(&text, "\n");
    file_read(path, 64 * KIB, &text, NULL);
    *is_v1 = strstr(buf_text(&text), V1_MARK) != NULL;
    const char *mark = *is_v1 ? V1_MARK : V2_MARK, *found = strstr(buf_text(&text), mark);
    const char *name = found ? found + strlen(mark) : "";
    bool is_known = text_format(group, LIMIT_PATH, "%.*s", (int)strcspn(name, "\n"), name) &&
                    path_is_clean(group);
    buf_free(&text);
    return is_known;
}

bool cgroup_of(pid_t pid, char out[LIMIT_PATH])
{
    bool is_v1;
    return read_membership(pid, out, &is_v1);
}

static int mount_in_new_namespaces(bool is_v1)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWCGROUP))
        return -1;
    long setup = syscall(SYS_fsopen, is_v1 ? "cgroup" : "cgroup2", 0);
    if (setup < 0 ||
        (is_v1 && syscall(SYS_fsconfig, setup, FSCONFIG_SET_FLAG, "memory", NULL, 0)) ||
        syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return (int)syscall(SYS_fsmount, setup, 0, MOUNT_ATTR_RDONLY);
}

/* A read-only mount, attached nowhere, of this process's group and those below it; or -1. */
static int mount_own_group(bool is_v1)
{
    int ends[2], fd = -1;
    char record = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -1;
    pid_t child = fork();
    if (!child)
        _exit(!fd_pass_send(ends[1], mount_in_new_namespaces(is_v1), &record, sizeof record));
    close(ends[1]);
    if (child > 0) {
        waitpid(child, NULL, 0);
        if (!fd_pass_receive(ends[0], &fd, &record, sizeof record))
            fd = -1;
    }
    close(ends[0]);
    return fd;
}

static void open_hierarchy(struct cgroup_hierarchy *hierarchy)
{
    bool is_v1;
    hierarchy->fd = -1;
    if (!read_membership(getpid(), hierarchy->root, &is_v1))
        return;
    int fd = open(is_v1 ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup", O_PATH | O_CLOEXEC);
    if (fd >= 0 && !faccessat(fd, "cgroup.procs", F_OK, 0)) {
        *hierarchy = (struct cgroup_hierarchy){fd, "/"};
        return;
    }
    if (fd >= 0)
        close(fd);
    /* A limit still kills under `ip netns exec` or in a chroot, where nothing is mounted there. */
    hierarchy->fd = mount_own_group(is_v1);
}

static void read_setting(int dir_fd, const char *name, struct buf *text)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    text->size = 0;
    buf_printf(text, "\n");
    if (fd < 0)
        return;
    file_read_fd(fd, 64 * KIB, text, NULL);
    close(fd);
}

/* The bytes that follow `label`, in megabytes. */
static uint64_t mb_after(struct buf *text, const char *label, uint64_t otherwise)
{
    const char *found = strstr(buf_text(text), label);
    char *end;
    if (!found)
        return otherwise;
    uint64_t bytes = strtoull(found + strlen(label), &end, 10);
    return end == found + strlen(label) ? otherwise : bytes / MIB;
}

static uint64_t read_mb(int dir_fd, const char *name, uint64_t otherwise)
{
    struct buf text = {0};
    read_setting(dir_fd, name, &text);
    uint64_t mb = mb_after(&text, "\n", otherwise);
    buf_free(&text);
    return mb;
}

static void apply_limit(int dir_fd, struct cgroup_memory *memory)
{
    bool is_v1 = !faccessat(dir_fd, "memory.limit_in_bytes", F_OK, 0);
    /* Above memory.high a group is not killed, but all but stopped. */
    uint64_t max_mb = read_mb(dir_fd, "memory.max", UINT32_MAX);
    uint64_t high_mb = read_mb(dir_fd, "memory.high", UINT32_MAX);
    uint64_t limit_mb = MIN_OF(max_mb, high_mb);
    struct buf stat = {0};
    if (is_v1 || limit_mb < UINT32_MAX)
        read_setting(dir_fd, "memory.stat", &stat);
    limit_mb = mb_after(&stat, "\nhierarchical_memory_limit ", limit_mb);
    if (limit_mb < UINT32_MAX) {
        uint64_t used_mb = read_mb(dir_fd, is_v1 ? "memory.usage_in_bytes" : "memory.current", 0);
        uint64_t cache_mb =
            mb_after(&stat, is_v1 ? "\ntotal_active_file " : "\nactive_file ", 0) +
            mb_after(&stat, is_v1 ? "\ntotal_inactive_file " : "\ninactive_file ", 0);
        used_mb -= MIN_OF(cache_mb, used_mb);
        uint64_t free_mb = limit_mb - MIN_OF(used_mb, limit_mb);
        memory->limit_mb = (uint32_t)MIN_OF(memory->limit_mb, limit_mb);
        memory->free_mb = (uint32_t)MIN_OF(memory->free_mb, free_mb);
    }
    buf_free(&stat);
}

/* A missing directory is passed over: a container may have only its own group mounted, as the root.
 */
struct cgroup_memory cgroup_memory_at(int root_fd, const char *group)
{
    struct cgroup_memory memory = unlimited;
    char *path = mem_format(".%s", strcmp(group, "/") != 0 ? group : "");
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        int fd = openat(root_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0) {
            apply_limit(fd, &memory);
            close(fd);
        }
    }
    free(path);
    return memory;
}

struct cgroup_memory cgroup_memory(const char *group)
{
    static struct cgroup_hierarchy hierarchy;
    static bool is_opened;
    if (!is_opened)
        open_hierarchy(&hierarchy);
    is_opened = true;
    if (hierarchy.fd < 0 || !path_is_within(group, hierarchy.root))
        return unlimited;
    return cgroup_memory_at(hierarchy.fd,
                            hierarchy.root[1] ? group + strlen(hierarchy.root) : group);
}

struct cgroup_memory cgroup_own_memory(void)
{
    char group[LIMIT_PATH];
    return cgroup_of(getpid(), group) ? cgroup_memory(group) : unlimited;
}
