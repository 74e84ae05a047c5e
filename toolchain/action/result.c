#include "toolchain/action/result.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/schema.h"

/* Results are stored in the cache under these keys. */
SCHEMA(result, FIELD("status", exit_status), FIELD("out", out), FIELD("errors", errors),
       FIELD("signal", signal, .is_optional = true),
       FIELD("input_taken", input_taken, .is_optional = true));
RECORD(result_parts, (const wire_value *, status), (const wire_value *, out_end),
       (const wire_value *, errors_end), (const wire_value *, changes));
SCHEMA(output_end, FIELD("repeats", repeats), FIELD("offset_step", offset_step));
SCHEMA(change, FIELD("kind", kind), FIELD("mode", mode), FIELD("content", content),
       FIELD("sets_mode", sets_mode, .is_optional = true), FIELD("time", time, .is_optional = true),
       FIELD("mtime", mtime_ns, .is_optional = true), FIELD("holes", holes),
       FIELD("optional", is_optional, .is_optional = true),
       FIELD("module", is_module, .is_optional = true),
       FIELD("found_inode", found.inode, .is_optional = true),
       FIELD("found_size", found.size, .is_optional = true),
       FIELD("found_mtime", found.mtime_ns, .is_optional = true));
RECORD(change_paths, (struct span, path), (struct span, from));

static void write_end(const struct output_end *end, const char *key, struct wire_out *message)
{
    if (!end->repeats && !end->offset_step)
        return;
    struct wire_out out = wire_put_map(message, key);
    WIRE_WRITE(&out, output_end, end);
}

void result_write(const struct result *result, struct wire_out *message)
{
    WIRE_WRITE(message, result, result);
    write_end(&result->out_end, WIRE_KEY(result_parts, out_end), message);
    write_end(&result->errors_end, WIRE_KEY(result_parts, errors_end), message);
    struct wire_out changes = wire_put_array(message, WIRE_KEY(result_parts, changes));
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        struct wire_out item = wire_put_map(&changes, NULL);
        WIRE_WRITE(&item, change, change);
        WIRE_PUT(&item, change_paths, span_of_text(change->path),
                 change->from ? span_of_text(change->from) : (struct span){0});
    }
}

size_t result_packed_size(const struct result *result)
{
    size_t size = result->out.size + result->errors.size;
    for (size_t i = 0; i < result->changes.count; i++)
        size += result->changes.items[i].content.size;
    return size;
}

static bool read_change(struct change *change, const wire_value *item)
{
    char path[LIMIT_PATH], from[LIMIT_PATH];
    struct change_paths paths = WIRE_READ(change_paths, item);
    *change = WIRE_READ(change, item);
    if (change->kind >= CHANGE_KIND_COUNT || change->mode > 0777 || change->time >= TIME_COUNT ||
        change->holes.size % sizeof(struct hole))
        return false;
    if (!span_to_text(paths.path, path, sizeof path) || !path_is_clean(path))
        return false;
    bool moves = change->kind == CHANGE_MOVE;
    if (moves && (!span_to_text(paths.from, from, sizeof from) || !path_is_clean(from)))
        return false;
    change->path = mem_copy_text(path);
    change->from = moves ? mem_copy_text(from) : NULL;
    return true;
}

int result_read(struct result *result, const wire_value *message, struct err *err)
{
    struct result_parts parts = WIRE_READ(result_parts, message);
    *result = WIRE_READ(result, message);
    result->signal %= NSIG;
    result->out_end = WIRE_READ(output_end, parts.out_end);
    result->errors_end = WIRE_READ(output_end, parts.errors_end);
    if (!parts.status || parts.status->type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        result->exit_status > 255)
        return err_set(err, "the result has no exit status");
    if (wire_count(parts.changes) > LIMIT_CHANGES)
        return err_set(err, "the task changed more than %d files", LIMIT_CHANGES);
    for (size_t i = 0; i < wire_count(parts.changes); i++) {
        struct change change;
        if (!read_change(&change, wire_at(parts.changes, i))) {
            result_free(result);
            return err_set(err, "the result has a malformed change");
        }
        VEC_PUSH(result->changes, change);
    }
    return 0;
}

