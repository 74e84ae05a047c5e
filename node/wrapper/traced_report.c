#include "node/wrapper/traced_report.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "base/frame.h"
#include "base/spill.h"
#include "node/host/paths.h"
#include "node/proto/control.h"
#include "node/wrapper/traced_run.h"

static int send_in_parts(int fd, unsigned type, struct span body, struct err *err)
{
    struct buf message = {0};
    int status = 0;
    for (bool is_last = false; !status && !is_last;) {
        struct span part = span_of(body.data, MIN_OF(body.size, MIB));
        body = span_of(body.data + part.size, body.size - part.size);
        is_last = !body.size;
        message.size = 0;
        struct wire_out out = wire_begin_message(&message, is_last ? type : CONTROL_PART);
        wire_put_bytes(&out, "part", part);
        status = frame_send(fd, buf_span(&message), err);
    }
    buf_free(&message);
    return status;
}

static void enable_spill(void)
{
    struct dirs dirs;
    if (!dirs_find_local(&dirs, NULL))
        spill_set_dir(dirs.local);
}

int testify_sketch(int node_fd, const char *path, const struct strings *argv, struct err *err)
{
    struct watched watched = {0};
    struct buf body = {0};

    enable_spill();
    bool has_run = !watch_command(path, argv->items, true, &watched, NULL);
    if (has_run && WIFSIGNALED(watched.child.wait_status))
        exit(child_end_alike(&watched.child));

    struct wire_out out = wire_begin(&body);
    if (has_run && !child_status(&watched.child) &&
        watched.out.size + watched.errors.size <= LIMIT_CACHED) {
        wire_put_bytes(&out, "out", buf_span(&watched.out));
        wire_put_bytes(&out, "errors", buf_span(&watched.errors));
        trace_write(&watched.trace, &out);
    }
    int status = send_in_parts(node_fd, CONTROL_SKETCH, buf_span(&body), err);
    buf_free(&body);
    watch_free(&watched);
    return status;
}

int testify_run(int node_fd, const char *path, char **argv, struct child *ended)
{
    struct watched watched = {0};
    struct buf outcome = {0}, body = {0};
    enable_spill();
    if (watch_command(path, argv, false, &watched, NULL))
        return -1;
    *ended = watched.child;
    if (!child_status(ended)) {
        if (!watched.trace.flaw[0])
            watch_collect(&watched, LIMIT_CACHED, &outcome);
        struct wire_out out = wire_begin(&body);
        wire_put_bytes(&out, "outcome", buf_span(&outcome));
        trace_write(&watched.trace, &out);
        send_in_parts(node_fd, CONTROL_WATCHED, buf_span(&body), NULL);
    }
    buf_free(&outcome);
    buf_free(&body);
    watch_free(&watched);
    return 0;
}
