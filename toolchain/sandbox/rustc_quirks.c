/* What rustc needs beyond a C compiler's calls. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "toolchain/action/result.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/sys.h"

/* A checkpoint is one frame. A larger .rmeta file comes with the result. */
#define LARGEST_EARLY (LIMIT_FRAME / 2)
#define MOST_MESSAGES_SEARCHED MIB

static bool is_rustc(const struct sandbox *sandbox)
{
    const struct task *task = &sandbox->run.task;
    return !task->is_generic && rustc_is_named(task->program);
}

bool rustc_quirks_hide(struct sandbox *sandbox, const struct trap *trap, const char *path)
{
    if (!is_rustc(sandbox))
        return false;
    /* Without the list of processors, the C library tries this and then asks the kernel. */
    if (!strcmp(path, "/proc/stat"))
        return sandbox->run.last_cpu_query != 0;
    if (text_starts_with(path, "/sys/devices/"))
        sandbox->run.last_cpu_query = (pid_t)trap->call.pid;
    return access_is_rustc_tuning_file(path);
}

int rustc_quirks_check_macros(struct sandbox *sandbox)
{
    const struct sandbox_run *run = &sandbox->run;
    const struct strings *read = &run->accesses.variables;
    const char *withheld = strings_value(&run->task.env, RUSTC_WITHHELD);
    if (!is_rustc(sandbox))
        return 0;
    if (!sandbox->path_cache.is_preloaded)
        return run_fall_back(sandbox, "what the macros of this rustc read cannot be seen");
    if (run->accesses.origin_only)
        return run_fall_back(sandbox, "%s", run->accesses.origin_only);
    if (withheld && run->accesses.reads_environment)
        return run_fall_back(sandbox, "a macro may read any variable, and %s is not sent to peers",
                             withheld);
    if (read->count && rustc_withholds(&run->task.env, read->items[read->count - 1]))
        return run_fall_back(sandbox,
                             "it uses $%s, which looks like a secret and is not in MESH_PASS",
                             read->items[read->count - 1]);
    return 0;
}

bool rustc_quirks_lists_dependencies(struct sandbox *sandbox, const struct input_entry *dir)
{
    struct strings dirs = {0};
    struct resolution found;
    bool is_among = false;
    if (is_rustc(sandbox) && sandbox->run.cwd)
        rustc_dependency_dirs(sandbox->run.task.argv.items, &dirs);
    for (size_t i = 0; !is_among && i < dirs.count; i++)
        is_among =
            !path_resolve(sandbox, sandbox->run.cwd, dirs.items[i], true, USE_EXISTENCE, &found) &&
            found.entry == dir;
    strings_free(&dirs);
    return is_among;
}

void rustc_quirks_note_rename(struct sandbox *sandbox, struct input_entry *to)
{
    if (is_rustc(sandbox) && text_ends_with(to->name, ".rmeta") &&
        rustc_emits_link(sandbox->run.task.argv.items))
        sandbox->run.metadata = to;
}

static void send_metadata(struct sandbox *sandbox, struct input_entry *entry, struct span notice)
{
    struct buf content = {0}, errors = {0}, message = {0}, observed = {0};
    struct stat status;
    int fd = materialize_open(sandbox, entry, O_RDONLY | O_NONBLOCK);
    if (fd >= 0 && !fstat(fd, &status) && (size_t)status.st_size <= 8 * LARGEST_EARLY &&
        !compress_fd(fd, (size_t)status.st_size, COMPRESS_FAST, &content, NULL) &&
        content.size <= LARGEST_EARLY) {
        struct change change = {CHANGE_REPLACE, entry->path, 0666, .content = buf_span(&content)};
        struct wire_out out = wire_begin(&message);
        compress_block(notice, COMPRESS_FAST, &errors);
        result_write(&(struct result){.errors = buf_span(&errors), .changes = {&change, 1, 1}},
                     &out);
        observations_pack(&sandbox->run.observed, &observed);
        SANDBOX_SEND(sandbox, supervisor_checkpoint, .observations = buf_span(&observed),
                     .stream = buf_span(&message));
    }
    file_close(fd);
    buf_free(&content);
    buf_free(&errors);
    buf_free(&message);
    buf_free(&observed);
}

/* rustc renames the file into place, announces it, and then removes its first directory. */
void rustc_quirks_send_metadata(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    struct input_entry *entry = run->metadata;
    struct buf text = {0};
    if (!entry || run->is_abandoned)
        return;
    run->metadata = NULL;
    off_t end = lseek(run->streams[2], 0, SEEK_END);
    size_t wanted = MIN_OF((size_t)MAX_OF(end, 0), MOST_MESSAGES_SEARCHED);
    ssize_t size =
        pread(run->streams[2], buf_reserve(&text, wanted + 1), wanted, end - (off_t)wanted);
    struct span notice = rustc_metadata_notice(span_of(text.data, (size_t)MAX_OF(size, 0)));
    if (notice.size)
        send_metadata(sandbox, entry, notice);
    buf_free(&text);
}
