/* What the cache stores and passes round. A member can seal anything, so input is sealed here. */
#include "base/compress.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/cache/cache_entry.h"
#include "toolchain/cache/entry_crypt.h"
#include <errno.h>

static void seed_trace(struct buf *out)
{
    struct trace trace = {0};
    trace_note(&trace, "a.c", PROBE_READ)->has_stamp = true;
    trace_note(&trace, "/p/a.o", PROBE_WRITE);
    struct wire_out root = wire_begin(out);
    trace_write(&trace, &root);
    trace_free(&trace);
}

static bool run_trace(const wire_value *map, struct buf *again)
{
    struct trace trace = {0};
    int status = trace_read(&trace, map, NULL);
    struct wire_out root = wire_begin(again);
    trace_write(&trace, &root);
    trace_free(&trace);
    return !status;
}

static void seed_manifest(struct buf *out)
{
    struct manifest manifest = {0};
    manifest_add(&manifest, (struct line){ANCHOR_SEARCH, PROBE_READ, "as"});
    manifest_add(&manifest, (struct line){ANCHOR_ROOT, PROBE_READ, "/a.c"});
    manifest_add(&manifest, (struct line){ANCHOR_NONE, PROBE_LIST, "include"});
    manifest_add(&manifest, (struct line){ANCHOR_NONE, PROBE_WRITE | LINE_NAMES_ROOT, "a.d"});
    buf_append(out, &(uint8_t){BOUND_TO_DISPLAY}, 1);
    buf_append(out, manifest.lines.data, manifest.lines.size);
    manifest_free(&manifest);
}

/* A made-up disk, in which the length of a path decides what it is. */
static bool look(void *looker, const char *path, unsigned uses, struct sight *out)
{
    static const enum fact_kind kinds[] = {FACT_FILE, FACT_DIR, FACT_LINK};
    size_t choice = strlen(path) % 4;
    *out = (struct sight){.error = choice == 3 ? ENOENT : 0,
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
    struct manifest manifest = {.bindings = input.data[0]}, reread = {0};
    struct label label = {0};
    struct buf sealed = {0};
    struct cached entry;
    struct reading reading = {0};
    struct task task = {.program = "/usr/bin/cc", .cwd = "/p"};
    strings_add(&task.argv, "cc");
    strings_add(&task.env, "PATH=/usr/bin::bin");
    struct subject subject = {&task, &(struct terms){.root = "/p"}, .look = look};
    buf_append(&manifest.lines, input.data + 1, input.size - 1);
    manifest_write(&manifest, &label.manifest);
    int status = manifest_read(&reread, buf_span(&label.manifest), NULL);
    assert(status || span_equal(buf_span(&reread.lines), buf_span(&manifest.lines)));
    assert(parcel_seal(&label, "/p", span_of("", 0), &sealed, &entry));
    if (parcel_check(entry.manifest, &subject, &reading))
        assert(!status && reading.outputs.count == reading.names_root.count);
    reading_free(&reading);
    buf_free(&sealed);
    label_free(&label);
    manifest_free(&manifest);
    manifest_free(&reread);
    strings_free(&task.argv);
    strings_free(&task.env);
    return !status;
}

static void seed_parcel(struct buf *out)
{
    struct buf block = {0};
    compress_block(span_of_text("a.o: /p/a.c\n"), COMPRESS_FAST, &block);
    struct change change = {CHANGE_CREATE, "/p/a.d", 0644, buf_span(&block)};
    struct wire_out root = wire_begin(out);
    outcome_write(&(struct outcome){.errors = buf_span(&block), .changes = {&change, 1, 1}}, &root);
    buf_free(&block);
}

static bool run_parcel(struct span input, struct buf *again)
{
    struct buf sealed = {0};
    struct cached entry;
    struct label label = {0};
    struct reading reading = {.bindings = MESSAGES_NAME_ROOT};
    strings_add(&reading.outputs, "/q/a.d");
    VEC_PUSH(reading.names_root, true);
    buf_append(&label.manifest, "m", 1);
    assert(parcel_seal(&label, "/p", input, &sealed, &entry));
    struct buf opened = {0};
    int status =
        parcel_open(entry.sealed, &reading, &(struct terms){.root = "/q", .family = COMPILER_GCC},
                    &(enum change_kind){CHANGE_CREATE}, &opened, NULL);
    /* Whatever the entry says, it is written where this task's output goes. */
    assert(status || span_holds(buf_span(&opened), "/q/a.d"));
    buf_free(&opened);
    label_free(&label);
    reading_free(&reading);
    buf_free(&sealed);
    return !status;
}

static void write_label(const struct label *label, struct buf *out)
{
    struct wire_out root = wire_begin(out), labels = wire_put_array(&root, "labels");
    label_write(label, &labels);
}

static void seed_label(struct buf *out)
{
    write_label(&(struct label){.manifest = {(uint8_t[]){1, 2}, 2, 2}}, out);
}

static bool run_label(const wire_value *map, struct buf *again)
{
    struct label label = {0};
    bool is_accepted = label_read(&label, wire_at(wire_get(map, "labels"), 0));
    write_label(&label, again);
    label_free(&label);
    return is_accepted;
}

static void seed_record(struct buf *out)
{
    struct vault_record record;
    struct buf storage = {0};
    struct cached entry = {.manifest = span_of_text("manifest"), .sealed = span_of_text("sealed")};
    vault_record_make(&record, &entry, NULL, &storage);
    buf_append(out, storage.data, storage.size);
    buf_free(&storage);
}

static bool run_record(struct span input, struct buf *again)
{
    struct vault_record record, remade;
    size_t checked = offsetof(struct vault_header, check);
    uint8_t *bytes = memcpy(mem_new(input.size + 1), input.data, input.size);
    if (input.size >= sizeof record.header) {
        struct hash check = hash_bytes(span_of(bytes, checked));
        memcpy(bytes + checked, &check, sizeof check);
    }
    bool is_accepted = vault_record_parse(&record, span_of(bytes, input.size));
    if (is_accepted) {
        assert(!vault_record_is_signed(&record));
        assert(vault_record_make(&remade, &record.entry, NULL, again) && again->size == input.size);
    }
    free(bytes);
    return is_accepted;
}

const struct parser fuzz_cache[] = {
    {"trace", .run_map = run_trace, .seed = seed_trace},
    {"manifest", run_manifest, .seed = seed_manifest},
    {"parcel", run_parcel, .seed = seed_parcel},
    {"label", .run_map = run_label, .seed = seed_label},
    {"record", run_record, .seed = seed_record},
    {0},
};
