#include "node/origin/local_trace.h"

#include "node/proto/control.h"
#include "node/origin/cache_store.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/request.h"

bool testimony_ask_to_watch(const struct request *request, struct wire_out *message)
{
    if (request->recall.terms.mode == CACHE_OFF || request->task.is_general)
        return false;
    wire_put_bool(message, "watch", true);
    return true;
}

bool testimony_ask_to_preprocess(const struct request *request, struct wire_out *message)
{
    struct strings argv = {0};
    bool is_wanted = recipe_preprocessor(&request->task, &request->recall.terms, &argv);
    if (is_wanted)
        wire_put_strings(message, "preprocess", &argv);
    strings_free(&argv);
    return is_wanted;
}

static void hear_sketch(struct request *request, const wire_value *body)
{
    struct testimony *testimony = &request->testimony;
    struct trace *trace = &testimony->preprocessing;
    struct recipe loose;
    testimony->has_sketch =
        !trace_read(trace, body, NULL) && !trace->flaw[0] &&
        (!trace->read_time_zone || request->plan.clock_is_fixed) &&
        recipe_loose(&request->task, &request->recall.terms, wire_bytes(body, "out"),
                     wire_bytes(body, "errors"), &loose);
    if (!testimony->has_sketch) {
        request_resume(request);
        return;
    }
    request_note_preprocessed(request);
    recall_loosely(request, loose);
}

static void hear_run(struct request *request, const wire_value *body)
{
    struct testimony *testimony = &request->testimony;
    struct trace trace = {0};
    if (!trace_read(&trace, body, NULL))
        keep_own(request, &trace, testimony->has_sketch ? &testimony->preprocessing : NULL,
                 wire_bytes(body, "outcome"));
    trace_free(&trace);
    request_free(request);
}

void testimony_hear(struct request *request, const wire_value *message)
{
    struct testimony *testimony = &request->testimony;
    struct span part = wire_bytes(message, "part");
    uint64_t type = wire_type(message);
    if (!request_is_at_home(request) ||
        testimony->parts.size + part.size > CONTROL_TESTIMONY_LIMIT ||
        buf_try_append(&testimony->parts, part, NULL)) {
        request_free(request);
        return;
    }
    if (type == CONTROL_PART)
        return;
    struct buf whole = testimony->parts;
    struct wire_doc body;
    testimony->parts = (struct buf){0};
    bool is_parsed = !wire_parse(&body, buf_span(&whole), NULL);
    if (is_parsed && type == CONTROL_SKETCH && request->state == REQUEST_PREPROCESSING)
        hear_sketch(request, &body.root);
    else if (is_parsed && type == CONTROL_WATCHED && request->state == REQUEST_TRACING)
        hear_run(request, &body.root);
    else
        request_free(request);
    if (is_parsed)
        wire_doc_free(&body);
    buf_free(&whole);
}

void testimony_free(struct testimony *testimony)
{
    buf_free(&testimony->parts);
    trace_free(&testimony->preprocessing);
}
