#include "toolchain/sandbox/sandbox.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/frame.h"
#include "toolchain/sandbox/trap_loop.h"

int run_fall_back(struct sandbox *sandbox, const char *format, ...)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->is_abandoned)
        return -1;
    va_list args;
    va_start(args, format);
    vsnprintf(run->why.text, sizeof run->why.text, format, args);
    va_end(args);
    run->is_abandoned = true;
    run->ending = RUN_LOCAL;
    return -1;
}

int run_fault(struct sandbox *sandbox, const struct err *cause)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->is_abandoned)
        return -1;
    run->why = *cause;
    run->is_abandoned = true;
    run->ending = RUN_FAULT;
    sandbox->is_spent = true;
    return -1;
}

/* Returns 1, leaving `doc` to the caller, for a message that it has not dealt with. */
static int receive_one(struct sandbox *sandbox, struct buf *bytes, struct wire_doc *doc,
                       struct err *err)
{
    int status = 0;
    if (frame_receive(sandbox->node_fd, 2 * LIMIT_FRAME, bytes, err) ||
        wire_parse(doc, buf_span(bytes), err))
        return -1;
    if (wire_type(&doc->root) == SUPERVISOR_STREAM)
        trap_loop_receive(sandbox, wire_bytes(&doc->root, "stream"));
    else if (wire_type(&doc->root) == SUPERVISOR_FACTS)
        status = input_tree_learn(&sandbox->tree, wire_bytes(&doc->root, "facts"), err);
    else
        return 1;
    wire_doc_free(doc);
    if (sandbox->tree.path_cache_is_stale)
        sandbox->path_cache.table->is_stale = 1;
    return status;
}

int sandbox_receive(struct sandbox *sandbox, struct buf *bytes, struct wire_doc *doc,
                    struct err *err)
{
    int status = 0;
    while (!status)
        status = receive_one(sandbox, bytes, doc, err);
    return status < 0 ? -1 : 0;
}

int sandbox_receive_one(struct sandbox *sandbox)
{
    struct err err = {.text = "the node spoke out of turn"};
    struct buf bytes = {0};
    struct wire_doc doc;
    int status = receive_one(sandbox, &bytes, &doc, &err);
    if (status > 0)
        wire_doc_free(&doc);
    buf_free(&bytes);
    return status ? run_fault(sandbox, &err) : -sandbox->run.is_abandoned;
}

/* Frees the message. */
static int send_question(struct sandbox *sandbox, struct buf *message)
{
    struct err err;
    int status = frame_send(sandbox->node_fd, buf_span(message), &err);
    buf_free(message);
    return status ? run_fault(sandbox, &err) : 0;
}

int sandbox_await(struct sandbox *sandbox)
{
    struct err err = {0};
    struct buf bytes = {0};
    struct wire_doc answer;
    bool failed = sandbox_receive(sandbox, &bytes, &answer, &err);
    if (!failed) {
        failed = wire_text(&answer.root, "reason", err.text, sizeof err.text);
        wire_doc_free(&answer);
    }
    buf_free(&bytes);
    sandbox->run.answered_ms = clock_ms();
    sandbox->run.last_confirmed = NULL;
    return failed ? run_fault(sandbox, &err) : 0;
}

int sandbox_ask(struct sandbox *sandbox, const char *path, bool follow, enum fact_want want)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_ASK);
    wire_put_text(&out, "path", path);
    wire_put_bool(&out, "follow", follow);
    wire_put_uint(&out, "want", want);
    return send_question(sandbox, &message);
}

int sandbox_fetch(struct sandbox *sandbox, const struct fact *fact)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_FETCH);
    wire_put_uint(&out, "id", fact->id);
    wire_put_bytes(&out, "hash", span_of(&fact->hash, sizeof fact->hash));
    wire_put_uint(&out, "size", fact->size);
    wire_put_bool(&out, "public", fact->is_public);
    return send_question(sandbox, &message) ? -1 : sandbox_await(sandbox);
}
