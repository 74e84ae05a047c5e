/* What the cache stores and passes round. A member can seal anything, so input is sealed here. */
#include "base/compress.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/cache/cache_entry.h"
#include "toolchain/cache/entry_crypt.h"
#include <errno.h>

static void seed_trace(struct buf *out)
{
    struct access_log accesses = {0};
    access_log_add(&accesses, "a.c", ACCESS_READ)->has_stamp = true;
    access_log_add(&accesses, "/p/a.o", ACCESS_WRITE);
    struct wire_out root = wire_begin(out);
    access_log_write(&accesses, &root);
    access_log_free(&accesses);
}

static bool run_trace(const wire_value *map, struct buf *again)
{
    struct access_log accesses = {0};
    int status = access_log_read(&accesses, map, NULL);
    struct wire_out root = wire_begin(again);
    access_log_write(&accesses, &root);
    access_log_free(&accesses);
    return !status;
}

static void seed_manifest(struct buf *out)
{
    struct manifest manifest = {0};
    manifest_add(&manifest, (struct manifest_entry){BASE_SEARCH, ACCESS_READ, "as"});
    manifest_add(&manifest, (struct manifest_entry){BASE_ROOT, ACCESS_READ, "/a.c"});
    manifest_add(&manifest, (struct manifest_entry){BASE_NONE, ACCESS_LIST, "include"});
    manifest_add(&manifest,
                 (struct manifest_entry){BASE_NONE, ACCESS_WRITE | OUTPUT_NAMES_ROOT, "a.d"});
    buf_append(out, &(uint8_t){BOUND_TO_DISPLAY}, 1);
    buf_append(out, manifest.entries.data, manifest.entries.size);
    manifest_free(&manifest);
}

/* A made-up disk, in which the length of a path decides what it is. */
static bool look(void *context, const char *path, unsigned uses, struct file_info *out)
{
    static const enum fact_kind kinds[] = {FACT_FILE, FACT_DIR, FACT_SYMLINK};
    size_t choice = strlen(path) % 4;
    *out = (struct file_info){.error = choice == 3 ? ENOENT : 0,
                              .kind = kinds[choice % 3],
                              .real = "/p/real",
                              .target = "a.c",
                              .names = span_of("\10a", 3)};
    return true;
}

static bool run_manifest(struct span input, struct buf *again)
{
    if (!input.size)
        return false;
    struct manifest manifest = {.flags = input.data[0]}, reread = {0};
    struct cache_ref ref = {0};
    struct buf sealed = {0};
    struct cache_entry entry;
    struct manifest_match match = {0};
    struct task task = {.program = "/usr/bin/cc", .cwd = "/p"};
    strings_add(&task.argv, "cc");
    strings_add(&task.env, "PATH=/usr/bin::bin");
    struct fs_view fs_view = {&task, &(struct cache_params){.root = "/p"}, .look = look};
    buf_append(&manifest.entries, input.data + 1, input.size - 1);
    manifest_write(&manifest, &ref.manifest);
    int status = manifest_read(&reread, buf_span(&ref.manifest), NULL);
    assert(status || span_equal(buf_span(&reread.entries), buf_span(&manifest.entries)));
    assert(entry_encrypt(&ref, "/p", span_of("", 0), &sealed, &entry));
    if (entry_check_manifest(entry.manifest, &fs_view, &match))
        assert(!status && match.outputs.count == match.names_root.count);
    manifest_match_free(&match);
    buf_free(&sealed);
    cache_ref_free(&ref);
    manifest_free(&manifest);
    manifest_free(&reread);
    strings_free(&task.argv);
    strings_free(&task.env);
    return !status;
}

static void seed_entry(struct buf *out)
{
    struct buf block = {0};
    compress_block(span_of_text("a.o: /p/a.c\n"), COMPRESS_FAST, &block);
    struct change change = {CHANGE_CREATE, "/p/a.d", 0644, buf_span(&block)};
    struct wire_out root = wire_begin(out);
    result_write(&(struct result){.errors = buf_span(&block), .changes = {&change, 1, 1}}, &root);
    buf_free(&block);
}

static bool run_entry(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct cache_entry entry;
    struct cache_ref ref = {0};
    struct manifest_match match = {.flags = MESSAGES_NAME_ROOT};
    strings_add(&match.outputs, "/q/a.d");
    VEC_PUSH(match.names_root, true);
    buf_append(&ref.manifest, "m", 1);
    assert(entry_encrypt(&ref, "/p", input, &sealed, &entry));
    struct buf opened = {0};
    int status = entry_decrypt(entry.sealed, &match,
                               &(struct cache_params){.root = "/q", .family = COMPILER_GCC},
                               &(enum change_kind){CHANGE_CREATE}, &opened, NULL);
    /* Whatever the entry says, it is written where this task's output goes. */
    assert(status || span_holds(buf_span(&opened), "/q/a.d"));
    buf_free(&opened);
    cache_ref_free(&ref);
    manifest_match_free(&match);
    buf_free(&sealed);
    return !status;
}

static void write_cache_ref(const struct cache_ref *ref, struct buf *out)
{
    struct wire_out root = wire_begin(out), cache_refs = wire_put_array(&root, "cache_refs");
    cache_ref_write(ref, &cache_refs);
}

static void seed_cache_ref(struct buf *out)
{
    write_cache_ref(&(struct cache_ref){.manifest = {(uint8_t[]){1, 2}, 2, 2}}, out);
}

static bool run_cache_ref(const wire_value *map, struct buf *again)
{
    struct cache_ref ref = {0};
    bool is_accepted = cache_ref_read(&ref, wire_at(wire_get(map, "cache_refs"), 0));
    write_cache_ref(&ref, again);
    cache_ref_free(&ref);
    return is_accepted;
}

static void seed_record(struct buf *out)
{
    struct cache_record record;
    struct buf storage = {0};
    struct cache_entry entry = {.manifest = span_of_text("manifest"),
                                .sealed = span_of_text("sealed")};
    cache_record_make(&record, &entry, NULL, &storage);
    buf_append(out, storage.data, storage.size);
    buf_free(&storage);
}

static bool run_record(struct span input, struct buf *again)
{
    struct cache_record record, remade;
    size_t checked = offsetof(struct cache_record_header, check);
    uint8_t *bytes = memcpy(mem_new(input.size + 1), input.data, input.size);
    if (input.size >= sizeof record.header) {
        struct hash check = hash_bytes(span_of(bytes, checked));
        memcpy(bytes + checked, &check, sizeof check);
    }
    bool is_accepted = cache_record_parse(&record, span_of(bytes, input.size));
    if (is_accepted) {
        assert(!cache_record_is_signed(&record));
        assert(cache_record_make(&remade, &record.entry, NULL, again) && again->size == input.size);
    }
    free(bytes);
    return is_accepted;
}

const struct parser fuzz_cache[] = {
    {"trace", .run_map = run_trace, .seed = seed_trace},
    {"manifest", run_manifest, .seed = seed_manifest},
    {"entry", run_entry, .seed = seed_entry},
    {"cache_ref", .run_map = run_cache_ref, .seed = seed_cache_ref},
    {"record", run_record, .seed = seed_record},
    {0},
};
