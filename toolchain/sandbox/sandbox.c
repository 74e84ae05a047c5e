#include "toolchain/sandbox/sandbox.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/frame.h"
#include "toolchain/sandbox/run.h"

int run_fall_back(struct sandbox *sandbox, const char *format, ...)
{
    struct sandbox_run *run = &sandbox->run;
    struct err why = {0};
    va_list args;
    va_start(args, format);
    vsnprintf(why.text, sizeof why.text, format, args);
    va_end(args);
    if (run->is_complete) {
        mark_uncacheable(&run->accesses, "%s", why.text);
    } else if (!run->is_abandoned) {
        run->why = why;
        run->is_abandoned = true;
        run->ending = RUN_LOCAL;
    }
    return -1;
}

int run_fault(struct sandbox *sandbox, const char *format, ...)
{
    struct sandbox_run *run = &sandbox->run;
    if (run->is_abandoned)
        return -1;
    va_list args;
    va_start(args, format);
    vsnprintf(run->why.text, sizeof run->why.text, format, args);
    va_end(args);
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
        trap_loop_receive(sandbox, WIRE_READ(supervisor_stream, &doc->root).stream);
    else if (wire_type(&doc->root) == SUPERVISOR_FACTS)
        status =
            input_tree_learn(&sandbox->tree, WIRE_READ(supervisor_facts, &doc->root).facts, err);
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
    return status ? run_fault(sandbox, "%s", err.text) : -sandbox->run.is_abandoned;
}

int sandbox_send(struct sandbox *sandbox, unsigned number, const struct schema_field *schema,
                 const void *record)
{
    struct err err;
    struct buf message = {0};
    schema_begin(&message, number, schema, record);
    int status = frame_send(sandbox->node_fd, buf_span(&message), &err);
    buf_free(&message);
    return status ? run_fault(sandbox, "%s", err.text) : 0;
}

int sandbox_await(struct sandbox *sandbox)
{
    struct err err = {0};
    struct buf bytes = {0};
    struct wire_doc answer;
    bool failed = sandbox_receive(sandbox, &bytes, &answer, &err);
    if (!failed) {
        struct span reason = WIRE_READ(supervisor_answer, &answer.root).reason;
        failed = span_to_text(reason, err.text, sizeof err.text);
        wire_doc_free(&answer);
    }
    buf_free(&bytes);
    sandbox->run.answered_ms = clock_ms();
    sandbox->run.last_confirmed = NULL;
    return failed ? run_fault(sandbox, "%s", err.text) : 0;
}

int sandbox_ask(struct sandbox *sandbox, const char *path, bool follow, enum fact_want want)
{
    return SANDBOX_SEND(sandbox, supervisor_ask, .path = span_of_text(path), .follow = follow,
                        .want = want);
}

int sandbox_fetch(struct sandbox *sandbox, const struct fact *fact)
{
    if (SANDBOX_SEND(sandbox, supervisor_fetch, .id = fact->id, .hash = fact->hash,
                     .size = fact->size, .public = fact->is_public))
        return -1;
    return sandbox_await(sandbox);
}
