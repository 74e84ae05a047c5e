#include "node/host/priority.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"

#define TASK_REALTIME_LEVEL 1
#define NODE_REALTIME_LEVEL 2
#define BUDGET_THREAD_LEVEL 3
/* Less than a frame at a time, and little enough for a busy owner to keep 95% of even one core. */
#define BUDGET_NS 8000000
#define BUDGET_PERCENT 3
#define IOPRIO_OF_THREAD 1
#define IOPRIO(class, level) ((class) << 13 | (level))

static bool set_policy(pid_t thread, int policy, int level)
{
    return !sched_setscheduler(thread, policy, &(struct sched_param){level}) || errno == ESRCH;
}

static bool set_io(pid_t thread, int value)
{
    return !syscall(SYS_ioprio_set, IOPRIO_OF_THREAD, thread, value);
}

/* Why the node's main thread is real-time. Two threads set these, with no lock: the one that held
 * it could be starved the moment it lowered itself. */
static atomic_bool must_outrank_tasks, has_budget;

static void apply_node_priority(void)
{
    bool is_realtime;
    do {
        is_realtime = must_outrank_tasks || has_budget;
        /* Only a privileged thread may clear the flag, so it stays. */
        set_policy(getpid(), (is_realtime ? SCHED_RR : SCHED_OTHER) | SCHED_RESET_ON_FORK,
                   is_realtime ? NODE_REALTIME_LEVEL : 0);
    } while (is_realtime != (must_outrank_tasks || has_budget));
}

void priority_set_node(bool is_realtime)
{
    must_outrank_tasks = is_realtime;
    apply_node_priority();
}

