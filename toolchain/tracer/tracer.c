#include "toolchain/tracer/tracer.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "toolchain/action/makeflags.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/tracer/state.h"

/* A thread lets go of the filter a moment after its process can be reaped. */
#define LAST_THREAD_MS 20

static int close_between(unsigned first, unsigned last)
{
    return (int)syscall(SYS_close_range, first, last, 0);
}

static int check_possible(const char *program, struct err *err)
{
    char self[24] = "";
    struct stat status;
    /* That release also began to tell a listener when its filter's last process has gone. */
    if (close_between(~0U, ~0U))
        return err_set(err, "tracing a command needs Linux 5.9 or later");
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return err_set(err, "/proc does not show this process");
    if (prctl(PR_GET_DUMPABLE) != 1)
        return err_set(err, "mesh runs with privileges that hide its children from it");
    if (!stat(program, &status) && status.st_mode & (S_ISUID | S_ISGID))
        return err_set(err, "%s would lose its privileges if it were traced", program);
    return 0;
}

int tracer_open(struct tracer *tracer, const char *program, struct access_log *accesses,
                struct buf *out, struct buf *errors, struct err *err)
{
    *tracer =
        (struct tracer){.accesses = accesses, .streams = {NULL, out, errors}, .library_fd = -1};
    accesses->is_rustc = rustc_is_named(program);
    if (accesses->is_rustc)
        tracer->job_server = makeflags_job_server(getenv("CARGO_MAKEFLAGS"));
    if (check_possible(program, err) || descriptors_list(tracer, err))
        return -1;
    tracer_build_filter(tracer->inherited, tracer->inherited_count, &tracer->filter);
    access_buffer_open(tracer);
    tracer->preloads_first = access_buffer_suits(tracer, program);
    return 0;
}

int tracer_enter(const struct tracer *tracer, struct err *err)
{
    if (tracer->preloads_first)
        setenv("LD_PRELOAD", tracer->library, 1);
    int listener = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                       ? -1
                       : trap_install_filter(buf_span(&tracer->filter));
    return listener < 0 ? err_system(err, "cannot install a seccomp filter with notification")
                        : listener;
}

void tracer_serve(struct tracer *tracer, int listener)
{
    struct trap trap;
    if (!trap_receive(listener, &trap))
        return;
    access_buffer_drain(tracer);
    if (!tracer->accesses->uncacheable[0])
        syscalls_record(tracer, &trap);
    if (!trap_send_reply(&trap))
        mark_uncacheable(tracer->accesses, "a signal interrupted it");
}

/* With no listener, every call that traps would fail. */
static _Noreturn void serve_stragglers(int listener)
{
    struct pollfd waiting = {.fd = STDIN_FILENO, .events = POLLIN};
    struct trap trap;
    setsid();
    dup2(listener, waiting.fd);
    close_between(1, ~0U);
    if (!chdir("/"))
        prctl(PR_SET_NAME, "mesh-watch");
    while (!(waiting.revents & (POLLHUP | POLLNVAL)))
        if (poll(&waiting, 1, -1) > 0 && waiting.revents & POLLIN &&
            trap_receive(waiting.fd, &trap))
            trap_send_reply(&trap);
    _exit(0);
}

void tracer_end(struct tracer *tracer, int listener)
{
    struct pollfd users = {.fd = listener, .events = POLLIN};
    poll(&users, 1, LAST_THREAD_MS);
    if (!(users.revents & POLLHUP)) {
        mark_uncacheable(tracer->accesses, "it left a process running");
        pid_t between = fork();
        if (!between && !fork())
            serve_stragglers(listener);
        if (!between)
            _exit(0);
        if (between > 0)
            waitpid(between, NULL, 0);
    }
    close(listener);
    access_buffer_drain(tracer);
}

void tracer_close(struct tracer *tracer)
{
    if (tracer->buffer)
        munmap(tracer->buffer, sizeof *tracer->buffer);
    file_close(tracer->library_fd);
    free(tracer->job_server);
    buf_free(&tracer->filter);
    free(tracer->opened_dirs.items);
}
