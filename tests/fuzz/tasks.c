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
#include <stdlib.h>

static void seed_task(struct buf *out)
{
    struct task task = {.program = "/usr/bin/cc", .cwd = "/p", .terminals[2] = {true, 80, 24}};
    fuzz_words(span_of_text("cc -c a.c"), ' ', &task.argv);
    strings_add(&task.env, "LANG=C");
    struct wire_out root = wire_begin(out);
    task_write(&task, &root);
    cache_params_write(&(struct cache_params){CACHE_SHARED, "/p", COMPILER_GCC, .processor = 9},
                       &root);
    strings_free(&task.argv);
    strings_free(&task.env);
}

static bool run_task(const wire_value *map, struct buf *again)
{
    struct task task;
    struct cache_params params;
    if (task_read(&task, map, NULL))
        return false;
    cache_params_read(&params, map);
    assert(task.argv.count && path_is_clean(task.cwd));
    assert(params.mode == CACHE_OFF || path_is_clean(params.root));
    struct wire_out root = wire_begin(again);
    task_write(&task, &root);
    cache_params_write(&params, &root);
    cache_params_free(&params);
    task_free(&task);
    return true;
}

static void seed_result(struct buf *out)
{
    struct change change = {CHANGE_REPLACE, "/p/a.o", 0644, span_of_text("block")};
    struct wire_out root = wire_begin(out);
    result_write(&(struct result){.exit_status = 1, .changes = {&change, 1, 1}}, &root);
}

static bool run_result(const wire_value *map, struct buf *again)
{
    struct result result;
    if (result_read(&result, map, NULL))
        return false;
    for (size_t i = 0; i < result.changes.count; i++) {
        const struct change *change = &result.changes.items[i];
        assert(change->path[0] == '/' && !strstr(change->path, "/../") && change->mode <= 0777);
    }
    struct wire_out root = wire_begin(again);
    result_write(&result, &root);
    result_free(&result);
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
        {FACT_SYMLINK, 4, "/p/b", .target = "a.c"},
        {FACT_ABSENT, 5, .path = "/p/c"},
        {FACT_UNKNOWN, 0, .path = "/p/b"},
    };
    struct fact_batch batch = {0};
    struct buf sealed = {0};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        fact_batch_add(&batch, &facts[i]);
    fact_batch_pack(&batch, &sealed);
    unseal(&sealed, out);
}

static void on_fact(void *batch, const struct fact *fact)
{
    assert(path_is_clean(fact->path) && fact->kind < FACT_KIND_COUNT);
    fact_names_contain(fact->names, "b");
    fact_batch_add(batch, fact);
}

static void free_entry(void *value)
{
    struct input_entry *entry = value;
    free((char *)entry->fact.target);
    buf_free(&entry->names);
    free(entry);
}

static bool run_facts(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct fact_batch batch = {0};
    struct input_tree tree;
    compress_block(input, COMPRESS_FAST, &sealed);
    int status = fact_batch_read(buf_span(&sealed), on_fact, &batch, NULL);
    *again = batch.bytes;
    input_tree_start(&tree);
    input_tree_learn(&tree, buf_span(&sealed), NULL);
    input_tree_infers_absence(input_tree_find(&tree, "/p/d"));
    hashmap_free(&tree.entries, free_entry);
    free_entry(tree.root);
    buf_free(&sealed);
    return !status;
}

static void seed_observations(struct buf *out)
{
    struct observations observed = {0};
    struct buf sealed = {0};
    VEC_PUSH(observed.ids, 300);
    VEC_PUSH(observed.ids, 2);
    strings_add(&observed.absent, "/p/c");
    observations_pack(&observed, &sealed);
    unseal(&sealed, out);
    observations_free(&observed);
}

static bool run_observations(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct observations observed;
    compress_block(input, COMPRESS_FAST, &sealed);
    int status = observations_read(&observed, buf_span(&sealed), NULL);
    for (size_t i = 0; i < observed.absent.count; i++)
        assert(path_is_clean(observed.absent.items[i]));
    observations_free(&observed);
    buf_free(&sealed);
    return !status;
}

static void seed_cross_spec(struct buf *out)
{
    struct cross_spec spec = {.target = "x86_64-linux-gnu", .major = 12, .test_dir = "/p"};
    strings_add(&spec.includes, "/usr/include");
    strings_add(&spec.test_env, "PATH=/bin");
    cross_spec_write(&spec, out);
    cross_spec_free(&spec);
}

static bool run_cross_spec(struct span input, struct buf *again)
{
    struct cross_spec spec;
    if (cross_spec_read(&spec, input, NULL))
        return false;
    assert(!strchr(spec.target, '/'));
    cross_spec_write(&spec, again);
    cross_spec_free(&spec);
    return true;
}

const struct parser fuzz_tasks[] = {
    {"task", .run_map = run_task, .seed = seed_task},
    {"result", .run_map = run_result, .seed = seed_result},
    {"facts", run_facts, .seed = seed_facts},
    {"observations", run_observations, .seed = seed_observations},
    {"cross_spec", run_cross_spec, .seed = seed_cross_spec},
    {0},
};
