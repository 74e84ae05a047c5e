#include "toolchain/sandbox/checkpoint.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/stdin.h"

#define CHECKPOINT_MS 200
#define OPEN_FILES_MS 1000
/* Corrections come with each answer. After this long without one, what is known is in doubt. */
#define TRUST_MS 100
/* A stat and the open that follows it share one answer. */
#define REUSE_MS 20
/* A file that changed so lately may well be changing still. */
#define RECENT_NS (60 * (int64_t)1000000000)
#define WAIT_MS 4000
#define LEAST_POLLS 3
/* A task that does less than this between two polls at the same thing is only waiting. */
#define WORK_PER_POLL_MS 20
#define DELETED " (deleted)"

int checkpoint_send(struct sandbox *sandbox, struct span stream)
{
    struct sandbox_run *run = &sandbox->run;
    struct buf observed = {0};
    if (run->is_abandoned || stdin_check(sandbox))
        return -1;
    observations_pack(&run->observed, &observed);
    if (!run->task.must_hold_throughout) {
        observations_free(&run->observed);
        run->epoch = ++sandbox->tree.serials;
    }
    run->checked_ms = clock_ms();
    int status = SANDBOX_SEND(sandbox, supervisor_checkpoint, .observations = buf_span(&observed),
                              .stream = stream);
    buf_free(&observed);
    return status;
}

bool checkpoint_must_confirm(const struct sandbox *sandbox, const struct input_entry *entry,
                             bool is_changing)
{
    const struct sandbox_run *run = &sandbox->run;
    if (!run->task.is_generic || run->task.must_hold_throughout)
        return false;
    if (clock_ms() - run->answered_ms > TRUST_MS)
        return true;
    if (access_is_system_path(entry->path))
        return false;
    return is_changing || entry->fact.kind <= FACT_ABSENT ||
           (entry->fact.kind != FACT_DIR &&
            (entry->seen_in == run->number || entry->fact.mtime_ns > run->started_ns - RECENT_NS));
}

int checkpoint_confirm(struct sandbox *sandbox, struct input_entry *entry, enum fact_want want)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->last_confirmed == entry && clock_ms() - run->answered_ms < REUSE_MS)
        return 0;
    if (sandbox_ask(sandbox, entry->path, false, want) || sandbox_await(sandbox))
        return -1;
    run->last_confirmed = entry;
    return 0;
}

bool checkpoint_is_bytecode(const char *path)
{
    const char *dir = strstr(path, "/__pycache__");
    return dir && (!dir[strlen("/__pycache__")] || strstr(dir, ".pyc"));
}

void checkpoint_require(struct sandbox *sandbox, const struct input_entry *entry)
{
    struct sandbox_run *run = &sandbox->run;
    if (!run->task.is_generic || checkpoint_is_bytecode(entry->path))
        return;
    if (entry->fact.id)
        VEC_PUSH(run->required.ids, entry->fact.id);
    else
        strings_add(&run->required.absent, entry->path);
    /* What it writes there may come of what it read there. */
    if (entry->read_in == run->number && entry->read_id)
        VEC_PUSH(run->required.ids, entry->read_id);
}

void checkpoint_finish(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->ending == RUN_FINISHED)
        observations_add_all(&run->observed, &run->required);
    observations_free(&run->required);
}

/* On the origin its reads would show the change. A file that was replaced reads the same there
 * too. */
static int check_open_file(struct sandbox *sandbox, char *link)
{
    bool was_replaced_here = text_ends_with(link, DELETED);
    if (was_replaced_here)
        link[strlen(link) - strlen(DELETED)] = '\0';
    const char *root = sandbox->namespaces.root_path, *path = link + strlen(root);
    struct input_entry *entry = path_is_within(link, root) && *path && !access_is_system_path(path)
                                    ? input_tree_find(&sandbox->tree, path)
                                    : NULL;
    if (!entry || entry->is_fixed || entry->read_in != sandbox->run.number || !entry->read_inode ||
        changes_is_dirty(sandbox, entry))
        return 0;
    if (checkpoint_confirm(sandbox, entry, WANT_STATUS))
        return -1;
    if ((was_replaced_here || entry->fact.id != entry->read_id) &&
        entry->fact.attrs.inode == entry->read_inode)
        return run_fall_back(sandbox, "%s changed while it had that open", entry->path);
    return 0;
}

