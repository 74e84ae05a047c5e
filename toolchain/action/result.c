#include "toolchain/action/result.h"

#include <signal.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/path.h"

static void write_generic_change(const struct change *change, struct wire_out *item)
{
    if (change->from)
        wire_put_text(item, "from", change->from);
    if (change->holes.size)
        wire_put_bytes(item, "holes", change->holes);
    if (change->is_optional)
        wire_put_bool(item, "optional", true);
    if (!change->found.inode)
        return;
    wire_put_uint(item, "found_inode", change->found.inode);
    wire_put_uint(item, "found_size", change->found.size);
    wire_put_int(item, "found_mtime", change->found.mtime_ns);
}

static void write_end(const struct output_end *end, const char *key, struct wire_out *message)
{
    if (!end->repeats && !end->offset_step)
        return;
    struct wire_out out = wire_put_map(message, key);
    wire_put_bool(&out, "repeats", end->repeats);
    wire_put_int(&out, "offset_step", end->offset_step);
}

static struct output_end read_end(const wire_value *end)
{
    return (struct output_end){wire_bool(end, "repeats"), wire_int(end, "offset_step")};
}

void result_write(const struct result *result, struct wire_out *message)
{
    wire_put_uint(message, "status", result->exit_status);
    wire_put_bytes(message, "out", result->out);
    wire_put_bytes(message, "errors", result->errors);
    if (result->signal)
        wire_put_uint(message, "signal", result->signal);
    if (result->input_taken)
        wire_put_int(message, "input_taken", result->input_taken);
    write_end(&result->out_end, "out_end", message);
    write_end(&result->errors_end, "errors_end", message);
    struct wire_out changes = wire_put_array(message, "changes");
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        struct wire_out item = wire_put_map(&changes, NULL);
        wire_put_uint(&item, "kind", change->kind);
        wire_put_text(&item, "path", change->path);
        wire_put_uint(&item, "mode", change->mode);
        wire_put_bytes(&item, "content", change->content);
        if (change->sets_mode)
            wire_put_bool(&item, "sets_mode", true);
        if (change->time)
            wire_put_uint(&item, "time", change->time);
        if (change->time == TIME_GIVEN)
            wire_put_int(&item, "mtime", change->mtime_ns);
        write_generic_change(change, &item);
    }
}

size_t result_packed_size(const struct result *result)
{
    size_t size = result->out.size + result->errors.size;
    for (size_t i = 0; i < result->changes.count; i++)
        size += result->changes.items[i].content.size;
    return size;
}

int result_read(struct result *result, const wire_value *message, struct err *err)
{
    const wire_value *changes = wire_get(message, "changes");
    *result = (struct result){.exit_status = wire_u32(message, "status"),
                              .out = wire_bytes(message, "out"),
                              .errors = wire_bytes(message, "errors"),
                              .signal = wire_u32(message, "signal") % NSIG,
                              .input_taken = wire_int(message, "input_taken"),
                              .out_end = read_end(wire_get(message, "out_end")),
                              .errors_end = read_end(wire_get(message, "errors_end"))};
    const wire_value *status = wire_get(message, "status");
    if (!status || status->type != MSGPACK_OBJECT_POSITIVE_INTEGER || result->exit_status > 255)
        return err_set(err, "the result has no exit status");
    if (wire_count(changes) > LIMIT_CHANGES)
        return err_set(err, "the task changed more than %d files", LIMIT_CHANGES);
    for (size_t i = 0; i < wire_count(changes); i++) {
        const wire_value *item = wire_at(changes, i);
        char path[LIMIT_PATH], from[LIMIT_PATH];
        bool moves = wire_uint(item, "kind") == CHANGE_MOVE;
        if (wire_uint(item, "kind") >= CHANGE_KIND_COUNT || wire_uint(item, "mode") > 0777 ||
            wire_uint(item, "time") >= TIME_COUNT || !wire_text(item, "path", path, sizeof path) ||
            !path_is_clean(path) ||
            (moves && !(wire_text(item, "from", from, sizeof from) && path_is_clean(from))) ||
            wire_bytes(item, "holes").size % sizeof(struct hole)) {
            result_free(result);
            return err_set(err, "the result has a malformed change");
        }
        struct change change = {.kind = (enum change_kind)wire_uint(item, "kind"),
                                .path = mem_copy_text(path),
                                .mode = wire_u32(item, "mode"),
                                .content = wire_bytes(item, "content"),
                                .sets_mode = wire_bool(item, "sets_mode"),
                                .time = (enum change_time)wire_uint(item, "time"),
                                .mtime_ns = wire_int(item, "mtime"),
                                .from = moves ? mem_copy_text(from) : NULL,
                                .holes = wire_bytes(item, "holes"),
                                .found = {wire_uint(item, "found_inode"),
                                          wire_uint(item, "found_size"),
                                          wire_int(item, "found_mtime")},
                                .is_optional = wire_bool(item, "optional")};
        VEC_PUSH(result->changes, change);
    }
    return 0;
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
