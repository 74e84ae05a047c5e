#include "node/host/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/str.h"
#include "node/host/container.h"
#include "node/host/sysinfo.h"

/* Leaves space for the names that are put below a directory. */
#define LONGEST_DIR (LIMIT_PATH - 512)
#define ABANDONED_AFTER_SECONDS (24 * 3600)
#define OWN_PROGRAM "/proc/self/exe"

static char entered_socket[LIMIT_PATH];

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *paths_container_socket(void)
{
    return entered_socket[0] ? entered_socket : variable(PATHS_CONTAINER_VARIABLE);
}

void paths_enter_container(const char *socket_path)
{
    text_copy(entered_socket, sizeof entered_socket, socket_path);
}

static int make_absolute(const char *path, const char *what, char *out, struct err *err)
{
    char here[LIMIT_PATH] = "";
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return err_system(err, "%s is relative, and the working directory is unknown", what);
    if (!text_format(out, LONGEST_DIR, "%s%s%s", here, here[0] && here[1] ? "/" : "", path))
        return err_set(err, "%s is too long", what);
    for (size_t length = strlen(out); length > 1 && out[length - 1] == '/';)
        out[--length] = '\0';
    return 0;
}

/* fakeroot replaces geteuid and stat, so these two ask the kernel. */
uid_t paths_user(void)
{
    return (uid_t)getauxval(AT_EUID);
}

static int read_owner(int dir_fd, const char *path, int flags, struct statx *about)
{
    return (int)syscall(SYS_statx, dir_fd, path, flags, STATX_UID | STATX_MODE, about);
}

int paths_read_owner(int fd, uid_t *owner, mode_t *mode)
{
    struct statx about = {0};
    int status = read_owner(fd, "", AT_EMPTY_PATH, &about);
    *owner = about.stx_uid;
    *mode = about.stx_mode;
    return status;
}

/* Whether root would make `path` in another user's directory, and so shut that user out of it. */
static bool is_foreign(const char *path)
{
    char existing[LIMIT_PATH];
    struct statx about;
    if (paths_user() != 0 || !path || make_absolute(path, "", existing, NULL))
        return false;
    while (read_owner(AT_FDCWD, existing, 0, &about)) {
        char *slash = strrchr(existing, '/');
        if (slash == existing)
            return false;
        *slash = '\0';
    }
    /* In a user namespace, /tmp's owner is not root. */
    return about.stx_uid != 0 && !(about.stx_mode & S_ISVTX);
}

void paths_forget_foreign_home(void)
{
    struct paths paths;
    if (variable("MESH_HOME") && !paths_find_local(&paths, NULL) && is_foreign(paths.local))
        unsetenv("MESH_HOME");
}

static const char *own_home(void)
{
    /* SCons gives its commands no HOME. */
    const char *home = variable("HOME");
    const struct passwd *account = !home || is_foreign(home) ? getpwuid(geteuid()) : NULL;
    return account ? account->pw_dir : home;
}

static int find_state(char *out, struct err *err)
{
    const char *own = variable("MESH_HOME"), *xdg = variable("XDG_STATE_HOME");
    if (own)
        return make_absolute(own, "MESH_HOME", out, err);
    const char *home = own_home();
    bool use_xdg = xdg && xdg[0] == '/' && !is_foreign(xdg);
    if (!use_xdg && !home)
        return err_set(err,
                       "HOME is not set; set it, or MESH_HOME, to a directory for mesh's state");
    char *path = use_xdg ? path_join(xdg, "mesh") : path_join(home, ".local/state/mesh");
    int status = make_absolute(path, use_xdg ? "XDG_STATE_HOME" : "HOME", out, err);
    free(path);
    return status;
}

static void replace_slashes(char *name)
{
    while ((name = strchr(name, '/')))
        *name = '_';
}

static bool is_own_dir(const char *path)
{
    struct statx about;
    return !read_owner(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, &about) && S_ISDIR(about.stx_mode) &&
           about.stx_uid == paths_user() && !access(path, R_OK | X_OK);
}

