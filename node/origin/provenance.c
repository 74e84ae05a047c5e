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

struct output {
    TAILQ_ENTRY(output) link;
    struct node_id signer;
    char lender[LIMIT_NAME]; /* empty if it came from a cache */
    struct address address;
    uint64_t supplied_at;
    bool is_suspect, has_mtime;
    uint64_t mtime_ns;
    char path[];
};

TAILQ_HEAD(outputs, output);

struct supplied {
    char *file;
    struct table by_path;
    struct outputs unsuspected, suspects; /* oldest first */
    size_t bytes;
    bool has_forgotten;
};

/* The table has its own copy of the path. */
static size_t size_for(const char *path)
{
    return sizeof(struct output) + 2 * strlen(path);
}

static void drop(struct supplied *supplied, struct output *output)
{
    TAILQ_REMOVE(output->is_suspect ? &supplied->suspects : &supplied->unsuspected, output, link);
    table_remove(&supplied->by_path, span_of_text(output->path));
    supplied->bytes -= size_for(output->path);
    free(output);
}

/* NULL if suspects take all the room. */
static struct output *add(struct supplied *supplied, const char *path)
{
    struct output *output = table_get(&supplied->by_path, span_of_text(path));
    if (output)
        drop(supplied, output);
    while (supplied->bytes + size_for(path) > LIMIT_SUPPLIED) {
        supplied->has_forgotten = true;
        if (TAILQ_EMPTY(&supplied->unsuspected))
            return NULL;
        drop(supplied, TAILQ_FIRST(&supplied->unsuspected));
    }
    output = mem_new(sizeof *output + strlen(path) + 1);
    memcpy(output->path, path, strlen(path) + 1);
    TAILQ_INSERT_TAIL(&supplied->unsuspected, output, link);
    table_put(&supplied->by_path, span_of_text(path), output);
    supplied->bytes += size_for(path);
    return output;
}

static void suspect(struct supplied *supplied, struct output *output)
{
    TAILQ_REMOVE(&supplied->unsuspected, output, link);
    TAILQ_INSERT_TAIL(&supplied->suspects, output, link);
    output->is_suspect = true;
}

static void load(struct supplied *supplied, const wire_value *files)
{
    char path[LIMIT_PATH];
    for (size_t i = 0; i < wire_count(files); i++) {
        const wire_value *file = wire_at(files, i);
        struct output *output =
            wire_text(file, "path", path, sizeof path) ? add(supplied, path) : NULL;
        if (!output)
            continue;
        output->has_mtime = wire_get(file, "mtime") != NULL;
        output->mtime_ns = wire_uint(file, "mtime");
        suspect(supplied, output);
    }
}

/* A guest's node stops when it is idle, perhaps before its user has heard. */
static void save(const struct supplied *supplied)
{
    struct buf bytes = {0};
    struct err err;
    struct wire_out root = wire_begin(&bytes), files = wire_put_array(&root, "files");
    const struct output *output;
    TAILQ_FOREACH (output, &supplied->suspects, link) {
        struct wire_out file = wire_put_map(&files, NULL);
        wire_put_text(&file, "path", output->path);
        if (output->has_mtime)
            wire_put_uint(&file, "mtime", output->mtime_ns);
    }
    if (file_replace(supplied->file, buf_span(&bytes), 0600, &err))
        log_info("the files to rebuild will be forgotten at a restart: %s", err.text);
    buf_free(&bytes);
}

struct supplied *supplied_open(const char *local_dir)
{
    struct supplied *supplied = mem_new(sizeof *supplied);
    struct buf bytes = {0};
    struct wire_doc doc;
    supplied->file = path_join(local_dir, SUSPECTS_FILE);
    TAILQ_INIT(&supplied->unsuspected);
    TAILQ_INIT(&supplied->suspects);
    if (!file_read(supplied->file, LIMIT_SUPPLIED, &bytes, NULL) &&
        !wire_parse(&doc, buf_span(&bytes), NULL)) {
        load(supplied, wire_get(&doc.root, "files"));
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    return supplied;
}

void supplied_close(struct supplied *supplied)
{
    table_free(&supplied->by_path, free);
    free(supplied->file);
    free(supplied);
}

void supplied_note(const struct request *request, const struct candidate *result)
{
    struct supplied *supplied = request->origin->supplied;
    for (size_t i = 0; i < request->plan.outputs.count; i++) {
        const char *path = request->plan.outputs.items[i];
        struct output *output =
            result ? add(supplied, path) : table_get(&supplied->by_path, span_of_text(path));
        /* A compile at home may fail and leave a suspect in place, which its time will show. */
        if (output && !result && !output->has_mtime)
            drop(supplied, output);
        if (!output || !result)
            continue;
        output->signer = node_id_of(result->signer);
        output->supplied_at = uv_now(request->origin->loop);
        if (result->lender) {
            text_copy(output->lender, sizeof output->lender, result->lender->vitals.name);
            output->address = result->lender->address;
        }
    }
}

/* Drops the suspects that are gone or have been written again. True if it learnt anything. */
static bool review(struct supplied *supplied, uint64_t now)
{
    bool has_learnt = false;
    for (struct output *output = TAILQ_FIRST(&supplied->suspects), *next; output; output = next) {
        struct stat status;
        next = TAILQ_NEXT(output, link);
        if (now - output->supplied_at < WRITING_MS)
            continue;
        bool is_there = !stat(output->path, &status) && S_ISREG(status.st_mode);
        uint64_t mtime_ns = is_there ? (uint64_t)clock_nanoseconds(status.st_mtim) : 0;
        if (!is_there || (output->has_mtime && output->mtime_ns != mtime_ns)) {
            drop(supplied, output);
            has_learnt = true;
        } else if (!output->has_mtime) {
            output->has_mtime = has_learnt = true;
            output->mtime_ns = mtime_ns;
        }
    }
    return has_learnt;
}

static bool is_from_pc(const struct output *output, const struct member *member)
{
    return member && output->lender[0] && !strcmp(output->lender, member->vitals.name) &&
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
    if (origin->supplied->has_forgotten)
        log_info("the makers of older files have been forgotten, so rebuild from clean");
    strings_free(&paths);
}

void supplied_suspect(struct origin *origin, const struct member *member)
{
    struct supplied *supplied = origin->supplied;
    struct exchange *exchange = origin->options.exchange;
    const struct output *earlier;
    TAILQ_FOREACH (earlier, &supplied->unsuspected, link)
        if (is_from_pc(earlier, member) &&
            !vault_shuns_node(exchange_vault(exchange), &earlier->signer))
            exchange_shun(exchange, &earlier->signer);
    for (struct output *output = TAILQ_FIRST(&supplied->unsuspected), *next; output;
         output = next) {
        next = TAILQ_NEXT(output, link);
        if (vault_shuns_node(exchange_vault(exchange), &output->signer))
            suspect(supplied, output);
    }
    save(supplied);
    log_suspects(origin);
}

size_t origin_list_suspects(struct origin *origin, struct strings *paths)
{
    struct supplied *supplied = origin->supplied;
    const struct output *output;
    size_t count = 0, bytes = 0;
    if (review(supplied, uv_now(origin->loop)))
        save(supplied);
    TAILQ_FOREACH (output, &supplied->suspects, link) {
        bytes += strlen(output->path);
        if (count++ < LIMIT_SUSPECTS_LISTED && bytes <= LIMIT_SUSPECTS_LISTED * (size_t)256)
            strings_add(paths, output->path);
    }
    return count;
}
