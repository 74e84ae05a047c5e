#include "node/wrapper/traced_report.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "base/frame.h"
#include "base/spill.h"
#include "node/control/payload.h"
#include "node/host/paths.h"
#include "node/proto/control.h"
#include "node/wrapper/traced_run.h"

static int send_report(int fd, unsigned type, struct span body, struct err *err)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    int file_fd = payload_put(&out, WIRE_KEY(control_report, report), body);
    int status = frame_send_with_fd(fd, buf_span(&message), file_fd, err);
    buf_free(&message);
    return status;
}

static void enable_spill(void)
{
    struct paths dirs;
    if (!paths_find_local(&dirs, NULL))
        spill_set_dir(dirs.local);
}

int traced_report_preprocess(int node_fd, const char *path, const struct strings *argv,
                             struct err *err)
{
    struct traced_run traced = {0};
    struct buf body = {0};

    enable_spill();
    bool has_run = !traced_run_command(path, argv->items, true, &traced, NULL);
    if (has_run && WIFSIGNALED(traced.child.wait_status))
        exit(child_end_alike(&traced.child));

    struct wire_out out = wire_begin(&body);
    if (has_run && !child_status(&traced.child) &&
        traced.out.size + traced.errors.size <= LIMIT_CACHED) {
        WIRE_PUT(&out, control_preprocessed, .out = buf_span(&traced.out),
                 .errors = buf_span(&traced.errors));
        access_log_write(&traced.accesses, &out);
    }
    int status = send_report(node_fd, CONTROL_PREPROCESSED, buf_span(&body), err);
    buf_free(&body);
    traced_run_free(&traced);
    return status;
}

int traced_report_compile(int node_fd, const char *path, char **argv, struct child *ended)
{
    struct traced_run traced = {0};
    struct buf result = {0}, body = {0};
    enable_spill();
    if (traced_run_command(path, argv, false, &traced, NULL))
        return -1;
    *ended = traced.child;
    if (!child_status(ended)) {
        if (!traced.accesses.uncacheable[0])
            traced_run_collect(&traced, LIMIT_CACHED, &result);
        struct wire_out out = wire_begin(&body);
        WIRE_PUT(&out, control_traced, .outcome = buf_span(&result));
        access_log_write(&traced.accesses, &out);
        send_report(node_fd, CONTROL_TRACED, buf_span(&body), NULL);
    }
    buf_free(&result);
    buf_free(&body);
    traced_run_free(&traced);
    return 0;
}
