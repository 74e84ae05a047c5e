#include "node/buildlog/miss_reason.h"

#include <string.h>

#include "base/path.h"
#include "base/word_list.h"

#define MOST_WORDS 4

/* What a note is found by, the best match first. */
enum input_history_key {
    KEY_OUTPUT,
    KEY_SOURCE,
    KEY_CONTENT, /* the same source in any directory */
    KEY_COUNT,
};

/* `files` is what input_diff_list made. */
RECORD(input_note, (struct hash, sources), (struct hash, key), (__typeof__(char[LIMIT_PATH]), root),
       (__typeof__(char[LIMIT_PATH]), cwd), (struct strings, argv, .max = LIMIT_ARGUMENTS),
       (struct strings, env, .max = LIMIT_ARGUMENTS, .is_optional = true), (struct span, files));

static uint64_t mix(uint64_t sum, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        sum = (sum ^ bytes.data[i]) * 1099511628211U;
    return sum;
}

static void make_keys(const struct cache_query *query, uint64_t keys[KEY_COUNT])
{
    const struct plan *plan = query->plan;
    const struct hash *sources = &query->params->sources;
    const char *name = plan_name(plan);
    uint64_t seed = 14695981039346656037U;
    /* Hundreds of probes share one name. */
    if (query->params->is_probe)
        seed = mix(seed, span_of(&query->key->key, sizeof query->key->key));
    keys[KEY_SOURCE] = mix(seed, span_of_text(name));
    keys[KEY_OUTPUT] =
        mix(keys[KEY_SOURCE], span_of_text(plan->outputs.count ? plan->outputs.items[0] : "-"));
    keys[KEY_CONTENT] =
        mix(mix(seed, span_of(sources, sizeof *sources)), span_of_text(path_name(name)));
}

void miss_reason_remember(struct input_history *history, const struct cache_query *query,
                          const struct observations *observed, const struct hash *inputs_digest)
{
    uint64_t keys[KEY_COUNT], state;
    make_keys(query, keys);
    memcpy(&state, inputs_digest, sizeof state);
    if (input_history_is_current(history, keys[KEY_OUTPUT], state))
        return;
    struct buf bytes = {0}, files = {0};
    input_diff_list(observed, query->file_cache, &files);
    struct input_note note = {query->params->sources, query->key->key, .argv = query->task->argv,
                              .files = buf_span(&files)};
    text_copy(note.root, sizeof note.root, query->params->root);
    text_copy(note.cwd, sizeof note.cwd, query->task->cwd);
    /* A generic command has every variable, secrets too. */
    if (!query->task->is_generic)
        note.env = query->task->env;
    struct wire_out out = wire_begin(&bytes);
    WIRE_WRITE(&out, input_note, &note);
    input_history_put(history, keys, KEY_COUNT, state, buf_span(&bytes));
    buf_free(&files);
    buf_free(&bytes);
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

static bool compare_words(struct strings before, const struct strings *now, struct buf *detail)
{
    size_t same = 0;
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
    return detail->size;
}

static bool name_missing_variable(const struct strings *variables, const struct strings *from,
                                  struct buf *detail)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *variable = variables->items[i];
        size_t length = strcspn(variable, "=");
        if (!strings_contain(from, variable) &&
            !word_part_is_in(variable, length, "PATH HOME PWD TERM COLUMNS")) {
            buf_append(detail, variable, length);
            return true;
        }
    }
    return false;
}

static enum miss_reason compare(const struct cache_query *query, const struct input_note *note,
                                struct buf *detail)
{
    const struct task *task = query->task;
    if (!hash_equal(&note->sources, &query->params->sources))
        return MISS_SOURCE;
    bool has_moved = strcmp(note->cwd, task->cwd) != 0;
    if (hash_equal(&note->key, &query->key->key)) {
        enum miss_reason miss =
            input_diff_compare(note->files, note->root, query->plan, query->file_cache, detail);
        if (miss || !has_moved)
            return miss ? miss : MISS_GONE;
    } else if (!has_moved) {
        if (compare_words(note->argv, &task->argv, detail))
            return MISS_COMMAND;
        if (task->is_generic || name_missing_variable(&task->env, &note->env, detail) ||
            name_missing_variable(&note->env, &task->env, detail))
            return MISS_VARIABLE;
        buf_printf(detail, "another compiler, or another project directory");
        return MISS_COMMAND;
    } else if (query->key->is_portable && !query->key->maps_root &&
               compare_words(note->argv, &task->argv, detail)) {
        return MISS_COMMAND;
    }
    buf_printf(detail, "%s", note->cwd);
    return MISS_DIR;
}

static const char *why_never(const struct cache_query *query)
{
    if (query->task->is_generic)
        return "it is no compile, and was not run with --cache";
    bool links = query->plan->product == PRODUCT_LINK || query->plan->product == PRODUCT_PARTITION;
    if (!plan_caches_product(query->plan))
        return links ? "it links" : "it makes a precompiled header, a module or a list of modules";
    return query->plan->runs_other_code
               ? "it uses a plugin, -B, or a specs file that does more than add options"
               : "its source cannot be read";
}

enum miss_reason miss_reason_find(struct input_history *history, const struct cache_query *query,
                                  struct buf *detail)
{
    if (query->params->mode == CACHE_OFF) {
        buf_printf(detail, "%s", why_never(query));
        return MISS_NEVER;
    }
    bool is_generic = query->task->is_generic, is_found = false;
    bool is_tied = !query->key->is_portable && !is_generic && !query->params->tries_cpp_key;
    enum miss_reason miss = is_tied ? MISS_FIRST_HERE : MISS_FIRST;
    struct buf bytes = {0};
    struct wire_doc doc;
    uint64_t keys[KEY_COUNT];
    make_keys(query, keys);
    for (size_t i = 0; !is_found && i < (is_generic ? 1 : KEY_COUNT); i++) {
        bytes.size = 0;
        is_found = input_history_get(history, keys[i], &bytes) &&
                   !wire_parse(&doc, buf_span(&bytes), NULL);
    }
    if (is_found) {
        struct input_note note = {0};
        miss = WIRE_READ_INTO(input_note, &doc.root, &note) ? compare(query, &note, detail)
                                                            : MISS_FIRST;
        strings_free(&note.argv);
        strings_free(&note.env);
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    return miss;
}
