#include "node/proto/invocation.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/limits.h"
#include "base/path.h"

#define ALLOCATION_OVERHEAD 32

void invocation_write(const struct invocation *invocation, struct wire_out *message)
{
    wire_put_text(message, "cwd", invocation->cwd);
    wire_put_text(message, "program", invocation->program);
    wire_put_strings(message, "argv", &invocation->argv);
    wire_put_strings(message, "assignments", &invocation->assignments);
    wire_put_bool(message, "silenced", invocation->is_silenced);
}

bool invocation_read(struct invocation *invocation, const wire_value *message)
{
    char cwd[LIMIT_PATH], program[LIMIT_PATH];
    *invocation = (struct invocation){.is_silenced = wire_bool(message, "silenced")};
    if (!wire_text(message, "cwd", cwd, sizeof cwd) || !path_is_clean(cwd) ||
        !wire_text(message, "program", program, sizeof program))
        return false;
    invocation->cwd = mem_copy_text(cwd);
    invocation->program = mem_copy_text(program);
    if (wire_strings(message, "argv", &invocation->argv, LIMIT_ARGUMENTS) &&
        wire_strings(message, "assignments", &invocation->assignments, LIMIT_ARGUMENTS) &&
        invocation->argv.count && invocation_size(invocation) <= LIMIT_COMMAND / 2)
        return true;
    invocation_free(invocation);
    return false;
}

void invocation_append(const struct invocation *invocation, struct buf *stream)
{
    struct buf message = {0};
    struct wire_out out = wire_begin(&message);
    invocation_write(invocation, &out);
    frame_append(stream, buf_span(&message));
    buf_free(&message);
}

void invocation_send(const struct invocation *invocation, int fd)
{
    struct buf frame = {0};
    invocation_append(invocation, &frame);
    file_write_fd(fd, buf_span(&frame), NULL);
    buf_free(&frame);
}

bool invocation_take(struct span *stream, struct invocation *invocation)
{
    bool is_read = false;
    for (struct span message; !is_read && frame_take(stream, LIMIT_FRAME, &message, NULL) > 0;) {
        struct wire_doc doc;
        if (wire_parse(&doc, message, NULL))
            continue;
        is_read = invocation_read(invocation, &doc.root);
        wire_doc_free(&doc);
    }
    return is_read;
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->cwd);
    free(invocation->program);
    strings_free(&invocation->argv);
    strings_free(&invocation->assignments);
    *invocation = (struct invocation){0};
}

static size_t size_of_list(const struct strings *list)
{
    size_t size = 0;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + ALLOCATION_OVERHEAD;
    return size;
}

size_t invocation_size(const struct invocation *invocation)
{
    if (!invocation->cwd)
        return 0;
    return strlen(invocation->cwd) + strlen(invocation->program) + size_of_list(&invocation->argv) +
           size_of_list(&invocation->assignments);
}

struct hash invocation_id(const char *cwd, const struct strings *argv)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(cwd));
    for (size_t i = 0; i < argv->count; i++)
        hasher_add_field(&hasher, span_of_text(argv->items[i]));
    return hasher_finish(&hasher);
}