static void sleep_until(clockid_t clock, int64_t ns)
{
    struct timespec until = clock_timespec(ns);
    while (clock_nanosleep(clock, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

/* It sleeps on the processor time that the node uses, so an idle node costs no wake-ups. */
static void *run_budget_thread(void *unused)
{
    if (!set_policy(0, SCHED_RR, BUDGET_THREAD_LEVEL))
        return unused;
    for (;;) {
        int64_t began = clock_read_ns(CLOCK_MONOTONIC);
        int64_t used_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
        has_budget = true;
        apply_node_priority();
        sleep_until(CLOCK_PROCESS_CPUTIME_ID, used_before + BUDGET_NS);
        int64_t used = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - used_before;
        has_budget = false;
        apply_node_priority();
        sleep_until(CLOCK_MONOTONIC, began + used * 100 / BUDGET_PERCENT);
    }
}

void priority_keep_node_responsive(void)
{
    pthread_t thread;
    sigset_t all, before;
    /* Or real-time priority would extend to the disk. */
    set_io(0, IOPRIO(2, 7));
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!pthread_create(&thread, NULL, run_budget_thread, NULL))
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void priority_find_limits(struct priority_limits *limits)
{
    if (sched_getaffinity(0, sizeof limits->cpus, &limits->cpus))
        CPU_ZERO(&limits->cpus);
    limits->cpu_count = (unsigned)CPU_COUNT(&limits->cpus);
    limits->has_realtime = limits->cpu_count > 1 && set_policy(0, SCHED_RR, NODE_REALTIME_LEVEL);
    if (limits->has_realtime)
        priority_set_node(false);
}

enum priority priority_for_slot(const struct priority_limits *limits, enum priority wanted,
                                unsigned slot)
{
    bool may_be_realtime = limits->has_realtime && slot + 1 < limits->cpu_count;
    return wanted == PRIORITY_REALTIME && !may_be_realtime ? PRIORITY_NORMAL : wanted;
}

/* A task can have many threads, so the last core is kept free by affinity and not by counting. */
static void set_cores(const struct priority_limits *limits, pid_t thread, enum priority priority,
                      unsigned slot)
{
    cpu_set_t cores = limits->cpus;
    for (unsigned cpu = 0, index = 0; index < limits->cpu_count; cpu++) {
        if (!CPU_ISSET(cpu, &limits->cpus))
            continue;
        if (limits->needs_pinning ? index != slot % limits->cpu_count
                                  : priority == PRIORITY_REALTIME && index + 1 == limits->cpu_count)
            CPU_CLR(cpu, &cores);
        index++;
    }
    sched_setaffinity(thread, sizeof cores, &cores);
}

bool priority_set_thread(const struct priority_limits *limits, pid_t thread, enum priority priority,
                         unsigned slot)
{
    if (priority == PRIORITY_REALTIME) {
        set_cores(limits, thread, priority, slot);
        if (!set_io(thread, IOPRIO(1, 7)))
            set_io(thread, IOPRIO(2, 0));
        return set_policy(thread, SCHED_RR, TASK_REALTIME_LEVEL);
    }
    bool is_set = set_policy(thread, priority == PRIORITY_IDLE ? SCHED_IDLE : SCHED_OTHER, 0);
    set_io(thread, priority == PRIORITY_IDLE ? IOPRIO(3, 0) : IOPRIO(0, 0));
    set_cores(limits, thread, priority, slot);
    return is_set;
}

/* The next process or thread id in a directory of /proc; 0 at its end. */
static pid_t next_id(DIR *dir)
{
    for (struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            return (pid_t)strtol(entry->d_name, NULL, 10);
    if (dir)
        closedir(dir);
    return 0;
}

void priority_each_thread(pid_t session, void (*visit)(void *context, pid_t group, pid_t thread),
                          void *context)
{
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = next_id(processes));) {
        if (getsid(pid) != session)
            continue;
        char path[32];
        text_format(path, sizeof path, "/proc/%d/task", pid);
        pid_t group = getpgid(pid);
        DIR *threads = opendir(path);
        for (pid_t thread; (thread = next_id(threads));)
            visit(context, group, thread);
    }
}

/* A thread's policy counts only within its session's autogroup. The kernel takes one such write
 * in 100 ms from all unprivileged users together. */
bool priority_set_session(pid_t session, bool yields)
{
    char path[48];
    struct err err;
    text_format(path, sizeof path, "/proc/%d/autogroup", session);
    return !file_write_text(path, yields ? "19" : "0", &err) || err.number != EAGAIN;
}

static long read_number(const char *dir, const char *group, const char *name, long otherwise)
{
    char path[LIMIT_PATH], line[32];
    text_format(path, sizeof path, "%s/%s/%s", dir, group, name);
    return file_read_line(path, line, sizeof line) ? strtol(line, NULL, 10) : otherwise;
}

/* A line of /proc/self/cgroup, which it cuts up. Inside a group that has a CPU weight, the weight
 * of the topmost such group is all that other logins meet. */
static bool names_heavy_group(char *line)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line || line[0] != '/' || !line[1] ||
        (*controllers && strcmp(controllers, "cpu") != 0 && !text_starts_with(controllers, "cpu,")))
        return false;
    const char *dir = *controllers ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    char *top = line + 1;
    top[strcspn(top, "/")] = '\0';
    if (read_number(dir, top, "cpu.idle", 0))
        return false;
    return *controllers ? read_number(dir, top, "cpu.shares", 1024) > 50
                        : read_number(dir, top, "cpu.weight", 0) > 5;
}

const char *priority_yield_obstacle(void)
{
    struct buf groups = {0};
    bool is_heavy = false;
    file_read("/proc/self/cgroup", 64 * KIB, &groups, NULL);
    for (char *rest = buf_text(&groups), *line; (line = strsep(&rest, "\n"));)
        is_heavy |= names_heavy_group(line);
    buf_free(&groups);
    return is_heavy ? "the node is inside a CPU cgroup, so its tasks yield fully only to programs "
                      "in that group and can take half a core from other logins; use the system "
                      "service, or --policy away-only"
                    : NULL;
}