/* False outside a user namespace. Else `outer` is this user's number in the parent namespace. */
static bool read_outer_user(unsigned long *outer)
{
    char line[64], *at = line;
    *outer = paths_user();
    if (!file_read_line("/proc/self/uid_map", line, sizeof line))
        return false;
    unsigned long first = strtoul(at, &at, 10), first_outer = strtoul(at, &at, 10);
    unsigned long count = strtoul(at, &at, 10);
    if (*outer - first < count)
        *outer += first_outer - first;
    return count != UINT32_MAX;
}

/* The directory is named for the user's number outside any user namespace. Nested namespaces hide
 * that number, but the directory's owner still shows as this user. */
static void find_user_dir(const char *parent, char out[LIMIT_PATH])
{
    unsigned long outer;
    text_format(out, LIMIT_PATH, "%s/mesh-%u", parent, paths_user());
    if (is_own_dir(out) || !read_outer_user(&outer))
        return;
    DIR *listing = opendir(parent);
    bool is_found = false;
    for (const struct dirent *entry; listing && !is_found && (entry = readdir(listing));) {
        const char *number = text_starts_with(entry->d_name, "mesh-") ? entry->d_name + 5 : "";
        is_found = *number && !number[strspn(number, "0123456789")] &&
                   text_format(out, LIMIT_PATH, "%s/%s", parent, entry->d_name) && is_own_dir(out);
    }
    if (listing)
        closedir(listing);
    if (!is_found)
        text_format(out, LIMIT_PATH, "%s/mesh-%lu", parent, outer);
}

/* MESH_HOME, unless a container has it read-only. */
static const char *home_of_local(void)
{
    const char *own = variable("MESH_HOME");
    return own && paths_container_socket() && access(own, W_OK) && errno != ENOENT ? NULL : own;
}

static const char *parent_of_user_dir(void)
{
    static const char *const dirs[] = {"/var/tmp", "/tmp", "/dev/shm"};
    for (size_t i = 0; paths_container_socket() && i < COUNT_OF(dirs); i++)
        if (!access(dirs[i], W_OK))
            return dirs[i];
    return dirs[0];
}

int paths_find_local(struct paths *paths, struct err *err)
{
    const char *own = home_of_local();
    if (!own)
        find_user_dir(parent_of_user_dir(), paths->local);
    else if (make_absolute(own, "MESH_HOME", paths->local, err))
        return -1;

    char host[SYSINFO_HOST_NAME_SIZE], boot[40];
    sysinfo_host_name(host);
    replace_slashes(host);
    if (!file_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot) || !boot[0])
        text_copy(boot, sizeof boot, "node");
    replace_slashes(boot);

    char *end = paths->local + strlen(paths->local);
    size_t space = sizeof paths->local - strlen(paths->local);
    if (paths_container_socket()) {
        text_copy(end, space, "/" PATHS_CONTAINER_LOCAL);
        text_format(boot, sizeof boot, "%016" PRIx64, container_id(boot));
    } else {
        text_format(end, space, "/" PATHS_LOCAL_PREFIX "%s", host);
    }
    text_format(paths->socket_name, PATHS_NAME_SIZE, "%s" PATHS_SOCKET_SUFFIX, boot);
    text_format(paths->lock_name, PATHS_NAME_SIZE, "%s" PATHS_LOCK_SUFFIX, boot);
    return 0;
}

int paths_open_private(const char *path, struct err *err)
{
    struct statx about;
    int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "%s", path);
    if (read_owner(fd, "", AT_EMPTY_PATH, &about))
        err_system(err, "%s", path);
    else if (about.stx_uid != paths_user())
        err_set(err, "%s belongs to another user; set MESH_HOME to a directory of your own", path);
    else if (about.stx_mode & 077)
        err_set(err, "%s is open to other users; `chmod 700` it", path);
    else
        return fd;
    close(fd);
    return -1;
}

static int make_private(const char *path, struct err *err)
{
    if (mkdir(path, 0700) && errno != EEXIST)
        return err_system(err, "cannot create %s", path);
    int fd = paths_open_private(path, err);
    if (fd < 0)
        return -1;
    close(fd);
    return 0;
}

