#include "toolchain/sandbox/cross_mount.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/cross/compiler_info.h"
#include "toolchain/cross/cross_toolchain.h"
#include "toolchain/cross/test_compile.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/run.h"

#define MOUNT_PREFIX "/dev/mesh-cross-"
#define MOUNT_SIZE (sizeof MOUNT_PREFIX + 20)
#define QEMU_QUERIES                                                                               \
    "/proc/sys/vm/* /proc/self/maps* /proc/self/task* /proc/cpuinfo* /proc/meminfo* /proc/stat* "  \
    "/sys/devices/system/* /sys/kernel/mm/*"

/* With a `source` of -1, a directory. */
static int attach(struct sandbox *sandbox, const char *path, int source, struct err *err)
{
    struct input_entry *entry = input_tree_find(&sandbox->tree, path);
    int dir = entry ? materialize_open(sandbox, entry->parent, O_PATH | O_DIRECTORY) : -1;
    if (dir < 0)
        return err_system(err, "%s", path);
    bool failed = source < 0
                      ? mkdirat(dir, entry->name, 0755)
                      : mknodat(dir, entry->name, S_IFREG, 0) ||
                            namespaces_bind(&sandbox->namespaces, source, dir, entry->name, NULL);
    if (failed)
        err_system(err, "%s", path);
    else
        materialize_fixed(sandbox, entry, source < 0 ? FACT_DIR : FACT_FILE);
    close(dir);
    return failed ? -1 : 0;
}

static int attach_toolchain(struct sandbox *sandbox, const struct cross_toolchain *toolchain,
                            const char *dir, struct err *err)
{
    char *bin = path_join(dir, "bin");
    bool failed = attach(sandbox, dir, -1, err) || attach(sandbox, bin, -1, err);
    for (size_t i = 0; !failed && i < toolchain->names.count; i++) {
        char *path = path_join(bin, toolchain->names.items[i]);
        int source = open_nofollow(AT_FDCWD, toolchain->paths.items[i], O_RDONLY | O_NONBLOCK);
        failed = source < 0 ? err_system(err, "%s", toolchain->paths.items[i])
                            : attach(sandbox, path, source, err);
        file_close(source);
        free(path);
    }
    free(bin);
    return failed ? -1 : 0;
}

/* NULL if it has ended the run. */
static const struct cross_mount *find_mount(struct sandbox *sandbox, const struct cross_spec *spec,
                                            char dir[MOUNT_SIZE])
{
    struct cross_mounts *cross = &sandbox->cross;
    struct cross_mount wanted;
    struct cross_toolchain toolchain;
    struct err err;
    size_t at = 0;
    cross_toolchain_name(spec, wanted.title);
    while (at < cross->count && strcmp(cross->mounts[at].title, wanted.title) != 0)
        at++;
    text_format(dir, MOUNT_SIZE, MOUNT_PREFIX "%zu", at);
    if (at < cross->count)
        return &cross->mounts[at];
    if (cross_toolchain_find(spec, &toolchain, &err)) {
        cross->is_refused = true;
        run_fall_back(sandbox, "%s", err.text);
    } else if (attach_toolchain(sandbox, &toolchain, dir, &err)) {
        run_fault(sandbox, "%s", err.text);
    } else {
        wanted.signature = compiler_info_stamp(&toolchain.paths);
        cross->mounts[cross->count++] = wanted;
        sandbox->is_spent |= cross->count == CROSS_MOST_MOUNTS;
    }
    cross_toolchain_free(&toolchain);
    return at < cross->count ? &cross->mounts[at] : NULL;
}

static int open_output(struct sandbox *sandbox, const struct cross_spec *spec,
                       enum test_compile_file file)
{
    char *path = test_compile_path(spec, file);
    const struct input_entry *entry = input_tree_find(&sandbox->tree, path);
    free(path);
    return entry ? materialize_open(sandbox, entry, O_RDONLY | O_NONBLOCK) : -1;
}

static bool matches(struct sandbox *sandbox, const struct cross_spec *spec)
{
    struct hash digest;
    int fds[TEST_FILE_COUNT] = {[TEST_OBJECT] = open_output(sandbox, spec, TEST_OBJECT),
                                [TEST_DEPENDENCIES] = open_output(sandbox, spec, TEST_DEPENDENCIES),
                                [TEST_MESSAGES] =
                                    fcntl(sandbox->run.streams[1], F_DUPFD_CLOEXEC, 3)};
    return !test_compile_digest(fds, &digest, NULL) &&
           hash_equal(&digest, &spec->test_compile_digest);
}

