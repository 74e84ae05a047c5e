/* Why the cache missed: a task is compared with the note on the last compile of its source. */
#include <string.h>

#include "base/path.h"
#include "node/buildlog/input_diff.h"
#include "node/buildlog/state.h"
#include "node/preload/program_names.h"

#define MOST_WORDS 4

/* What a note is found by, the best match first. */
enum input_history_key {
    KEY_OUTPUT,
    KEY_SOURCE,
    KEY_CONTENT, /* the same source in any directory */
    KEY_COUNT,
};

static uint64_t mix(uint64_t sum, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        sum = (sum ^ bytes.data[i]) * 1099511628211U;
    return sum;
}

static void make_keys(const struct request *request, uint64_t keys[KEY_COUNT])
{
    const struct plan *plan = &request->plan;
    const struct hash *sources = &request->cache.params.sources;
    const char *name = plan_name(plan);
    uint64_t seed = 14695981039346656037U;
    keys[KEY_SOURCE] = mix(seed, span_of_text(name));
    keys[KEY_OUTPUT] =
        mix(keys[KEY_SOURCE], span_of_text(plan->outputs.count ? plan->outputs.items[0] : "-"));
    keys[KEY_CONTENT] =
        mix(mix(seed, span_of(sources, sizeof *sources)), span_of_text(path_name(name)));
}

void buildlog_inputs(const struct request *request, const struct observations *observed,
                     const struct hash *inputs_digest)
{
    struct input_history *history = request->origin->buildlog->history;
    const struct cache_lookup *cache = &request->cache;
    uint64_t keys[KEY_COUNT], state;
    if (request->entry)
        request->entry->is_stored = true;
    if (cache->params.mode == CACHE_OFF)
        return;
    make_keys(request, keys);
    memcpy(&state, inputs_digest, sizeof state);
    if (input_history_is_current(history, keys[KEY_OUTPUT], state))
        return;
    struct buf note = {0}, files = {0};
    struct wire_out out = wire_begin(&note);
    input_diff_list(observed, request->origin->file_cache, &files);
    wire_put_bytes(&out, "sources", span_of(&cache->params.sources, sizeof(struct hash)));
    wire_put_bytes(&out, "key", span_of(&cache->exact.key, sizeof(struct hash)));
    wire_put_text(&out, "root", cache->params.root);
    wire_put_text(&out, "cwd", request->task.cwd);
    wire_put_strings(&out, "argv", &request->task.argv);
    /* A general command has every variable, secrets too. */
    if (!request->task.is_generic)
        wire_put_strings(&out, "env", &request->task.env);
    wire_put_bytes(&out, "files", buf_span(&files));
    input_history_put(history, keys, KEY_COUNT, state, buf_span(&note));
    buf_free(&files);
    buf_free(&note);
}

void buildlog_lent_inputs(const struct request *request, const struct observations *observed,
                          const wire_value *result)
{
    struct hash inputs_digest;
    if (!wire_exact(wire_at(wire_get(result, "labels"), 0), "unlock", &inputs_digest,
                    sizeof inputs_digest))
        randombytes_buf(&inputs_digest, sizeof inputs_digest);
    buildlog_inputs(request, observed, &inputs_digest);
}

static void name_missing_words(const struct strings *words, const struct strings *from,
                               const char *verb, struct buf *detail)
{
    size_t count = 0;
    for (size_t i = 0; i < words->count && count <= MOST_WORDS; i++) {
        if (strings_contain(from, words->items[i]))
            continue;
        if (!count++)
            buf_printf(detail, "%s%s", detail->size ? ", " : "", verb);
        buf_printf(detail, " %.200s", count > MOST_WORDS ? "..." : words->items[i]);
    }
}

static bool compare_words(const wire_value *note, const struct strings *now, struct buf *detail)
{
    struct strings before = {0};
    size_t same = 0;
    wire_strings(note, "argv", &before, LIMIT_ARGUMENTS);
    while (same < before.count && same < now->count &&
           !strcmp(before.items[same], now->items[same]))
        same++;
    /* Comparing each word with each is for commands of a usual length. */
    if (before.count * now->count < MIB) {
        name_missing_words(now, &before, "added", detail);
        name_missing_words(&before, now, "removed", detail);
    }
    if (!detail->size && same < MAX_OF(before.count, now->count))
        buf_printf(detail, "its options differ from %.200s on",
                   same < now->count ? now->items[same] : before.items[same]);
    strings_free(&before);
    return detail->size;
}