/* Leaves the path clean, as path.h has it. */
static int resolve(char path[LIMIT_PATH], struct err *err)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return err_system(err, "%s", path);
    text_copy(path, LIMIT_PATH, real);
    return 0;
}

int paths_make_local(struct paths *paths, struct err *err)
{
    if (paths_find_local(paths, err))
        return -1;
    /* Anyone can take a name in /var/tmp first. */
    char *parent = path_parent(paths->local);
    int status = home_of_local() ? file_make_dirs(parent, 0700, err) : make_private(parent, err);
    free(parent);
    return status || make_private(paths->local, err) ? -1 : resolve(paths->local, err);
}

int paths_find(struct paths *paths, bool create, struct err *err)
{
    /* A container's user often has no home, and its node has no key to keep. */
    if (paths_container_socket() &&
        (find_state(paths->state, NULL) || access(paths->state, X_OK))) {
        int status = create ? paths_make_local(paths, err) : paths_find_local(paths, err);
        if (!status)
            text_copy(paths->state, sizeof paths->state, paths->local);
        return status;
    }
    if (find_state(paths->state, err))
        return -1;
    if (!create)
        return paths_find_local(paths, err);
    if (file_make_dirs(paths->state, 0700, err) || resolve(paths->state, err))
        return -1;
    return paths_make_local(paths, err);
}

static bool is_copy(const char *path)
{
    struct buf own = {0}, other = {0};
    bool is_same = !file_read(path, GIB, &other, NULL) &&
                   !file_read(OWN_PROGRAM, other.size, &own, NULL) &&
                   span_equal(buf_span(&own), buf_span(&other));
    buf_free(&own);
    buf_free(&other);
    return is_same;
}

char *paths_sandbox_program(void)
{
    char own[LIMIT_PATH];
    char *path = realpath(OWN_PROGRAM, own) ? mem_format("%s-sandbox", own) : NULL;
    if (path && is_copy(path))
        return path;
    free(path);
    return mem_copy_text(OWN_PROGRAM);
}

/* The lock that keeps a PC to one node per directory. The kernel releases it however the node ends.
 * Its file stays, since unlinking it would let two nodes lock different files of one name. */

int paths_take_lock(const struct paths *paths, struct err *err)
{
    char *path = path_join(paths->local, paths->lock_name);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB)) {
        err_system(err, "cannot lock %s", path);
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    free(path);
    return fd;
}

void paths_refresh_lock(const struct paths *paths, int lock_fd)
{
    char *socket_path = path_join(paths->local, paths->socket_name);
    utimensat(AT_FDCWD, socket_path, NULL, AT_SYMLINK_NOFOLLOW);
    futimens(lock_fd, NULL);
    free(socket_path);
}

/* Another boot id may be a clone that is running now, and NFS does not always carry its lock to
 * this PC. So the file must also have gone long without a refresh. */
static void remove_if_abandoned(int dir_fd, const char *lock_name)
{
    struct stat about;
    int fd = openat(dir_fd, lock_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (!fstat(fd, &about) && time(NULL) - about.st_mtime > ABANDONED_AFTER_SECONDS &&
        !flock(fd, LOCK_EX | LOCK_NB)) {
        int boot_length = (int)(strlen(lock_name) - strlen(PATHS_LOCK_SUFFIX));
        char *socket_name = mem_format("%.*s" PATHS_SOCKET_SUFFIX, boot_length, lock_name);
        unlinkat(dir_fd, socket_name, 0);
        unlinkat(dir_fd, lock_name, 0);
        free(socket_name);
    }
    close(fd);
}

void paths_remove_old_locks(const struct paths *paths)
{
    DIR *listing = opendir(paths->local);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (text_ends_with(entry->d_name, PATHS_LOCK_SUFFIX) &&
            strcmp(entry->d_name, paths->lock_name) != 0)
            remove_if_abandoned(dirfd(listing), entry->d_name);
    closedir(listing);
}
