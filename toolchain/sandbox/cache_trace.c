#include "toolchain/sandbox/cache_trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/cache/entry_crypt.h"
#include "toolchain/sandbox/materialize.h"

#define LARGEST_PREPROCESSED (64 * MIB)

unsigned cache_trace_uses(enum path_use use, bool follow)
{
    switch (use) {
    case USE_EXISTENCE:
    case USE_STATUS:
        return follow ? ACCESS_STAT : ACCESS_LSTAT;
    case USE_READ:
        return ACCESS_READ | (follow ? 0 : ACCESS_LSTAT);
    case USE_CREATE:
        return ACCESS_WRITE | ACCESS_TEMP;
    case USE_REMOVE:
    case USE_DISCARD:
        return ACCESS_WRITE;
    default:
        return ACCESS_READ | ACCESS_WRITE;
    }
}

void cache_trace_note(struct sandbox *sandbox, const struct input_entry *from, const char *path,
                      unsigned uses)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->params.mode == CACHE_OFF || cross_mount_owns(sandbox, path))
        return;
    if (path[0] == '/' || !strcmp(from->path, run->task.cwd)) {
        access_log_add(&run->accesses, path, uses);
        return;
    }
    char *whole = path_join(from->path, path);
    run->accesses.left_its_dir = true;
    access_log_add(&run->accesses, whole, uses);
    free(whole);
}

struct lookup_start {
    struct sandbox *sandbox;
    struct input_entry *from;
};

static bool is_missing(void *context, const char *dir)
{
    const struct lookup_start *start = context;
    struct resolution found;
    return !path_resolve(start->sandbox, start->from, dir, true, USE_EXISTENCE, &found) &&
           found.error == ENOENT && !found.rests_on_changes;
}

void cache_trace_note_lookup(struct sandbox *sandbox, struct input_entry *from, const char *path,
                             unsigned uses, int error)
{
    char dir[LIMIT_PATH];
    if (error == ENOENT && !(uses & ACCESS_WRITE) && !sandbox->run.task.is_generic &&
        access_log_find_missing_dir(&sandbox->run.accesses, path, is_missing,
                                    &(struct lookup_start){sandbox, from}, dir))
        cache_trace_note(sandbox, from, dir, ACCESS_STAT);
    else
        cache_trace_note(sandbox, from, path, uses);
}

struct placed_file {
    const struct sandbox *sandbox;
    const struct input_entry *entry;
};

static int open_placed(void *context)
{
    const struct placed_file *file = context;
    return materialize_open(file->sandbox, file->entry, O_RDONLY | O_NONBLOCK);
}

static bool describe(struct sandbox *sandbox, const struct resolution *found, unsigned uses,
                     struct file_info *out)
{
    struct input_entry *entry = found->entry;
    const struct fact *fact = &entry->fact;
    *out = (struct file_info){.kind = found->kind == FACT_OPAQUE ? FACT_FILE : found->kind,
                              .real = entry->path,
                              .target = fact->target ? fact->target : "",
                              .is_executable = fact->mode & 0111,
                              .size = fact->size,
                              .fd = -1,
                              .inode = fact->inode,
                              .mtime_ns = fact->mtime_ns};
    if (changes_is_dirty(sandbox, entry))
        return true; /* an output, of which only the place counts */
    if (out->kind == FACT_DIR && uses & ACCESS_LIST) {
        out->names = buf_span(&entry->names);
        return entry->listing_id && entry->listing_seen_id == entry->listing_id;
    }
    struct placed_file placed = {sandbox, entry};
    struct input_file file = {&fact->hash, entry->path, open_placed, &placed};
    if (out->kind != FACT_FILE || !(uses & ACCESS_READ))
        return true;
    if (fact->content.size)
        input_digests_learn(&sandbox->digests, &fact->hash, fact->content,
                            sandbox->run.params.root);
    if (!fact->has_hash ||
        !input_digest_of(&sandbox->digests, &file, sandbox->run.params.root, &out->digest))
        return false;
    out->fd = uses & FS_VIEW_OPEN ? open_placed(&placed) : -1;
    return true;
}

static bool look(void *context, const char *path, unsigned uses, struct file_info *out)
{
    struct sandbox *sandbox = context;
    struct resolution found;
    struct input_entry *cwd = input_tree_find(&sandbox->tree, sandbox->run.task.cwd);
    if (!cwd || path_resolve(sandbox, cwd, path, uses != ACCESS_LSTAT, USE_EXISTENCE, &found))
        return false;
    *out = (struct file_info){.error = found.error};
    return found.error || describe(sandbox, &found, uses, out);
}

static bool read_stream(int fd, struct buf *out)
{
    return lseek(fd, 0, SEEK_SET) == 0 && !file_read_fd(fd, LARGEST_PREPROCESSED, out, NULL);
}

bool cache_trace_cpp_key(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    struct buf out = {0}, errors = {0};
    run->has_cpp_key =
        !run->accesses.uncacheable[0] &&
        (!run->accesses.read_time_zone || run->params.clock_is_fixed) &&
        read_stream(run->streams[1], &out) && read_stream(run->streams[2], &errors) &&
        cache_key_cpp(&run->task, &run->params, buf_span(&out), buf_span(&errors), &run->cpp_key);
    buf_free(&out);
    buf_free(&errors);
    return run->has_cpp_key;
}

static int make_refs(struct sandbox *sandbox, const struct result *result, struct cache_ref refs[2],
                     struct err *err)
{
    struct sandbox_run *run = &sandbox->run;
    struct fs_view fs_view = {&run->task, &run->params, cache_key_direct(&run->task, &run->params),
                              look, sandbox};
    run->is_complete = true;
    int status = cache_ref_make(&fs_view, &run->accesses, NULL, result, &refs[0], err);
    fs_view.cache_key = run->cpp_key;
    if (!status && run->has_cpp_key)
        cache_ref_make(&fs_view, &run->accesses, &run->preprocessing, result, &refs[1], NULL);
    if (run->saw_two_states)
        return err_set(err, "a file changed while it ran");
    return run->accesses.uncacheable[0] ? err_set(err, "%s", run->accesses.uncacheable) : status;
}

void cache_trace_write(struct sandbox *sandbox, struct span result_bytes, struct wire_out *reply,
                       struct err *uncached)
{
    struct cache_ref refs[2] = {0};
    struct wire_doc doc;
    struct result result = {0};
    /* A key names the origin's compiler, so only the origin may cache a cross compiler's result. */
    if (sandbox->run.params.mode == CACHE_OFF || sandbox->run.is_abandoned ||
        sandbox->cross.is_proven || wire_parse(&doc, result_bytes, NULL))
        return;
    if (!result_read(&result, &doc.root, uncached) &&
        !make_refs(sandbox, &result, refs, uncached)) {
        struct wire_out array = wire_put_array(reply, WIRE_KEY(supervisor_result, cache_refs));
        for (size_t i = 0; i < COUNT_OF(refs) && refs[i].manifest.size; i++)
            cache_ref_write(&refs[i], &array);
    }
    for (size_t i = 0; i < COUNT_OF(refs); i++)
        cache_ref_free(&refs[i]);
    result_free(&result);
    wire_doc_free(&doc);
}
