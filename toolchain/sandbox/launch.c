#include "toolchain/sandbox/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "toolchain/files/nolink.h"
#include "toolchain/sandbox/census.h"
#include "toolchain/sandbox/filter.h"
#include "toolchain/sandbox/handover.h"
#include "toolchain/sandbox/memo.h"
#include "toolchain/sandbox/other_calls.h"
#include "toolchain/sandbox/path_calls.h"
#include "toolchain/sandbox/resolve.h"

#define PROGRESS_MS 1500

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* With no task, it stops short of the exec. */
static _Noreturn void become_task(const struct sandbox *sandbox, const struct task *task,
                                  int socket_fd)
{
    struct err err = {0};
    int listener = -1;
    for (int fd = 0; task && fd < 3; fd++)
        dup2(sandbox->run.streams[fd], fd);
    umask(task ? task->umask : 0);
    bool is_general = task && task->is_general;
    const struct buf *filter = is_general ? &sandbox->general_filter : &sandbox->filter;
    if (!(is_general && confine_disguise(&task->persona, &err)) &&
        !confine_task(sandbox->confinement.root_fd, task ? task->cwd : "/", &err) &&
        (listener = filter_install(buf_span(filter))) < 0)
        err_system(&err, "cannot install a seccomp filter with notification");
    handover_send(socket_fd, listener, &err, sizeof err);
    if (listener >= 0 && task)
        execve(task->program, task->argv.items,
               task->env.count ? task->env.items : (char *[]){NULL});
    syscall(SYS_exit_group, 127); /* sanitizers make calls of their own in _exit */
    __builtin_unreachable();
}

static int start(const struct sandbox *sandbox, const struct task *task, pid_t *pid,
                 struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        return err_system(err, "socketpair");
    if (!(*pid = fork()))
        become_task(sandbox, task, pair[1]);
    close(pair[1]);
    int listener = -1;
    if (*pid < 0)
        err_system(err, "fork");
    else if (!handover_receive(pair[0], &listener, err, sizeof *err))
        err_set(err, "the task's process died before it started");
    close(pair[0]);
    return listener;
}

static bool wake_on_same_core(int listener)
{
    return !ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

/* Returns the caller, if there still was one. */
static pid_t serve_trap(struct sandbox *sandbox, int listener)
{
    struct trap trap = {.sandbox = sandbox, .listener = listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &trap.call))
        return 0;
    trap.reply.id = trap.call.id;
    trap.reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    if (!path_calls_handle(&trap))
        other_calls_handle(&trap);
    memo_follow(sandbox);
    if (!sandbox->run.is_abandoned)
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &trap.reply);
    return (pid_t)trap.call.pid;
}

/* The process that trapped last is the one at work. The supervisor's own time counts too, so that
 * hashing a compiler does not look like a slow PC. */
static void report_progress(const struct sandbox *sandbox, pid_t worker, int64_t own_ns_before)
{
    clockid_t clock;
    struct timespec used = {0};
    if (worker && !clock_getcpuclockid(worker, &clock))
        clock_gettime(clock, &used);
    int64_t cpu_ns =
        clock_nanoseconds(used) + clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns_before;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_PROGRESS);
    wire_put_uint(&out, "cpu_ms", (uint64_t)cpu_ns / 1000000);
    frame_send(sandbox->node_fd, buf_span(&message), NULL);
    buf_free(&message);
}

/* See open_input. */
static void check_input(struct sandbox *sandbox)
{
    const struct run *run = &sandbox->run;
    int left = 0;
    if (run->task.is_general && !run->task.stdin_is_empty &&
        (ioctl(run->streams[0], FIONREAD, &left) || left != 1))
        run_unfit(sandbox, "it reads its standard input");
}

static void serve(struct sandbox *sandbox, int listener, pid_t pid)
{
    struct err err;
    struct pollfd watched[] = {{.fd = listener, .events = POLLIN},
                               {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN},
                               {.fd = sandbox->node_fd, .events = POLLRDHUP}};
    int64_t own_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t reported_at = clock_ms();
    pid_t worker = pid;
    while (!sandbox->run.is_abandoned && !watched[1].revents) {
        if (clock_ms() - reported_at >= PROGRESS_MS) {
            report_progress(sandbox, worker, own_ns);
            reported_at = clock_ms();
            check_input(sandbox);
        }
        if (watched[1].fd < 0 ||
            (poll(watched, COUNT_OF(watched), PROGRESS_MS) < 0 && errno != EINTR) ||
            watched[2].revents) {
            err_system(&err, "cannot watch the task");
            run_fault(sandbox, &err);
        } else if (watched[0].revents & POLLIN) {
            worker = serve_trap(sandbox, listener);
        } else if (watched[0].revents) {
            watched[0].fd = -1;
        }
    }
    if (watched[1].fd >= 0)
        close(watched[1].fd);
    check_input(sandbox);
    if (sandbox->run.task.is_general && !sandbox->run.is_abandoned && census_finds_others(sandbox))
        run_unfit(sandbox, "it leaves a process running");
}

