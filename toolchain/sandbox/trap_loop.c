#include "toolchain/sandbox/trap_loop.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/frame.h"
#include "toolchain/sandbox/path_cache.h"
#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/sys_misc.h"
#include "toolchain/sandbox/sys_path.h"

struct progress_meter progress_start(pid_t first)
{
    return (struct progress_meter){first, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), clock_ms()};
}

void trap_serve_next(struct sandbox *sandbox, int listener, struct progress_meter *meter)
{
    struct sandbox_run *run = &sandbox->run;
    struct trap trap = {.sandbox = sandbox, .listener = listener};
    if (run->is_abandoned || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &trap.call))
        return;
    trap.reply.id = trap.call.id;
    trap.reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    meter->worker = (pid_t)trap.call.pid;
    if (run->task.is_generic)
        trap.caller = ptrace_note_call(sandbox, &trap.call);
    if (run->task.is_generic && !run->has_trapped)
        stdin_add_others(sandbox, listener, trap.call.id);
    run->has_trapped = true;
    if (!sys_path_handle(&trap))
        sys_misc_handle(&trap);
    path_cache_follow(sandbox);
    /* Before Linux 5.19 a signal can take the caller away, and it would miss these names. */
    if (!run->is_abandoned && ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &trap.reply) &&
        trap.call.data.nr == SYS_getdents64)
        run_fall_back(sandbox, "a signal interrupted its listing of a directory");
}

/* The supervisor's own time counts too, so that hashing a compiler does not look like a slow PC. */
void progress_report(const struct sandbox *sandbox, struct progress_meter *meter)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_ms() - meter->reported_ms < PROGRESS_MS)
        return;
    meter->reported_ms = clock_ms();
    if (!clock_getcpuclockid(meter->worker, &clock))
        clock_gettime(clock, &used);
    int64_t cpu_ns =
        clock_nanoseconds(used) + clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - meter->own_ns;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_PROGRESS);
    wire_put_uint(&out, "cpu_ms", (uint64_t)cpu_ns / 1000000);
    frame_send(sandbox->node_fd, buf_span(&message), NULL);
    buf_free(&message);
}
