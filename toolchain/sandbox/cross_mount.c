#include "toolchain/sandbox/cross_mount.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/cross/compiler_info.h"
#include "toolchain/cross/cross_toolchain.h"
#include "toolchain/cross/test_compile.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/launch.h"
#include "toolchain/sandbox/materialize.h"

#define HOMES "/dev/mesh-kit-"
#define HOME_SIZE (sizeof HOMES + 20)

/* With a `source` of -1, a directory. */
static int attach(struct sandbox *sandbox, const char *path, int source, struct err *err)
{
    struct entry *entry = view_find(&sandbox->view, path);
    int dir = entry ? place_open(sandbox, entry->parent, O_PATH | O_DIRECTORY) : -1;
    if (dir < 0)
        return err_system(err, "%s", path);
    bool failed = source < 0
                      ? mkdirat(dir, entry->name, 0755)
                      : mknodat(dir, entry->name, S_IFREG, 0) ||
                            confine_bind(&sandbox->confinement, source, dir, entry->name, NULL);
    if (failed)
        err_system(err, "%s", path);
    else
        place_own(sandbox, entry, source < 0 ? FACT_DIR : FACT_FILE);
    close(dir);
    return failed ? -1 : 0;
}

static int attach_kit(struct sandbox *sandbox, const struct kit *kit, const char *home,
                      struct err *err)
{
    char *bin = path_join(home, "bin");
    bool failed = attach(sandbox, home, -1, err) || attach(sandbox, bin, -1, err);
    for (size_t i = 0; !failed && i < kit->names.count; i++) {
        char *path = path_join(bin, kit->names.items[i]);
        int source = open_without_links(AT_FDCWD, kit->paths.items[i], O_RDONLY | O_NONBLOCK);
        failed = source < 0 ? err_system(err, "%s", kit->paths.items[i])
                            : attach(sandbox, path, source, err);
        if (source >= 0)
            close(source);
        free(path);
    }
    free(bin);
    return failed ? -1 : 0;
}

static void refuse(struct sandbox *sandbox, const struct err *why)
{
    sandbox->grafts.is_refused = true;
    run_unfit(sandbox, "%s", why->text);
}

/* NULL if it has ended the run. */
static const struct graft *find_graft(struct sandbox *sandbox, const struct mapping *mapping,
                                      char home[HOME_SIZE])
{
    struct grafts *grafts = &sandbox->grafts;
    struct graft wanted;
    struct kit kit;
    struct err err;
    size_t at = 0;
    kit_title(mapping, wanted.title);
    while (at < grafts->count && strcmp(grafts->kits[at].title, wanted.title) != 0)
        at++;
    text_format(home, HOME_SIZE, HOMES "%zu", at);
    if (at < grafts->count)
        return &grafts->kits[at];
    if (kit_find(mapping, &kit, &err)) {
        refuse(sandbox, &err);
    } else if (attach_kit(sandbox, &kit, home, &err)) {
        run_fault(sandbox, &err);
    } else {
        wanted.signature = portrait_stamp(&kit.paths);
        grafts->kits[grafts->count++] = wanted;
        sandbox->is_spent |= grafts->count == GRAFT_MOST_KITS;
    }
    kit_free(&kit);
    return at < grafts->count ? &grafts->kits[at] : NULL;
}

static int open_output(struct sandbox *sandbox, const struct mapping *mapping, enum probe_file file)
{
    char *path = probe_path(mapping, file);
    const struct entry *entry = view_find(&sandbox->view, path);
    free(path);
    return entry ? place_open(sandbox, entry, O_RDONLY | O_NONBLOCK) : -1;
}

static bool matches(struct sandbox *sandbox, const struct mapping *mapping)
{
    struct hash digest;
    int fds[PROBE_FILE_COUNT] = {
        [PROBE_OBJECT] = open_output(sandbox, mapping, PROBE_OBJECT),
        [PROBE_DEPENDENCIES] = open_output(sandbox, mapping, PROBE_DEPENDENCIES),
        [PROBE_MESSAGES] = fcntl(sandbox->run.streams[1], F_DUPFD_CLOEXEC, 3)};
    return !probe_digest(fds, &digest, NULL) && hash_equal(&digest, &mapping->probe_digest);
}

/* The task starts afresh, and its result does not rest on what the probe read. */
static void clear_probe(struct sandbox *sandbox)
{
    struct run *run = &sandbox->run;
    changes_undo(sandbox);
    run->touches.count = 0;
    run->number++;
    seen_free(&run->seen);
    trace_free(&run->trace);
    run->trace = (struct trace){0};
    for (size_t i = 0; i < COUNT_OF(run->streams); i++) {
        if (run->streams[i] >= 0)
            close(run->streams[i]);
        run->streams[i] = -1;
    }
}

