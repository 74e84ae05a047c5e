#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"

int file_read_fd(int fd, size_t most, struct buf *out, struct err *err)
{
    size_t start = out->size;
    for (;;) {
        uint8_t *space = buf_reserve(out, 16 * KIB);
        ssize_t got = read(fd, space, out->capacity - out->size);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return err_system(err, "read");
        out->size += got > 0 ? (size_t)got : 0;
        if (out->size - start > most)
            return err_set(err, "larger than %zu bytes", most);
    }
}

int file_read(const char *path, size_t most, struct buf *out, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return err_system(err, "%s", path);
    int status = file_read_fd(fd, most, out, err);
    close(fd);
    return status ? err_wrap(err, "%s", path) : 0;
}

bool file_read_line(const char *path, char *out, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, out, capacity - 1);
    if (fd >= 0)
        close(fd);
    out[got > 0 ? got : 0] = '\0';
    out[strcspn(out, "\n")] = '\0';
    return got >= 0;
}

int file_write_fd(int fd, struct span bytes, struct err *err)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(fd, bytes.data + done, bytes.size - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return err_system(err, "write");
    }
    return 0;
}

int file_write_text(const char *path, const char *text, struct err *err)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "%s", path);
    int status = write(fd, text, strlen(text)) < 0 ? err_system(err, "%s", path) : 0;
    close(fd);
    return status;
}

int file_replace(const char *path, struct span bytes, mode_t mode, struct err *err)
{
    char *temporary = mem_format("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC), status = 0;
    if (fd < 0 || fchmod(fd, mode) || file_write_fd(fd, bytes, NULL) || fsync(fd) ||
        rename(temporary, path))
        status = err_system(err, "cannot write %s", path);
    if (fd >= 0 && status)
        unlink(temporary);
    if (fd >= 0)
        close(fd);
    free(temporary);
    return status;
}

int file_make_dirs(const char *path, mode_t mode, struct err *err)
{
    char *partial = mem_format("%s/", path);
    int status = 0;
    for (char *slash = partial; !status && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, mode) && errno != EEXIST)
            status = err_system(err, "cannot create %s", partial);
        *slash = '/';
    }
    free(partial);
    return status;
}

void file_remove_tree(int dir_fd, const char *name)
{
    if (!unlinkat(dir_fd, name, 0) || errno != EISDIR)
        return;
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        if (fd >= 0)
            close(fd);
        return;
    }
    for (struct dirent *entry; (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            file_remove_tree(fd, entry->d_name);
    closedir(dir);
    unlinkat(dir_fd, name, AT_REMOVEDIR);
}

void file_close(int fd)
{
    int error = errno;
    if (fd >= 0)
        close(fd);
    errno = error;
}

bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
