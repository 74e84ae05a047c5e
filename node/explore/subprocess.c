#include "node/explore/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"
#include "node/host/daemonize.h"

#define TAIL (8 * KIB)
#define RUN_SECONDS 60
#define STOP_MS 500
#define STEP_MS 10

pid_t subprocess_spawn(char *const *words, const int streams[3], struct err *err)
{
    static const int ignored[] = {SIGINT, SIGHUP, SIGQUIT, SIGTSTP};
    pid_t pid = fork();
    if (pid)
        return pid < 0 ? err_system(err, "cannot start %s", words[0]) : pid;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(streams[fd], fd);
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    daemon_close_inherited(NULL, 0, NULL);
    execvp(words[0], words);
    fprintf(stderr, "cannot run %s: %s\n", words[0], strerror(errno));
    _exit(127);
}

bool subprocess_has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

bool subprocess_end(pid_t pid)
{
    int status = -1;
    kill(pid, SIGTERM);
    for (int waited = 0; waited < STOP_MS && !subprocess_has_ended(pid); waited += STEP_MS)
        poll(NULL, 0, STEP_MS);
    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    return status == 0;
}

bool subprocess_read(int fd, struct buf *tail)
{
    ssize_t got = read(fd, buf_reserve(tail, 8 * TAIL), 8 * TAIL);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    tail->size += (size_t)got;
    if (tail->size > TAIL)
        buf_drop_front(tail, tail->size - TAIL);
    return true;
}

static pid_t spawn_shell(const char *command, const struct strings *arguments, int output_fd,
                         int errors_fd, struct err *err)
{
    struct strings words = {0};
    const char *const start[] = {"/bin/sh", "-c", command, "sh"};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        strings_add(&words, start[i]);
    for (size_t i = 0; arguments && i < arguments->count; i++)
        strings_add(&words, arguments->items[i]);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t pid = subprocess_spawn(words.items, (int[]){nothing, output_fd, errors_fd}, err);
    close(nothing);
    strings_free(&words);
    return pid;
}

/* Files in memory, since what the command leaves running may keep them open. */
int subprocess_run_shell(const char *command, const struct strings *arguments, struct buf *output,
                         struct err *err)
{
    struct buf errors = {0};
    int files[] = {memfd_create("output", MFD_CLOEXEC), memfd_create("errors", MFD_CLOEXEC)};
    pid_t pid = files[0] < 0 || files[1] < 0
                    ? err_system(err, "cannot run a command")
                    : spawn_shell(command, arguments, files[0], files[1], err);
    int status = pid < 0 ? -1 : 0;
    for (uint64_t end = clock_ms() + (uint64_t)RUN_SECONDS * 1000;
         !status && !subprocess_has_ended(pid);)
        if (poll(NULL, 0, STEP_MS) <= 0 && clock_ms() >= end)
            status = err_set(err, "the command did not end in %d seconds", RUN_SECONDS);
    bool has_succeeded = pid > 0 && subprocess_end(pid);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        lseek(files[i], 0, SEEK_SET);
        subprocess_read(files[i], i ? &errors : output);
        close(files[i]);
    }
    if (!status && !has_succeeded) {
        char *text = buf_text(errors.size ? &errors : output);
        for (char *at = text; (at = strchr(at, '\n'));)
            *at = at[1] ? ' ' : '\0';
        status = err_set(err, "%s", text[0] ? text : "the command failed, and printed nothing");
    }
    buf_free(&errors);
    return status;
}