static void run_test_compile(struct sandbox *sandbox, const struct cross_spec *spec,
                             const char *dir, const char *title)
{
    struct sandbox_run *run = &sandbox->run;
    struct task own = run->task;
    struct launch_report report = {0};
    run->task = (struct task){.program = path_join(own.cwd, own.program),
                              .cwd = mem_copy_text("/"),
                              .umask = 022,
                              .output_is_merged = true};
    for (size_t i = 0; i < spec->test_env.count; i++)
        strings_add(&run->task.env, spec->test_env.items[i]);
    test_compile_command(spec, own.argv.items[0], &run->task.argv);
    cross_toolchain_rewrite(spec, dir, &run->task);
    if (launch_task(sandbox, &report)) {
        sandbox->cross.is_refused = run->ending == RUN_LOCAL;
        err_wrap(&run->why, "%s cannot run the test compile", title);
    } else if (report.wait_status || !matches(sandbox, spec)) {
        sandbox->cross.is_refused = true;
        run_fall_back(sandbox,
                      report.wait_status ? "%s fails the test compile" : "%s gives other bytes",
                      title);
    }
    /* The task starts afresh, and its result does not rest on what the test compile read. */
    changes_undo(sandbox);
    run->dirty_files.count = 0;
    run->number++;
    observations_free(&run->observed);
    access_log_free(&run->accesses);
    run->accesses = (struct access_log){0};
    launch_close_streams(run);
    task_free(&run->task);
    run->task = own;
}

static void substitute(struct sandbox *sandbox, const struct cross_spec *spec)
{
    struct cross_mounts *cross = &sandbox->cross;
    char dir[MOUNT_SIZE];
    const struct cross_mount *mounted = find_mount(sandbox, spec, dir);
    if (!mounted)
        return;
    struct hash parts[] = {mounted->signature, spec->test_compile_digest};
    cross->proof = hash_bytes(span_of(parts, sizeof parts));
    cross->is_emulating = spec->method == CROSS_EMULATOR;
    if (!hash_equal(&cross->proof, &spec->proof))
        run_test_compile(sandbox, spec, dir, mounted->title);
    cross->is_proven = !sandbox->run.is_abandoned;
    cross_toolchain_rewrite(spec, dir, &sandbox->run.task);
}

void cross_mount_prepare(struct sandbox *sandbox, struct span bytes)
{
    struct cross_mounts *cross = &sandbox->cross;
    struct cross_spec spec;
    struct err err;
    cross->is_emulating = cross->is_refused = cross->is_proven = false;
    if (!bytes.size || sandbox->run.is_abandoned)
        return;
    sandbox->run.params.tries_cpp_key = false;
    if (cross_spec_read(&spec, bytes, &err)) {
        cross->is_refused = true;
        run_fall_back(sandbox, "%s", err.text);
        return;
    }
    substitute(sandbox, &spec);
    cross_spec_free(&spec);
}

void cross_mount_trace(const struct sandbox *sandbox, struct buf *trace)
{
    const struct sandbox_run *run = &sandbox->run;
    if (!sandbox->cross.is_proven || run->params.mode == CACHE_OFF || run->saw_two_states)
        return;
    struct wire_out accesses = wire_begin(trace);
    access_log_write(&run->accesses, &accesses);
    if (trace->size > LIMIT_CHUNK)
        buf_free(trace);
}

bool cross_mount_hides(const struct sandbox *sandbox, const struct input_entry *entry,
                       const char *rest)
{
    char path[64]; /* only its start matters */
    if (entry->parent && entry->parent->is_fixed)
        return !entry->is_fixed && text_starts_with(entry->parent->path, MOUNT_PREFIX);
    if (!sandbox->cross.is_emulating)
        return false;
    text_format(path, sizeof path, "%s%s", entry->path, rest);
    return word_is_in(path, QEMU_QUERIES);
}

bool cross_mount_owns(const struct sandbox *sandbox, const char *path)
{
    return sandbox->cross.is_proven &&
           (text_starts_with(path, MOUNT_PREFIX) ||
            (sandbox->cross.is_emulating && word_is_in(path, QEMU_QUERIES)));
}