static bool name_missing_variable(const struct strings *variables, const struct strings *from,
                                  struct buf *detail)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *variable = variables->items[i];
        size_t length = strcspn(variable, "=");
        if (!strings_contain(from, variable) &&
            !name_is_among(variable, length, "PATH HOME PWD TERM COLUMNS")) {
            buf_append(detail, variable, length);
            return true;
        }
    }
    return false;
}

static bool compare_variables(const wire_value *note, const struct strings *now, struct buf *detail)
{
    struct strings before = {0};
    bool differs = wire_get(note, "env") && wire_strings(note, "env", &before, LIMIT_ARGUMENTS) &&
                   (name_missing_variable(now, &before, detail) ||
                    name_missing_variable(&before, now, detail));
    strings_free(&before);
    return differs;
}

static bool holds_hash(const wire_value *note, const char *key, const struct hash *hash)
{
    return span_equal(wire_bytes(note, key), span_of(hash, sizeof *hash));
}

static enum miss_reason compare(struct request *request, const wire_value *note, struct buf *detail)
{
    const struct cache_lookup *cache = &request->cache;
    char root[LIMIT_PATH], cwd[LIMIT_PATH];
    if (!wire_text(note, "root", root, sizeof root) || !wire_text(note, "cwd", cwd, sizeof cwd))
        return MISS_FIRST;
    if (!holds_hash(note, "sources", &cache->params.sources))
        return MISS_SOURCE;
    bool has_moved = strcmp(cwd, request->task.cwd) != 0;
    bool is_same_command = holds_hash(note, "key", &cache->exact.key);
    if (!is_same_command && !has_moved) {
        if (compare_words(note, &request->task.argv, detail))
            return MISS_COMMAND;
        if (compare_variables(note, &request->task.env, detail) || request->task.is_generic)
            return MISS_VARIABLE;
        buf_printf(detail, "another compiler, or another project directory");
        return MISS_COMMAND;
    }
    enum miss_reason miss =
        is_same_command ? input_diff_compare(wire_bytes(note, "files"), root, &request->plan,
                                             origin_file_cache(request->origin), detail)
                        : MISS_NONE;
    if (miss || !has_moved)
        return miss ? miss : MISS_GONE;
    if (!is_same_command && cache->exact.is_portable && !cache->exact.maps_root &&
        compare_words(note, &request->task.argv, detail))
        return MISS_COMMAND;
    buf_printf(detail, "%s", cwd);
    return MISS_DIR;
}

static enum miss_reason diagnose(struct request *request, struct buf *detail)
{
    struct buf bytes = {0};
    struct wire_doc note;
    uint64_t keys[KEY_COUNT];
    bool is_found = false;
    enum miss_reason miss = request->cache.exact.is_portable || request->task.is_generic ||
                                    request->cache.params.tries_cpp_key
                                ? MISS_FIRST
                                : MISS_FIRST_HERE;
    make_keys(request, keys);
    for (size_t i = 0; !is_found && i < (request->task.is_generic ? 1 : KEY_COUNT); i++) {
        bytes.size = 0;
        is_found = input_history_get(request->origin->buildlog->history, keys[i], &bytes) &&
                   !wire_parse(&note, buf_span(&bytes), NULL);
    }
    if (is_found) {
        miss = compare(request, &note.root, detail);
        wire_doc_free(&note);
    }
    buf_free(&bytes);
    return miss;
}

static const char *why_never(const struct request *request)
{
    if (request->task.is_generic)
        return "it is no compile, and was not run with --cache";
    if (request->plan.product == PRODUCT_LINK)
        return "it links";
    if (request->plan.product != PRODUCT_OBJECT)
        return "it makes a precompiled header, a module or a list of modules";
    return request->plan.runs_other_code ? "it uses a plugin, a specs file or -B"
                                         : "its source cannot be read";
}

void buildlog_missed(struct request *request)
{
    struct buildlog_task *entry = request->entry;
    struct buf detail = {0};
    if (!entry)
        return;
    entry->could_run_remotely = true;
    if (entry->miss)
        return;
    if (request->cache.params.mode == CACHE_OFF) {
        entry->miss = MISS_NEVER;
        buf_printf(&detail, "%s", why_never(request));
    } else {
        entry->miss = diagnose(request, &detail);
    }
    buildlog_set_text(&entry->detail, buf_text(&detail));
    buf_free(&detail);
}

void buildlog_passed_over(struct request *request, const char *why)
{
    if (!request->entry)
        return;
    request->entry->miss = MISS_PASSED_OVER;
    buildlog_set_text(&request->entry->detail, why);
}
