#include "node/origin/local_trace.h"

#include "node/origin/cache_lookup.h"
#include "node/origin/cache_store.h"
#include "node/origin/request.h"
#include "node/proto/control.h"

bool local_trace_ask_to_trace(const struct request *request, struct wire_out *message)
{
    if (request->cache.params.mode == CACHE_OFF || request->task.is_generic)
        return false;
    wire_put_bool(message, "watch", true);
    return true;
}

bool local_trace_ask_to_preprocess(const struct request *request, struct wire_out *message)
{
    struct strings argv = {0};
    bool is_wanted = cache_key_cpp_command(&request->task, &request->cache.params, &argv);
    if (is_wanted)
        wire_put_strings(message, "preprocess", &argv);
    strings_free(&argv);
    return is_wanted;
}

static void on_preprocessed(struct request *request, const wire_value *body)
{
    struct local_trace *local_trace = &request->local_trace;
    struct access_log *accesses = &local_trace->preprocessing;
    struct cache_key cpp_key;
    local_trace->has_cpp_key =
        !access_log_read(accesses, body, NULL) && !accesses->uncacheable[0] &&
        (!accesses->read_time_zone || request->plan.clock_is_fixed) &&
        cache_key_cpp(&request->task, &request->cache.params, wire_bytes(body, "out"),
                      wire_bytes(body, "errors"), &cpp_key);
    if (!local_trace->has_cpp_key) {
        request_resume(request);
        return;
    }
    request_note_preprocessed(request);
    cache_lookup_by_cpp_key(request, cpp_key);
}

static void on_traced(struct request *request, const wire_value *body)
{
    struct local_trace *local_trace = &request->local_trace;
    struct access_log accesses = {0};
    if (!access_log_read(&accesses, body, NULL))
        cache_store_local(request, &accesses,
                          local_trace->has_cpp_key ? &local_trace->preprocessing : NULL,
                          wire_bytes(body, "outcome"));
    access_log_free(&accesses);
    request_free(request);
}

void local_trace_on_message(struct request *request, const wire_value *message)
{
    struct local_trace *local_trace = &request->local_trace;
    struct span part = wire_bytes(message, "part");
    uint64_t type = wire_type(message);
    if (!request_is_local(request) || local_trace->parts.size + part.size > CONTROL_TRACE_LIMIT ||
        buf_try_append(&local_trace->parts, part, NULL)) {
        request_free(request);
        return;
    }
    if (type == CONTROL_PART)
        return;
    struct buf whole = local_trace->parts;
    struct wire_doc body;
    local_trace->parts = (struct buf){0};
    bool is_parsed = !wire_parse(&body, buf_span(&whole), NULL);
    if (is_parsed && type == CONTROL_PREPROCESSED && request->state == REQUEST_PREPROCESSING)
        on_preprocessed(request, &body.root);
    else if (is_parsed && type == CONTROL_TRACED && request->state == REQUEST_TRACING)
        on_traced(request, &body.root);
    else
        request_free(request);
    if (is_parsed)
        wire_doc_free(&body);
    buf_free(&whole);
}

void local_trace_free(struct local_trace *local_trace)
{
    buf_free(&local_trace->parts);
    access_log_free(&local_trace->preprocessing);
}