static uint32_t milliseconds(struct timeval time)
{
    return (uint32_t)(time.tv_sec * 1000 + time.tv_usec / 1000);
}

/* As process 1, the supervisor signals and inherits the sandbox's processes and no others. */
static void end_processes(pid_t first, struct launch_report *report)
{
    struct rusage usage;
    int status;
    if (getpid() == 1)
        kill(-1, SIGKILL);
    for (pid_t pid; (pid = wait4(-1, &status, __WALL, &usage)) > 0 || errno == EINTR;) {
        if (pid < 0)
            continue;
        if (pid == first)
            report->wait_status = status;
        report->cpu_ms += milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime);
        report->peak_kb = MAX_OF(report->peak_kb, (uint32_t)usage.ru_maxrss);
    }
}

/* Input that stays at home is a pipe with one byte, whose loss shows that it was read. */
static int open_input(const struct sandbox *sandbox)
{
    int ends[2];
    if (sandbox->run.task.stdin_is_empty)
        return open_without_links(sandbox->confinement.root_fd, "dev/null", O_RDONLY);
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    bool is_baited = write(ends[1], "\n", 1) == 1;
    close(ends[1]);
    if (!is_baited)
        close(ends[0]);
    return is_baited ? ends[0] : -1;
}

/* They are files in the tmpfs, whose size bounds them. A compiler fails if it reads stdin. */
static int open_streams(struct sandbox *sandbox, struct err *err)
{
    int *streams = sandbox->run.streams;
    for (int fd = 0; fd < 3; fd++) {
        int flags = O_TMPFILE | O_EXCL | O_CLOEXEC | O_APPEND | (fd ? O_RDWR : O_WRONLY);
        streams[fd] = !fd && sandbox->run.task.is_general ? open_input(sandbox)
                      : fd == 2 && sandbox->run.task.output_is_merged
                          ? fcntl(streams[1], F_DUPFD_CLOEXEC, 3)
                          : openat(sandbox->confinement.root_fd, ".", flags, 0600);
        if (streams[fd] < 0)
            return err_system(err, "cannot capture the task's output");
    }
    return 0;
}

int launch_task(struct sandbox *sandbox, struct launch_report *report)
{
    struct run *run = &sandbox->run;
    struct found cwd;
    struct err err;
    pid_t pid = -1;
    if (resolve(sandbox, sandbox->view.root, run->task.cwd, true, USE_STATUS, &cwd))
        return -1;
    if (cwd.kind != FACT_FOLDER)
        return run_unfit(sandbox, "its working directory is gone");
    run->cwd = cwd.entry;
    sandbox->is_tainted |= run->task.is_general;
    if (run->task.is_general && !sandbox->general_filter.size &&
        filter_build(true, &sandbox->general_filter, &err))
        return run_fault(sandbox, &err);

    int listener = open_streams(sandbox, &err) ? -1 : start(sandbox, &run->task, &pid, &err);
    if (listener < 0) {
        run_fault(sandbox, &err);
    } else {
        census_start(&run->census, pid);
        wake_on_same_core(listener);
        serve(sandbox, listener, pid);
    }
    end_processes(pid, report);
    if (listener >= 0)
        close(listener);
    return run->is_abandoned ? -1 : 0;
}

int launch_rehearse(struct sandbox *sandbox, struct err *err)
{
    pid_t pid = -1;
    int listener = start(sandbox, NULL, &pid, err);
    end_processes(pid, &(struct launch_report){0});
    if (listener < 0)
        return -1;
    /* Before Linux 6.6, a trap costs eight times as much unless both sides share a core. */
    sandbox->needs_pinning = !wake_on_same_core(listener);
    close(listener);
    if (syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == ENOSYS)
        return err_set(err, "lending needs Linux 5.6 or later");
    return 0;
}
