#include "node/origin/provenance.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/path.h"

#define SUSPECTS_FILE "suspect-v1"
/* A wrapper writes its files just after it is answered. */
#define WRITING_MS 2000

struct provenance_entry {
    TAILQ_ENTRY(provenance_entry) link;
    struct node_id signer;
    char lender[LIMIT_NAME]; /* empty if it came from a cache */
    struct address address;
    uint64_t supplied_at;
    bool is_suspect, has_mtime;
    uint64_t mtime_ns;
    char path[];
};

TAILQ_HEAD(provenance_list, provenance_entry);

/* The file of suspects, and one of its `files`. */
RECORD(suspect_list, (const wire_value *, files));
RECORD(suspect_file, (struct span, path), (uint64_t, mtime, .is_optional = true));

struct provenance {
    char *file;
    struct hashmap by_path;
    struct provenance_list unsuspected, suspects; /* oldest first */
    size_t bytes;
    bool has_forgotten;
};

/* The table has its own copy of the path. */
static size_t size_for(const char *path)
{
    return sizeof(struct provenance_entry) + 2 * strlen(path);
}

static void drop(struct provenance *provenance, struct provenance_entry *output)
{
    TAILQ_REMOVE(output->is_suspect ? &provenance->suspects : &provenance->unsuspected, output,
                 link);
    hashmap_remove(&provenance->by_path, span_of_text(output->path));
    provenance->bytes -= size_for(output->path);
    free(output);
}

/* NULL if suspects take all the space. */
static struct provenance_entry *add(struct provenance *provenance, const char *path)
{
    struct provenance_entry *output = hashmap_get(&provenance->by_path, span_of_text(path));
    if (output)
        drop(provenance, output);
    while (provenance->bytes + size_for(path) > LIMIT_PROVENANCE) {
        provenance->has_forgotten = true;
        if (TAILQ_EMPTY(&provenance->unsuspected))
            return NULL;
        drop(provenance, TAILQ_FIRST(&provenance->unsuspected));
    }
    output = mem_new(sizeof *output + strlen(path) + 1);
    memcpy(output->path, path, strlen(path) + 1);
    TAILQ_INSERT_TAIL(&provenance->unsuspected, output, link);
    hashmap_put(&provenance->by_path, span_of_text(path), output);
    provenance->bytes += size_for(path);
    return output;
}

static void suspect(struct provenance *provenance, struct provenance_entry *output)
{
    TAILQ_REMOVE(&provenance->unsuspected, output, link);
    TAILQ_INSERT_TAIL(&provenance->suspects, output, link);
    output->is_suspect = true;
}

static void load(struct provenance *provenance, const wire_value *files)
{
    char path[LIMIT_PATH];
    for (size_t i = 0; i < wire_count(files); i++) {
        struct suspect_file file = WIRE_READ(suspect_file, wire_at(files, i));
        struct provenance_entry *output =
            span_to_text(file.path, path, sizeof path) ? add(provenance, path) : NULL;
        if (!output)
            continue;
        output->has_mtime = file.mtime != 0;
        output->mtime_ns = file.mtime;
        suspect(provenance, output);
    }
}

/* A guest's node stops when it is idle, perhaps before its user has heard. */
static void save(const struct provenance *provenance)
{
    struct buf bytes = {0};
    struct err err;
    struct wire_out root = wire_begin(&bytes),
                    files = wire_put_array(&root, WIRE_KEY(suspect_list, files));
    const struct provenance_entry *output;
    TAILQ_FOREACH (output, &provenance->suspects, link) {
        struct wire_out file = wire_put_map(&files, NULL);
        WIRE_PUT(&file, suspect_file, .path = span_of_text(output->path),
                 .mtime = output->mtime_ns);
    }
    if (file_replace(provenance->file, buf_span(&bytes), 0600, &err))
        log_info("the files to rebuild will be forgotten at a restart: %s", err.text);
    buf_free(&bytes);
}