int result_parse(struct result *result, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    *result = (struct result){0};
    if (wire_parse(&doc, bytes, err))
        return -1;
    int status = result_read(result, &doc.root, err);
    wire_doc_free(&doc);
    if (status)
        *result = (struct result){0};
    return status;
}

void change_free(struct change *change)
{
    free(change->path);
    free(change->from);
}

void result_free(struct result *result)
{
    for (size_t i = 0; i < result->changes.count; i++)
        change_free(&result->changes.items[i]);
    free(result->changes.items);
    *result = (struct result){0};
}

bool change_is_plain(const struct change *change)
{
    return change->kind <= CHANGE_REPLACE && !change->sets_mode && change->time != TIME_GIVEN &&
           !change->holes.size;
}

enum module_likeness change_compare_module(const struct change *change)
{
    struct buf content = {0};
    enum module_likeness likeness =
        change->is_module && !decompress_block(change->content, LIMIT_RESULT, &content, NULL)
            ? fortran_module_compare(change->path, buf_span(&content))
            : MODULE_DIFFERS;
    buf_free(&content);
    return likeness;
}

#define LONGEST_SEARCHED (4 * MIB)

/* gcc and clang outlive the passes that they start, and exit as they do for a syntax error. */
static const char *const crash_signs[] = {
    "signal terminated program", "internal compiler error",      "terminated with signal",
    "unable to execute command", "command failed due to signal", "PLEASE submit a bug report",
    "out of memory allocating",  "virtual memory exhausted",     "LLVM ERROR: out of memory",
    "Cannot allocate memory",    "failed to map segment",        "No space left on device",
};

const char *crash_sign_in(struct span messages)
{
    for (size_t i = 0; i < COUNT_OF(crash_signs); i++)
        if (span_holds(messages, crash_signs[i]))
            return crash_signs[i];
    return NULL;
}

static const char *find_crash_sign(struct span block)
{
    struct buf text = {0};
    const char *found = NULL;
    if (block.size && !decompress_block(block, LONGEST_SEARCHED, &text, NULL))
        found = crash_sign_in(buf_span(&text));
    buf_free(&text);
    return found;
}

const char *crash_sign(const struct result *result)
{
    if (!result->exit_status)
        return NULL;
    const char *sign = find_crash_sign(result->errors);
    return sign ? sign : find_crash_sign(result->out);
}

/* The errors that a manifest's paths explain are the only ones allowed. */
static bool names_system_error(struct span messages)
{
    /* The loader, libbfd, the C++ library and musl have words of their own. */
    static const char *const others[] = {"while loading shared libraries",
                                         "memory exhausted",
                                         "ut of memory",
                                         "bad_alloc",
                                         "I/O error",
                                         "No file descriptors"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (span_holds(messages, others[i]))
            return true;
    for (int number = 1; number <= EHWPOISON; number++)
        if (number != ENOENT && number != ENOTDIR && span_holds(messages, strerror(number)))
            return true;
    return false;
}

bool result_blames_inputs(const struct result *result)
{
    struct buf text = {0};
    bool is_read = result->exit_status == 1 && result->errors.size &&
                   !decompress_block(result->errors, LONGEST_SEARCHED, &text, NULL);
    struct span messages = buf_span(&text);
    bool blames = is_read && (span_holds(messages, "error: ") || span_holds(messages, "Error: ")) &&
                  !crash_sign_in(messages) && !names_system_error(messages);
    buf_free(&text);
    return blames;
}

bool result_block_may_hold(struct span block, const char *text)
{
    return decompress_search(block, LIMIT_RESULT, (const char *[]){text, NULL});
}

bool result_may_hold(const struct result *result, const char *text)
{
    for (size_t i = 0; i < result->changes.count; i++)
        if (result_block_may_hold(result->changes.items[i].content, text))
            return true;
    return result_block_may_hold(result->out, text) || result_block_may_hold(result->errors, text);
}
