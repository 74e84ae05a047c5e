#include "toolchain/sandbox/cache_trace.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/cache/entry_crypt.h"
#include "toolchain/sandbox/materialize.h"

#define LARGEST_PREPROCESSED (64 * MIB)

unsigned labels_uses(enum use use, bool follow)
{
    switch (use) {
    case USE_EXISTENCE:
    case USE_STATUS:
        return follow ? PROBE_STATUS : PROBE_LINK;
    case USE_READ:
        return PROBE_READ | (follow ? 0 : PROBE_LINK);
    case USE_CREATE:
        return PROBE_WRITE | PROBE_SCRATCH;
    case USE_REMOVE:
    case USE_DISCARD:
        return PROBE_WRITE;
    default:
        return PROBE_READ | PROBE_WRITE;
    }
}

void labels_note(struct sandbox *sandbox, const struct entry *from, const char *path, unsigned uses)
{
    struct run *run = &sandbox->run;
    if (run->terms.mode == CACHE_OFF || graft_owns(sandbox, path))
        return;
    if (path[0] == '/' || !strcmp(from->path, run->task.cwd)) {
        trace_note(&run->trace, path, uses);
        return;
    }
    char *whole = path_join(from->path, path);
    run->trace.left_its_dir = true;
    trace_note(&run->trace, whole, uses);
    free(whole);
}

struct placed_file {
    const struct sandbox *sandbox;
    const struct entry *entry;
};

static int open_placed(void *context)
{
    const struct placed_file *file = context;
    return place_open(file->sandbox, file->entry, O_RDONLY | O_NONBLOCK);
}

static bool describe(struct sandbox *sandbox, const struct found *found, unsigned uses,
                     struct sight *out)
{
    struct entry *entry = found->entry;
    const struct fact *fact = &entry->fact;
    *out = (struct sight){.kind = found->kind == FACT_OPAQUE ? FACT_FILE : found->kind,
                          .real = entry->path,
                          .target = fact->target ? fact->target : "",
                          .is_executable = fact->mode & 0111,
                          .size = fact->size,
                          .inode = fact->inode,
                          .mtime_ns = fact->mtime_ns};
    if (resolve_is_touched(sandbox, entry))
        return true; /* an output, of which only the place counts */
    if (out->kind == FACT_DIR && uses & PROBE_LIST) {
        out->names = buf_span(&entry->names);
        return entry->listing_id && entry->listing_seen_id == entry->listing_id;
    }
    struct placed_file placed = {sandbox, entry};
    struct specimen file = {&fact->hash, entry->path, open_placed, &placed};
    return out->kind != FACT_FILE || !(uses & PROBE_READ) ||
           (fact->has_hash &&
            essence_of(&sandbox->essences, &file, sandbox->run.terms.root, &out->essence));
}

static bool look(void *looker, const char *path, unsigned uses, struct sight *out)
{
    struct sandbox *sandbox = looker;
    struct found found;
    struct entry *cwd = view_find(&sandbox->view, sandbox->run.task.cwd);
    if (!cwd || resolve(sandbox, cwd, path, uses != PROBE_LINK, USE_EXISTENCE, &found))
        return false;
    *out = (struct sight){.error = found.error};
    return found.error || describe(sandbox, &found, uses, out);
}

static bool read_stream(int fd, struct buf *out)
{
    return lseek(fd, 0, SEEK_SET) == 0 && !file_read_fd(fd, LARGEST_PREPROCESSED, out, NULL);
}

bool labels_sketch(struct sandbox *sandbox)
{
    struct run *run = &sandbox->run;
    struct buf out = {0}, errors = {0};
    run->has_loose_key =
        !run->trace.flaw[0] && (!run->trace.read_time_zone || run->terms.clock_is_fixed) &&
        read_stream(run->streams[1], &out) && read_stream(run->streams[2], &errors) &&
        recipe_loose(&run->task, &run->terms, buf_span(&out), buf_span(&errors), &run->loose);
    buf_free(&out);
    buf_free(&errors);
    return run->has_loose_key;
}

static int make_labels(struct sandbox *sandbox, const struct outcome *outcome,
                       struct label labels[2], struct err *err)
{
    struct run *run = &sandbox->run;
    struct subject subject = {&run->task, &run->terms, recipe_exact(&run->task, &run->terms), look,
                              sandbox};
    int status = label_make(&subject, &run->trace, NULL, outcome, &labels[0], err);
    subject.recipe = run->loose;
    if (!status && run->has_loose_key)
        label_make(&subject, &run->trace, &run->preprocessing, outcome, &labels[1], NULL);
    /* The compile is over, and stands whatever a look of the cache's has run into. */
    if (run->is_abandoned && run->ending == RUN_UNFIT) {
        status = err_set(err, "%s", run->why.text);
        run->is_abandoned = false;
        run->ending = RUN_FINISHED;
        run->why.text[0] = '\0';
    }
    return run->saw_two_states ? err_set(err, "a file changed while it ran") : status;
}

void labels_write(struct sandbox *sandbox, struct span outcome_bytes, struct wire_out *result)
{
    struct label labels[2] = {0};
    struct wire_doc doc;
    struct outcome outcome = {0};
    struct err err;
    /* A key names the origin's compiler, so a stand-in's result gets no label here. */
    if (sandbox->run.terms.mode == CACHE_OFF || sandbox->run.is_abandoned ||
        sandbox->grafts.is_proven || wire_parse(&doc, outcome_bytes, NULL))
        return;
    if (outcome_read(&outcome, &doc.root, &err) || make_labels(sandbox, &outcome, labels, &err)) {
        wire_put_text(result, "uncached", err.text);
    } else {
        wire_put_bool(result, "tainted", sandbox->is_tainted);
        struct wire_out array = wire_put_array(result, "labels");
        for (size_t i = 0; i < COUNT_OF(labels) && labels[i].manifest.size; i++)
            label_write(&labels[i], &array);
    }
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        label_free(&labels[i]);
    outcome_free(&outcome);
    wire_doc_free(&doc);
}
