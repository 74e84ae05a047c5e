#include "node/proto/invocation.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/schema.h"

#define ALLOCATION_OVERHEAD 32

RECORD(invocation_fields, (struct span, cwd), (struct span, program),
       (struct strings, argv, .max = LIMIT_ARGUMENTS),
       (struct strings, assignments, .max = LIMIT_ARGUMENTS), (bool, silenced));

void invocation_write(const struct invocation *invocation, struct wire_out *message)
{
    WIRE_PUT(message, invocation_fields, span_of_text(invocation->cwd),
             span_of_text(invocation->program), invocation->argv, invocation->assignments,
             invocation->is_silenced);
}

bool invocation_read(struct invocation *invocation, const wire_value *message)
{
    char cwd[LIMIT_PATH], program[LIMIT_PATH];
    struct invocation_fields fields = {0};
    bool is_whole = WIRE_READ_INTO(invocation_fields, message, &fields);
    is_whole &= span_to_text(fields.cwd, cwd, sizeof cwd);
    is_whole &= span_to_text(fields.program, program, sizeof program);
    *invocation = (struct invocation){mem_copy_text(cwd), mem_copy_text(program), fields.argv,
                                      fields.assignments, fields.silenced};
    if (is_whole && path_is_clean(cwd) && fields.argv.count &&
        invocation_size(invocation) <= LIMIT_COMMAND / 2)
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
