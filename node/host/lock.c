#include "node/host/lock.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/path.h"
#include "base/str.h"

#define ABANDONED_AFTER_SECONDS (24 * 3600)

int lock_take(const struct paths *paths, struct err *err)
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

void lock_refresh(const struct paths *paths, int lock_fd)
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

void lock_remove_leftovers(const struct paths *paths)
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
