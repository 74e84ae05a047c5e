#include "node/cli/explore_launch.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "crypto/hash.h"
#include "node/host/paths.h"

/* Slurm's tools take defaults from variables. Those of squeue and scancel are filters, which would
 * hide the job. */
#define UNSET_ALL(prefix) "unset $(env | sed -n 's/^\\(" prefix "[A-Z0-9_]*\\)=.*/\\1/p'); "
#define ON_ITS_CLUSTER "${MESH_JOB_CLUSTER:+-M \"$MESH_JOB_CLUSTER\"} "

/* The user's options come after these, and win. sbatch must start one job, and return at once. */
static const char slurm_submit[] = "unset SBATCH_WAIT SBATCH_ARRAY_INX; "
                                   "sbatch --parsable --job-name=mesh --nodes=1 --no-requeue "
                                   "--output=/dev/null --chdir=/ \"$@\" \"$MESH_JOB\"";
static const char slurm_cancel[] =
    UNSET_ALL("SCANCEL_") "scancel " ON_ITS_CLUSTER "\"$MESH_JOB_ID\"";
/* With -M, some versions print the cluster's name in spite of -h. */
static const char slurm_status[] =
    UNSET_ALL("SQUEUE_") "if s=$(LC_ALL=C squeue " ON_ITS_CLUSTER
                         "-h -j \"$MESH_JOB_ID\" -o '%T (%r)' 2>&1); "
                         "then echo \"$s\" | sed '/^CLUSTER: /d'; "
                         "else case $s in *'Invalid job id'*) ;; *) false ;; esac; fi";

static const char *find_command(const struct strings *templates, const char *engine,
                                const char *verb, const char *for_slurm)
{
    char *key = mem_format("%s.%s=", engine, verb);
    /* Keys are read in lower case, and with '-' for '_'. */
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    const char *command = strcmp(engine, "slurm") ? NULL : for_slurm;
    for (size_t i = 0; i < templates->count; i++)
        if (text_starts_with(templates->items[i], key))
            command = templates->items[i] + strlen(key);
    free(key);
    return command;
}

int launch_choose_scheduler(struct launch_options *launch, const struct strings *templates,
                            struct err *err)
{
    const char *engine = launch->engine;
    launch->submit = find_command(templates, engine, "submit", slurm_submit);
    launch->cancel = find_command(templates, engine, "cancel", slurm_cancel);
    launch->status = find_command(templates, engine, "status", slurm_status);
    if (!launch->submit)
        return err_set(err,
                       "'%s' is neither ssh nor slurm, and the settings have no explore.%s.submit",
                       engine, engine);
    return launch->cancel ? 0 : err_set(err, "the settings have no explore.%s.cancel", engine);
}

/* In the state directory, which on a cluster is in the home that all its hosts share. */
static int copy_program(struct launch_options *launch, struct err *err)
{
    struct paths dirs;
    if (paths_find(&dirs, true, err))
        return -1;
    text_format(launch->program_copy, LIMIT_PATH, "%s/explore-%08x", dirs.state,
                randombytes_random());
    return file_replace(launch->program_copy, launch->program, 0700, err);
}

struct launch_progress {
    const struct launch_options *launch;
    const struct strings *hosts;
    struct launch_event *latest; /* of each launcher */
    uint32_t count;
};

static void print_event(const struct launch_progress *list, const struct launch_event *event)
{
    char *who = list->hosts->count ? mem_copy_text(list->hosts->items[event->index])
                : event->job[0]    ? mem_format("%s job %s", list->launch->engine, event->job)
                                   : mem_copy_text(list->launch->engine);
    char *line = mem_format("%s%s: %s%s", event->kind == LAUNCH_FAILED ? "mesh: " : "", who,
                            event->kind == LAUNCH_PENDING ? "still pending: " : "", event->text);
    text_make_printable(line);
    fprintf(event->kind == LAUNCH_FAILED ? stderr : stdout, "%s\n", line);
    fflush(stdout);
    free(who);
    free(line);
}

static uint32_t count_of(const struct launch_progress *list, enum launch_event_kind kind)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < list->count; i++)
        count += list->latest[i].kind == kind;
    return count;
}

/* A submission is always waited for; only the queue is not. */
static void follow(struct launch_progress *list, int event_fd, uint32_t wait_seconds)
{
    uint64_t deadline = clock_ms() + (uint64_t)wait_seconds * 1000;
    while (count_of(list, LAUNCH_NONE) ||
           (count_of(list, LAUNCH_PENDING) && clock_ms() < deadline)) {
        struct launch_event event;
        if (poll(&(struct pollfd){event_fd, POLLIN, 0}, 1, 100) <= 0)
            continue;
        if (read(event_fd, &event, sizeof event) != sizeof event || event.index >= list->count)
            break;
        list->latest[event.index] = event;
        if (event.kind != LAUNCH_PENDING)
            print_event(list, &event);
    }
}

static int sum_up(struct launch_progress *list)
{
    for (uint32_t i = 0; i < list->count; i++) {
        struct launch_event *event = &list->latest[i];
        if (event->kind == LAUNCH_UP || event->kind == LAUNCH_FAILED)
            continue;
        if (event->kind == LAUNCH_NONE)
            *event = (struct launch_event){i, LAUNCH_FAILED, "",
                                           "the process for it died, or did not start"};
        print_event(list, event);
    }
    if (count_of(list, LAUNCH_PENDING))
        puts("Pending jobs join when they start; `mesh explore` lists them.");
    return (int)count_of(list, LAUNCH_FAILED);
}

static void start_launchers(const struct launch_progress *list, const int pipe_fds[2])
{
    for (uint32_t i = 0; i < list->count; i++) {
        if (fork())
            continue;
        struct launcher launcher = {.launch = list->launch,
                                    .host = list->hosts->count ? list->hosts->items[i] : NULL,
                                    .index = i,
                                    .event_fd = pipe_fds[1]};
        close(pipe_fds[0]);
        launcher_main(&launcher);
        _exit(EXIT_SUCCESS);
    }
    close(pipe_fds[1]);
}

int launch_all(struct launch_options *launch, const struct strings *hosts, uint32_t jobs,
               uint32_t wait_seconds, struct err *err)
{
    struct buf program = {0};
    int pipe_fds[2], failures = -1;
    int status = crypto_start(err) ? -1 : file_read("/proc/self/exe", GIB, &program, err);
    launch->program = buf_span(&program);
    if (!status && pipe2(pipe_fds, O_CLOEXEC))
        status = err_system(err, "cannot open a pipe");
    if (!status && (hosts->count || !copy_program(launch, err))) {
        uint32_t count = hosts->count ? (uint32_t)hosts->count : jobs;
        struct launch_progress list = {launch, hosts, mem_new(count * sizeof *list.latest), count};
        start_launchers(&list, pipe_fds);
        follow(&list, pipe_fds[0], wait_seconds);
        close(pipe_fds[0]);
        failures = sum_up(&list);
        free(list.latest);
    }
    if (launch->program_copy[0])
        unlink(launch->program_copy);
    buf_free(&program);
    return failures;
}
