#include "node/predict/driver_compiles.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "node/preload/environment.h"
#include "node/wrapper/driver.h"
#include "node/wrapper/wrapper.h"

/* Above those that a script takes for itself. */
#define LOWEST_DESCRIPTOR 64

static bool is_script(const char *path)
{
    char head[2] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_read = fd >= 0 && read(fd, head, sizeof head) == sizeof head;
    file_close(fd);
    return is_read && head[0] == '#' && head[1] == '!';
}

_Noreturn static void become_driver(char **argv, const struct strings *assignments, int file)
{
    char number[16];
    text_format(number, sizeof number, "%d", fcntl(file, F_DUPFD, LOWEST_DESCRIPTOR));
    for (size_t i = 0; i < assignments->count; i++)
        putenv(assignments->items[i]);
    setenv(ENV_BUILD_PREDICTIONS, number, 1);
    _exit(wrapper_main(argv));
}

static void run(char **argv, const struct strings *assignments, struct buf *frames)
{
    int file = memfd_create("predictions", MFD_CLOEXEC);
    pid_t pid = file < 0 ? -1 : fork();
    if (!pid)
        become_driver(argv, assignments, file);
    if (pid > 0 && waitpid(pid, NULL, 0) == pid && !lseek(file, 0, SEEK_SET))
        file_read_fd(file, LIMIT_PREDICTED_BYTES, frames, NULL);
    file_close(file);
}

bool driver_compiles_predict(const char *path, char **argv, bool has_compiler_name,
                             const struct invocation *line, int fd)
{
    /* These did the work themselves, which is not to be done twice for every source. */
    static struct strings fruitless;
    if (!(has_compiler_name || is_script(path)) || !driver_is_likely(path, argv))
        return false;
    if (strings_contain(&fruitless, path))
        return true;
    struct buf frames = {0};
    run(argv, &line->assignments, &frames);
    if (!frames.size)
        strings_add(&fruitless, path);
    struct span rest = buf_span(&frames);
    for (struct invocation compile; invocation_take(&rest, &compile); invocation_free(&compile))
        invocation_send(&(struct invocation){compile.cwd, compile.program, compile.argv,
                                             line->assignments, line->is_silenced},
                        fd);
    buf_free(&frames);
    return true;
}
