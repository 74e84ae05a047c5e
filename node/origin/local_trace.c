#include "node/origin/local_trace.h"

#include <unistd.h>

#include "node/control/payload.h"
#include "node/io/send.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/cache_store.h"
#include "node/origin/request.h"
#include "node/proto/control.h"

static void on_preprocessed(struct request *request, const wire_value *body)
{
    struct local_trace *local_trace = &request->local_trace;
    struct access_log *accesses = &local_trace->preprocessing;
    struct cache_key cpp_key;
    struct control_preprocessed report = WIRE_READ(control_preprocessed, body);
    bool is_read = !access_log_read(accesses, body, NULL);
    bool is_usable = is_read && !accesses->uncacheable[0] &&
                     (!accesses->read_time_zone || request->plan.clock_is_fixed);
    local_trace->has_cpp_key = is_usable && cache_key_cpp(&request->task, &request->cache.params,
                                                          report.out, report.errors, &cpp_key);
    if (!local_trace->has_cpp_key) {
        request_resume(request);
        return;
    }
    request_set_state(request, REQUEST_LOOKING_UP_CPP);
    cache_lookup_by_cpp_key(request, cpp_key);
}

static void on_traced(struct request *request, const wire_value *body)
{
    struct local_trace *local_trace = &request->local_trace;
    struct access_log accesses = {0};
    if (!access_log_read(&accesses, body, NULL))
        cache_store_local(request, &accesses,
                          local_trace->has_cpp_key ? &local_trace->preprocessing : NULL,
                          WIRE_READ(control_traced, body).result);
    access_log_free(&accesses);
    if (request->cache.params.is_probe)
        send_empty(request->wrapper, CONTROL_OK);
    request_end(request);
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
        request_end(request);
    if (is_parsed)
        wire_doc_free(&body);
    payload_close(&report);
}
