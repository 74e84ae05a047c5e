#include "node/origin/local_trace.h"

#include <unistd.h>

#include "node/control/payload.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/cache_store.h"
#include "node/origin/request.h"
#include "node/proto/control.h"

bool local_trace_ask_to_trace(const struct request *request, struct wire_out *message)
{
    if (request->cache.params.mode == CACHE_OFF || request->task.is_generic)
        return false;
    wire_put_bool(message, "watch", true);
    channel_expect_fd(request->wrapper);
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
    uint64_t type = wire_type(message);
    struct payload report;
    struct wire_doc body;
    int fd = channel_take_fd(request->wrapper);
    bool is_open = !payload_open(&report, WIRE_READ(control_report, message).report, fd, NULL);
    bool is_parsed = is_open && report.bytes.size <= CONTROL_TRACE_LIMIT &&
                     !wire_parse(&body, report.bytes, NULL);
    if (fd >= 0)
        close(fd);
    if (is_parsed && type == CONTROL_PREPROCESSED && request->state == REQUEST_PREPROCESSING)
        on_preprocessed(request, &body.root);
    else if (is_parsed && type == CONTROL_TRACED && request->state == REQUEST_TRACING)
        on_traced(request, &body.root);
    else
        request_free(request);
    if (is_parsed)
        wire_doc_free(&body);
    payload_close(&report);
}

void local_trace_free(struct local_trace *local_trace)
{
    access_log_free(&local_trace->preprocessing);
}