struct provenance *provenance_open(const char *local_dir)
{
    struct provenance *provenance = mem_new(sizeof *provenance);
    struct buf bytes = {0};
    struct wire_doc doc;
    provenance->file = path_join(local_dir, SUSPECTS_FILE);
    TAILQ_INIT(&provenance->unsuspected);
    TAILQ_INIT(&provenance->suspects);
    if (!file_read(provenance->file, LIMIT_PROVENANCE, &bytes, NULL) &&
        !wire_parse(&doc, buf_span(&bytes), NULL)) {
        load(provenance, WIRE_READ(suspect_list, &doc.root).files);
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    return provenance;
}

void provenance_close(struct provenance *provenance)
{
    hashmap_free(&provenance->by_path, free);
    free(provenance->file);
    free(provenance);
}

void provenance_note(const struct request *request, const struct candidate_result *result)
{
    struct provenance *provenance = request->origin->provenance;
    for (size_t i = 0; i < request->plan.outputs.count; i++) {
        const char *path = request->plan.outputs.items[i];
        struct provenance_entry *output =
            result ? add(provenance, path) : hashmap_get(&provenance->by_path, span_of_text(path));
        /* A local compile may fail and leave a suspect in place, which its time will show. */
        if (output && !result && !output->has_mtime)
            drop(provenance, output);
        if (!output || !result)
            continue;
        output->signer = node_id_of(result->signer);
        output->supplied_at = uv_now(request->origin->loop);
        if (result->lender) {
            text_copy(output->lender, sizeof output->lender, result->lender->status.name);
            output->address = result->lender->address;
        }
    }
}

/* Drops the suspects that are gone or have been written again. True if it learnt anything. */
static bool review(struct provenance *provenance, uint64_t now)
{
    bool has_learnt = false;
    for (struct provenance_entry *output = TAILQ_FIRST(&provenance->suspects), *next; output;
         output = next) {
        struct stat status;
        next = TAILQ_NEXT(output, link);
        if (now - output->supplied_at < WRITING_MS)
            continue;
        bool is_there = !stat(output->path, &status) && S_ISREG(status.st_mode);
        uint64_t mtime_ns = is_there ? (uint64_t)clock_nanoseconds(status.st_mtim) : 0;
        if (!is_there || (output->has_mtime && output->mtime_ns != mtime_ns)) {
            drop(provenance, output);
            has_learnt = true;
        } else if (!output->has_mtime) {
            output->has_mtime = has_learnt = true;
            output->mtime_ns = mtime_ns;
        }
    }
    return has_learnt;
}

static bool is_from_pc(const struct provenance_entry *output, const struct member *member)
{
    return member && output->lender[0] && !strcmp(output->lender, member->status.name) &&
           !memcmp(output->address.ip, member->address.ip, sizeof member->address.ip);
}

static void log_suspects(struct origin *origin)
{
    struct strings paths = {0};
    size_t count = origin_list_suspects(origin, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        text_make_printable(paths.items[i]);
        log_info("delete and rebuild %s", paths.items[i]);
    }
    if (count > paths.count)
        log_info("and %zu more files, which `mesh status` lists when those are gone",
                 count - paths.count);
    if (origin->provenance->has_forgotten)
        log_info("the makers of older files have been forgotten, so rebuild from clean");
    strings_free(&paths);
}

void provenance_mark_suspects(struct origin *origin, const struct member *member)
{
    struct provenance *provenance = origin->provenance;
    struct remote_cache *remote_cache = origin->options.remote_cache;
    const struct provenance_entry *earlier;
    TAILQ_FOREACH (earlier, &provenance->unsuspected, link)
        if (is_from_pc(earlier, member) &&
            !storage_blocks_node(remote_cache_storage(remote_cache), &earlier->signer))
            remote_cache_block(remote_cache, &earlier->signer);
    for (struct provenance_entry *output = TAILQ_FIRST(&provenance->unsuspected), *next; output;
         output = next) {
        next = TAILQ_NEXT(output, link);
        if (storage_blocks_node(remote_cache_storage(remote_cache), &output->signer))
            suspect(provenance, output);
    }
    save(provenance);
    log_suspects(origin);
}

size_t origin_list_suspects(struct origin *origin, struct strings *paths)
{
    struct provenance *provenance = origin->provenance;
    const struct provenance_entry *output;
    size_t count = 0, bytes = 0;
    if (review(provenance, uv_now(origin->loop)))
        save(provenance);
    TAILQ_FOREACH (output, &provenance->suspects, link) {
        bytes += strlen(output->path);
        if (count++ < LIMIT_SUSPECTS_LISTED && bytes <= LIMIT_SUSPECTS_LISTED * (size_t)256)
            strings_add(paths, output->path);
    }
    return count;
}
