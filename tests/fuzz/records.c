/* The record of the last build, and the notes of the build log and the cache, with checks put
 * right.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/frame.h"
#include "node/buildlog/chrome_trace.h"
#include "node/buildlog/input_diff.h"
#include "node/buildlog/input_history.h"
#include "node/buildlog/messages.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/cache/local_storage_state.h"

static void seed_storage(struct buf *out)
{
    struct wire_out root = wire_begin(out);
    wire_put_uint(&root, "here", 3);
    struct wire_out list = wire_put_array(&root, "manifests"), item = wire_put_map(&list, NULL);
    wire_put_text(&item, "bytes", "manifest");
    wire_put_bytes(&item, "hash", span_of(&(struct hash){{1}}, sizeof(struct hash)));
    wire_put_bool(&item, "shared", true);
}

static bool is_filled(void *context, struct span manifest)
{
    return manifest.size;
}

/* The input serves as a key's manifests, as the counts and as the blocklist. */
static bool run_storage(struct span input, struct buf *again)
{
    struct cache_entry entry = {.manifest = span_of_text("other"),
                                .sealed = span_of_text("sealed")};
    char key[HASH_TEXT_SIZE];
    hash_to_text(&entry.key, key);
    const char *const names[] = {key, "counts", "shunned"};
    struct local_storage *storage = storage_open(fuzz_dir(), MIB);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        storage_note_write(storage, names[i], input);
    storage_close(storage);
    storage = storage_open(fuzz_dir(), MIB);
    bool is_accepted = storage_each_shared_manifest(storage, &entry.key, is_filled, NULL);
    storage_read_counts(storage);
    storage_keep(storage, &entry);
    storage_block(storage, &(struct node_id){{1}});
    assert(storage_blocks_node(storage, &(struct node_id){{1}}));
    storage_close(storage);
    return is_accepted;
}

/* The file's first 8 bytes, and then the start of its index. */
static void seed_ring(struct buf *out)
{
    buf_append(out, (uint64_t[65]){100, 0, 7, 0, 15}, 65 * sizeof(uint64_t));
}

static bool run_ring(struct span input, struct buf *again)
{
    const size_t head = sizeof(uint64_t), index_at = 4096;
    struct buf note = {0};
    if (input.size <= head)
        return false;
    int fd = open(fuzz_file("inputs-v1", span_of(input.data, head)), O_WRONLY | O_CLOEXEC);
    assert(pwrite(fd, input.data + head, input.size - head, index_at) > 0);
    close(fd);
    struct input_history *notes = input_history_open(fuzz_dir());
    bool is_accepted = input_history_is_current(notes, 0, 7);
    input_history_put(notes, (uint64_t[]){1}, 1, 0, span_of_text("a note"));
    for (uint64_t key = 0; key < 2; key++, buf_free(&note))
        input_history_get(notes, key, &note);
    input_history_close(notes);
    return is_accepted;
}

static void seed_inputs(struct buf *out)
{
    static const char list[] = "\4abcd/old/a.h\0\1\0\0\0\0/old/b.h\0\3abcd/old/gone/c.h";
    buf_append(out, list, sizeof list);
}

static bool run_inputs(struct span input, struct buf *again)
{
    static struct file_cache *file_cache;
    struct buf names = {0};
    if (!file_cache || file_cache->items.count > 1000) {
        if (file_cache)
            file_cache_free(file_cache);
        file_cache = file_cache_new();
        fuzz_file("a.h", span_of_text("int a;\n"));
    }
    enum miss_reason miss = input_diff_compare(
        input, "/old", &(struct plan){.root = (char *)fuzz_dir()}, file_cache, &names);
    assert(!miss == !names.size);
    buf_free(&names);
    return miss;
}

static void seed_buildlog(struct buf *out)
{
    for (unsigned i = 0; i < 6; i++) {
        struct buf message = {0};
        struct wire_out root =
            wire_begin_message(&message, MIN_OF(BUILDLOG_BUILD + i, BUILDLOG_TASK));
        wire_put_uint(&root, "v", BUILDLOG_VERSION);
        wire_put_text(&root, "node", "pc");
        wire_put_text(&root, "path", i % 2 ? "/p/a/<b>.c" : "/p/c.c");
        wire_put_text(&root, "reason", "it links, ");
        wire_put_uint(&root, "at", 500);
        wire_put_uint(&root, "cores", 4);
        wire_put_uint(&root, "start", 100 * (uint64_t)i);
        wire_put_uint(&root, "end", 9000);
        wire_put_uint(&root, "site", i);
        wire_put_uint(&root, "miss", i);
        struct wire_out runs = wire_put_array(&root, "runs"), run = wire_put_map(&runs, NULL);
        wire_put_text(&run, "node", "peer");
        wire_put_uint(&run, "start", 1000);
        wire_put_uint(&run, "end", 8000);
        wire_put_uint(&run, "fate", i % 2);
        wire_put_uint(&run, "fetch", 1000);
        wire_put_uint(&run, "wall", 6000);
        frame_append(out, buf_span(&message));
        buf_free(&message);
    }
}

static bool run_buildlog(struct span input, struct buf *again)
{
    struct logged_build build = {0};
    struct buf text = {0};
    struct err err;
    char words[BUILDLOG_TEXT_SIZE];
    int status = buildlog_parse(&build, input, &err);
    for (size_t i = 0; !status && i < build.tasks.count; i++) {
        const struct logged_task *task = &build.tasks.items[i];
        buf_printf(&text, "%s%s%s%s%s", task->name, buildlog_miss_text(task, words),
                   buildlog_miss_name(task), buildlog_miss_advice(task),
                   buildlog_local_advice(task));
    }
    fuzz_check_printable(buf_text(&text));
    if (!status)
        chrome_trace_write_json(&build, &text);
    fuzz_check_output(&text);
    buf_free(&text);
    logged_build_free(&build);
    return !status;
}

const struct parser fuzz_records[] = {
    {"buildlog", run_buildlog, .seed = seed_buildlog},
    {"storage", run_storage, .seed = seed_storage},
    {"ring", run_ring, .seed = seed_ring},
    {"inputs", run_inputs, .seed = seed_inputs},
    {0},
};