static void run_probe(struct sandbox *sandbox, const struct mapping *mapping, const char *home,
                      const char *title)
{
    struct run *run = &sandbox->run;
    struct task own = run->task;
    struct launch_report report = {0};
    struct err why;
    run->task = (struct task){.program = path_join(own.cwd, own.program),
                              .cwd = mem_copy_text("/"),
                              .umask = 022,
                              .output_is_merged = true};
    for (size_t i = 0; i < mapping->probe_env.count; i++)
        strings_add(&run->task.env, mapping->probe_env.items[i]);
    probe_command(mapping, own.argv.items[0], &run->task.argv);
    kit_rewrite(mapping, home, &run->task);
    if (launch_task(sandbox, &report)) {
        sandbox->grafts.is_refused = run->ending == RUN_UNFIT;
        err_wrap(&run->why, "%s cannot run the probe", title);
    } else if (report.wait_status || !matches(sandbox, mapping)) {
        err_set(&why, report.wait_status ? "%s fails the probe" : "%s gives other bytes", title);
        refuse(sandbox, &why);
    }
    clear_probe(sandbox);
    task_free(&run->task);
    run->task = own;
}

static void stand_in(struct sandbox *sandbox, const struct mapping *mapping)
{
    struct grafts *grafts = &sandbox->grafts;
    char home[HOME_SIZE];
    const struct graft *graft = find_graft(sandbox, mapping, home);
    if (!graft)
        return;
    struct hash grounds[] = {graft->signature, mapping->probe_digest};
    grafts->proof = hash_bytes(span_of(grounds, sizeof grounds));
    grafts->is_emulating = mapping->means == MEANS_EMULATOR;
    if (!hash_equal(&grafts->proof, &mapping->proof))
        run_probe(sandbox, mapping, home, graft->title);
    grafts->is_proven = !sandbox->run.is_abandoned;
    kit_rewrite(mapping, home, &sandbox->run.task);
}

void graft_prepare(struct sandbox *sandbox, struct span bytes)
{
    struct grafts *grafts = &sandbox->grafts;
    struct mapping mapping;
    struct err err;
    grafts->is_emulating = grafts->is_refused = grafts->is_proven = false;
    if (!bytes.size || sandbox->run.is_abandoned)
        return;
    sandbox->run.terms.may_loosen = false;
    if (mapping_read(&mapping, bytes, &err)) {
        refuse(sandbox, &err);
        return;
    }
    stand_in(sandbox, &mapping);
    mapping_free(&mapping);
}

void graft_report(const struct sandbox *sandbox, struct wire_out *result)
{
    const struct grafts *grafts = &sandbox->grafts;
    if (grafts->is_refused)
        wire_put_bool(result, "unmapped", true);
    if (!grafts->is_proven)
        return;
    wire_put_bytes(result, "proof", span_of(&grafts->proof, sizeof grafts->proof));
    if (sandbox->run.terms.mode == CACHE_OFF || sandbox->run.saw_two_states)
        return;
    struct buf bytes = {0};
    struct wire_out trace = wire_begin(&bytes);
    trace_write(&sandbox->run.trace, &trace);
    if (bytes.size <= LIMIT_CHUNK)
        wire_put_bytes(result, "trace", buf_span(&bytes));
    buf_free(&bytes);
}

static bool is_qemus_question(const char *path)
{
    static const char *const questions[] = {
        "/proc/sys/vm/", "/proc/self/maps", "/proc/self/task",      "/proc/cpuinfo",
        "/proc/meminfo", "/proc/stat",      "/sys/devices/system/", "/sys/kernel/mm/"};
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        if (text_starts_with(path, questions[i]))
            return true;
    return false;
}

bool graft_hides(const struct sandbox *sandbox, const struct entry *entry, const char *rest)
{
    char path[64]; /* only its start matters */
    if (entry->parent && entry->parent->is_fixed)
        return !entry->is_fixed && text_starts_with(entry->parent->path, HOMES);
    if (!sandbox->grafts.is_emulating)
        return false;
    text_format(path, sizeof path, "%s%s", entry->path, rest);
    return is_qemus_question(path);
}

bool graft_owns(const struct sandbox *sandbox, const char *path)
{
    return sandbox->grafts.is_proven && (text_starts_with(path, HOMES) ||
                                         (sandbox->grafts.is_emulating && is_qemus_question(path)));
}
