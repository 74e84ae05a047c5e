/* What origins and lenders tell each other about a task. Compressed input is fuzzed before that. */
#include "base/compress.h"
#include "base/path.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/action/result.h"
#include "toolchain/action/task.h"
#include "toolchain/cache/cache_params.h"
#include "toolchain/cross/cross_spec.h"
#include "toolchain/inputs/observations.h"
#include "toolchain/sandbox/input_tree.h"

static void seed_task(struct buf *out)
{
    struct task task = {.program = "/usr/bin/cc", .cwd = "/p", .terminals[2] = {true, 80, 24}};
    fuzz_words(span_of_text("cc -c a.c"), ' ', &task.argv);
    strings_add(&task.env, "LANG=C");
    struct wire_out root = wire_begin(out);
    task_write(&task, &root);
    terms_write(&(struct terms){CACHE_SHARED, "/p", COMPILER_GCC, .processor = 9}, &root);
    strings_free(&task.argv);
    strings_free(&task.env);
}

static bool run_task(const wire_value *map, struct buf *again)
{
    struct task task;
    struct terms terms;
    if (task_read(&task, map, NULL))
        return false;
    terms_read(&terms, map);
    assert(task.argv.count && path_is_clean(task.cwd));
    assert(terms.mode == CACHE_OFF || path_is_clean(terms.root));
    struct wire_out root = wire_begin(again);
    task_write(&task, &root);
    terms_write(&terms, &root);
    terms_free(&terms);
    task_free(&task);
    return true;
}

static void seed_outcome(struct buf *out)
{
    struct change change = {CHANGE_REPLACE, "/p/a.o", 0644, span_of_text("block")};
    struct wire_out root = wire_begin(out);
    outcome_write(&(struct outcome){.exit_status = 1, .changes = {&change, 1, 1}}, &root);
}

static bool run_outcome(const wire_value *map, struct buf *again)
{
    struct outcome outcome;
    if (outcome_read(&outcome, map, NULL))
        return false;
    for (size_t i = 0; i < outcome.changes.count; i++) {
        const struct change *change = &outcome.changes.items[i];
        assert(change->path[0] == '/' && !strstr(change->path, "/../") && change->mode <= 0777);
    }
    struct wire_out root = wire_begin(again);
    outcome_write(&outcome, &root);
    outcome_free(&outcome);
    return true;
}

static void unseal(struct buf *sealed, struct buf *out)
{
    decompress_block(buf_span(sealed), LIMIT_FRAME, out, NULL);
    buf_free(sealed);
}

static void seed_facts(struct buf *out)
{
    const struct fact facts[] = {
        {FACT_DIR, 1, .path = "/p"},
        {FACT_LISTING, 2, "/p", .names = span_of("\10a.c\0\12b", 8)},
        {FACT_FILE, 3, "/p/a.c", .mode = 0644, .size = 5, .inode = 8, .has_hash = true},
        {FACT_LINK, 4, "/p/b", .target = "a.c"},
        {FACT_ABSENT, 5, .path = "/p/c"},
        {FACT_UNKNOWN, 0, .path = "/p/b"},
    };
    struct fact_batch batch = {0};
    struct buf sealed = {0};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        fact_batch_add(&batch, &facts[i]);
    fact_batch_seal(&batch, &sealed);
    unseal(&sealed, out);
}

static void on_fact(void *batch, const struct fact *fact)
{
    assert(path_is_clean(fact->path) && fact->kind < FACT_KIND_COUNT);
    fact_names_contain(fact->names, "b");
    fact_batch_add(batch, fact);
}

static bool run_facts(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct fact_batch batch = {0};
    struct view view;
    compress_block(input, COMPRESS_FAST, &sealed);
    int status = fact_batch_read(buf_span(&sealed), on_fact, &batch, NULL);
    *again = batch.bytes;
    view_start(&view);
    view_learn(&view, buf_span(&sealed), NULL);
    view_infers_absence(view_find(&view, "/p/d"));
    view_free(&view);
    buf_free(&sealed);
    return !status;
}

static void seed_seen(struct buf *out)
{
    struct seen seen = {0};
    struct buf sealed = {0};
    VEC_PUSH(seen.ids, 300);
    VEC_PUSH(seen.ids, 2);
    strings_add(&seen.absent, "/p/c");
    seen_seal(&seen, &sealed);
    unseal(&sealed, out);
    seen_free(&seen);
}

static bool run_seen(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct seen seen;
    compress_block(input, COMPRESS_FAST, &sealed);
    int status = seen_read(&seen, buf_span(&sealed), NULL);
    for (size_t i = 0; i < seen.absent.count; i++)
        assert(path_is_clean(seen.absent.items[i]));
    seen_free(&seen);
    buf_free(&sealed);
    return !status;
}

static void seed_mapping(struct buf *out)
{
    struct mapping mapping = {.target = "x86_64-linux-gnu", .major = 12, .probe_dir = "/p"};
    strings_add(&mapping.includes, "/usr/include");
    strings_add(&mapping.probe_env, "PATH=/bin");
    mapping_write(&mapping, out);
    mapping_free(&mapping);
}

static bool run_mapping(struct span input, struct buf *again)
{
    struct mapping mapping;
    if (mapping_read(&mapping, input, NULL))
        return false;
    assert(!strchr(mapping.target, '/'));
    mapping_write(&mapping, again);
    mapping_free(&mapping);
    return true;
}

const struct parser fuzz_tasks[] = {
    {"task", .run_map = run_task, .seed = seed_task},
    {"outcome", .run_map = run_outcome, .seed = seed_outcome},
    {"facts", run_facts, .seed = seed_facts},
    {"seen", run_seen, .seed = seed_seen},
    {"mapping", run_mapping, .seed = seed_mapping},
    {0},
};
