#include "node/host/log_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"

int log_file_open(const struct paths *paths, struct err *err)
{
    struct stat about;
    char *path = path_join(paths->local, LOG_FILE_NAME), *older = mem_format("%s.1", path);
    if (!stat(path, &about) && about.st_size >= (off_t)LOG_FILE_SIZE)
        rename(path, older);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int status = fd < 0 || dup2(fd, STDERR_FILENO) < 0 ? err_system(err, "%s", path) : 0;
    if (fd >= 0)
        close(fd);
    free(path);
    free(older);
    return status;
}

void log_file_rotate(const struct paths *paths)
{
    struct stat about;
    if (!fstat(STDERR_FILENO, &about) && (about.st_size >= (off_t)LOG_FILE_SIZE || !about.st_nlink))
        log_file_open(paths, NULL);
}