static int check_open_files(struct sandbox *sandbox, pid_t process)
{
    char dir[32], link[LIMIT_PATH];
    int status = 0;
    text_format(dir, sizeof dir, "/proc/%d/fd", process);
    DIR *listing = opendir(dir);
    for (const struct dirent *entry; listing && !status && (entry = readdir(listing));) {
        ssize_t length = readlinkat(dirfd(listing), entry->d_name, link, sizeof link - 1);
        link[MAX_OF(length, 0)] = '\0';
        status = check_open_file(sandbox, link);
    }
    if (listing)
        closedir(listing);
    return status;
}

/* Each sum is 0 if the task has made no such change, and another number after each. */
static void sum_up_changes(const struct sandbox *sandbox, struct wait_sample *sample)
{
    for (size_t i = 0; i < sandbox->run.dirty_files.count; i++) {
        const struct dirty_file *dirty = &sandbox->run.dirty_files.items[i];
        struct stat now = {0};
        if (checkpoint_is_bytecode(dirty->entry->path))
            continue;
        materialize_stat(sandbox, dirty->entry, &now);
        *(dirty->only_appends ? &sample->appends : &sample->changes) +=
            (uint64_t)clock_nanoseconds(now.st_ctim) -
            (uint64_t)clock_nanoseconds(dirty->status.st_ctim);
    }
}

/* Whoever it waits for may in turn be waiting for what it has written. */
static int check_for_deadlock(struct sandbox *sandbox)
{
    struct wait_sample *before = &sandbox->run.wait_sample;
    struct wait_sample now = {clock_ms(), clock_ms(), .cpu_ms = ptrace_cpu_ms(sandbox)};
    sum_up_changes(sandbox, &now);
    /* A task that keeps appending may only be saying that it waits. */
    uint64_t polls = now.appends == before->appends ? before->repeated_polls : before->failed_polls;
    bool is_idle = now.changes == before->changes &&
                   now.cpu_ms <= before->cpu_ms + WORK_PER_POLL_MS * (polls + 1);
    if (!is_idle || (!now.changes && !now.appends)) {
        *before = now;
        return 0;
    }
    before->at_ms = now.at_ms;
    if (polls < LEAST_POLLS || now.at_ms - before->since_ms < WAIT_MS)
        return 0;
    return run_fall_back(
        sandbox, "it waits for a file, while nobody on the origin can see what it has written");
}

int checkpoint_tick(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    const struct observations *observed = &run->observed;
    uint64_t now = clock_ms();
    if (now - run->wait_sample.at_ms >= WAIT_MS / 2 && check_for_deadlock(sandbox))
        return -1;
    if (now - run->open_files_checked_ms >= OPEN_FILES_MS) {
        run->open_files_checked_ms = now;
        for (size_t i = 0; i < run->ptracer.tracees.count && !run->task.must_hold_throughout; i++)
            if (run->ptracer.tracees.items[i].pid == run->ptracer.tracees.items[i].process &&
                check_open_files(sandbox, run->ptracer.tracees.items[i].pid))
                return -1;
    }
    if (now - run->checked_ms < (run->task.must_hold_throughout ? OPEN_FILES_MS : CHECKPOINT_MS))
        return 0;
    if (observed->ids.count || observed->absent.count || observed->confirmed.count)
        return checkpoint_send(sandbox, span_of(NULL, 0));
    run->checked_ms = now;
    return stdin_check(sandbox);
}
