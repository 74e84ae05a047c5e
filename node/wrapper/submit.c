#include "node/wrapper/submit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/str.h"
#include "node/control/client.h"
#include "node/control/payload.h"
#include "node/host/paths.h"
#include "node/preload/environment.h"
#include "node/proto/control.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/traced_report.h"
#include "toolchain/action/result.h"
#include "toolchain/action/task.h"

#define SILENCE_LIMIT_MS (3 * CONTROL_WAIT_INTERVAL_MS)
#define STATUS_HALF_APPLIED 125
#define NO_REASON_GIVEN "the node sent it home"
#define MOST_ATTEMPTS 4
#define BUSY_LIMIT_MS (5 * 60 * 1000)

/* The node's latest message. */
struct submission {
    struct buf *bytes;
    struct wire_doc doc;
    int file_fd;             /* see payload.h */
    struct streams *streams; /* NULL for a compile */
    bool is_given_up;        /* by those, and not for any fault of the node's */
};

static int describe_descriptors(struct task *task, struct err *err)
{
    struct stat files[3];
    for (int fd = 0; fd < 3; fd++) {
        struct winsize size;
        if (fstat(fd, &files[fd]))
            return err_set(err, "descriptor %d is closed", fd);
        if (S_ISCHR(files[fd].st_mode) && !ioctl(fd, TIOCGWINSZ, &size))
            task->terminals[fd] = (struct task_terminal){true, size.ws_col, size.ws_row};
    }
    task->output_is_merged =
        files[1].st_dev == files[2].st_dev && files[1].st_ino == files[2].st_ino;
    return 0;
}

/* Returns why it must stay home, or NULL. */
static const char *describe_generic(struct task *task, const struct run_options *options)
{
    struct inheritance *inheritance = &task->inheritance;
    const char *home = inheritance_describe(inheritance);
    task->is_generic = true;
    task->streams_output = !options->is_recipe && !options->peer.size;
    if (!options->peer.size)
        return home;
    memset(task->terminals, 0, sizeof task->terminals);
    task->output_is_merged = false;
    task->shows_lender_name = true;
    inheritance->other_fd_count = 0;
    inheritance->streams[0] = (struct standard_stream){.kind = STREAM_NULL};
    inheritance->streams[1] = inheritance->streams[2] =
        (struct standard_stream){.kind = STREAM_PIPE, .status.st_mode = S_IFIFO | 0600};
    return NULL;
}

/* A limit could make the plain command fail where a lender's would not. */
static const char *resource_limit_reason(void)
{
    static const struct {
        int resource;
        const char *reason;
    } limits[] = {
        {RLIMIT_AS, "its address space is limited (ulimit -v)"},
        {RLIMIT_DATA, "its data size is limited (ulimit -d)"},
        {RLIMIT_FSIZE, "its file size is limited (ulimit -f)"},
        {RLIMIT_CPU, "its CPU time is limited (ulimit -t)"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (!getrlimit(limits[i].resource, &limit) && limit.rlim_cur != RLIM_INFINITY)
            return limits[i].reason;
    }
    return NULL;
}

/* Opens `streams`, unless that is NULL. */
static int write_request(const char *program, char **argv, const struct run_options *options,
                         struct streams *streams, struct buf *request, struct err *err)
{
    char cwd[LIMIT_PATH];
    /* The task borrows everything, so it is not freed. */
    struct task task = {.program = (char *)program,
                        .cwd = cwd,
                        .argv = strings_borrow(argv),
                        .env = strings_borrow(environ)};
    if (describe_descriptors(&task, err))
        return -1;
    if (!getcwd(cwd, sizeof cwd) || cwd[0] != '/' || access(cwd, X_OK))
        return err_set(err, "the working directory cannot be reached");
    task.umask = umask(0);
    umask(task.umask);
    task_describe_caller(&task);
    const char *own_reason = options ? describe_generic(&task, options) : NULL;
    if (streams)
        streams_open(streams, &task.inheritance, task.output_is_merged,
                     task.streams_output ? argv : NULL);

    struct wire_out message = control_begin(request, CONTROL_RUN);
    task_write(&task, &message);
    wire_put_bool(&message, "reproducible", !options && environment_is_reproducible());
    if (options) {
        wire_put_bool(&message, "cache", options->uses_cache);
        wire_put_bool(&message, "recipe", options->is_recipe);
        wire_put_bytes(&message, "peer", options->peer);
    }
    const char *home = resource_limit_reason();
    wire_put_bool(&message, "limited", home != NULL);
    if (home || own_reason)
        wire_put_text(&message, "home", home ? home : own_reason);
    return 0;
}

int submit_write_request(const char *program, char **argv, const struct run_options *options,
                         struct buf *request, struct err *err)
{
    return write_request(program, argv, options, NULL, request, err);
}

/* A socket's time-out starts afresh after Ctrl-Z, stands still during suspend, and never fires
 * while data is waiting: only the node's own silence counts. */
static int limit_silence(int fd, struct err *err)
{
    struct timeval limit = {SILENCE_LIMIT_MS / 1000, SILENCE_LIMIT_MS % 1000 * 1000L};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit))
        return err_system(err, "setsockopt");
    return 0;
}

static int64_t cpu_time_of_node(int fd)
{
    struct ucred node;
    struct timespec used = {0};
    clockid_t clock;
    if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &node, &(socklen_t){sizeof node}) && node.pid &&
        !clock_getcpuclockid(node.pid, &clock))
        clock_gettime(clock, &used);
    return clock_nanoseconds(used);
}

/* A node that stands still is noted in a file, with its CPU time, so that each compile of a serial
 * build need not wait to find that out. */
static bool find_note(char path[LIMIT_PATH])
{
    struct paths dirs;
    return !paths_find_local(&dirs, NULL) && text_format(path, LIMIT_PATH, "%s/frozen", dirs.local);
}

static void frozen_node_note(int64_t cpu_ns)
{
    char path[LIMIT_PATH], text[24];
    if (find_note(path) && text_format(text, sizeof text, "%" PRId64, cpu_ns))
        file_replace(path, span_of_text(text), 0600, NULL);
}

/* Whether a wrapper has given up on the node, and it has not run since. */
static bool frozen_node_is_known(int64_t cpu_ns)
{
    char path[LIMIT_PATH], text[24];
    return cpu_ns && find_note(path) && file_read_line(path, text, sizeof text) &&
           strtoll(text, NULL, 10) == cpu_ns;
}

/* 1 if the node has spoken, 0 if not, or -1. */
static int poll_node(int fd, struct submission *answer, int timeout_ms, struct err *err)
{
    if (!answer->streams)
        return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
    int ready = streams_poll(answer->streams, timeout_ms, err);
    answer->is_given_up = ready < 0;
    return ready;
}

/* A node that is silent but using the processor is only swamped, and hundreds of wrappers that
 * all gave up on it would swamp the PC for good. */
static int await_node(int fd, struct submission *answer, uint32_t promised_ms, struct err *err)
{
    int64_t used = -1;
    int ready =
        promised_ms > CONTROL_WAIT_INTERVAL_MS ? poll_node(fd, answer, (int)promised_ms, err) : 0;
    for (int still_ms = 0, silent_ms = 0;
         still_ms < SILENCE_LIMIT_MS && silent_ms < BUSY_LIMIT_MS;) {
        if (ready || (ready = poll_node(fd, answer, CONTROL_WAIT_INTERVAL_MS, err)))
            return ready < 0 ? -1 : 0;
        int64_t before = used;
        used = cpu_time_of_node(fd);
        still_ms = before >= 0 && used != before ? 0 : still_ms + CONTROL_WAIT_INTERVAL_MS;
        silent_ms += CONTROL_WAIT_INTERVAL_MS;
    }
    errno = EAGAIN;
    return err_system(err, "receive");
}

static int await_answer(int fd, struct submission *answer, struct err *err)
{
    for (uint32_t promised_ms = 0;;) {
        if (await_node(fd, answer, promised_ms, err) ||
            frame_receive_with_fd(fd, CONTROL_REPLY_LIMIT, answer->bytes, &answer->file_fd, err) ||
            wire_parse(&answer->doc, buf_span(answer->bytes), err))
            return -1;
        uint64_t type = wire_type(&answer->doc.root);
        if (type == CONTROL_DONE || type == CONTROL_RUN_LOCAL || type == CONTROL_ERROR)
            return 0;
        if (type == CONTROL_STREAM && answer->streams)
            answer->is_given_up = streams_receive(answer->streams, &answer->doc.root, err);
        else
            promised_ms = MIN_OF(wire_u32(&answer->doc.root, "next_ms"), CONTROL_LONGEST_WAIT_MS);
        wire_doc_free(&answer->doc);
        if (answer->is_given_up)
            return -1;
    }
}

/* With no peer to do it, the cache may want the preprocessor's output before the compile. */
static int await_last_answer(int fd, const char *program, struct submission *answer,
                             struct err *err)
{
    struct strings words = {0};
    if (await_answer(fd, answer, err))
        return -1;
    bool failed = false;
    if (wire_strings(&answer->doc.root, "preprocess", &words, LIMIT_ARGUMENTS) && words.count) {
        wire_doc_free(&answer->doc);
        failed =
            traced_report_preprocess(fd, program, &words, err) || await_answer(fd, answer, err);
    }
    strings_free(&words);
    return failed ? -1 : 0;
}

/* The answer's bytes hold the request at first. */
static int ask(int fd, const char *program, struct submission *answer, struct err *err)
{
    if (frozen_node_is_known(cpu_time_of_node(fd)))
        return err_set(err, "the node is still silent");
    if (!limit_silence(fd, err) && !frame_send(fd, buf_span(answer->bytes), err) &&
        !await_last_answer(fd, program, answer, err))
        return 0;
    if (answer->is_given_up)
        return -1;
    if (err->number == EAGAIN) {
        frozen_node_note(cpu_time_of_node(fd));
        return err_set(err, "the node was silent for %d s", SILENCE_LIMIT_MS / 1000);
    }
    return err_wrap(err, "lost the node");
}

static int apply(struct span bytes, struct streams *streams, struct task_log_entry *record,
                 struct err *err)
{
    struct wire_doc doc;
    struct result result;
    if (wire_parse(&doc, bytes, err))
        return -1;
    int status = result_read(&result, &doc.root, err);
    if (!status) {
        status = streams ? streams_apply(streams, &result, err) : result_apply(&result, err);
        record->may_have_effects = status == RESULT_IN_PART;
        record->event.status = (int)result.exit_status;
        result_free(&result);
    }
    wire_doc_free(&doc);
    return status;
}

/* May return RESULT_CONFLICT. */
static int obey(const wire_value *answer, int file_fd, struct streams *streams,
                struct task_log_entry *record, struct err *err)
{
    if (wire_type(answer) != CONTROL_DONE) {
        char reason[LIMIT_REASON];
        wire_text(answer, "node", record->event.node, sizeof record->event.node);
        wire_text(answer, "reason", reason, sizeof reason);
        record->has_core =
            wire_type(answer) == CONTROL_RUN_LOCAL && !wire_bool(answer, "dismissed");
        return err_set(err, "%s", reason[0] ? reason : NO_REASON_GIVEN);
    }
    struct payload result;
    if (streams)
        streams_note_run(streams, wire_uint(answer, "run"));
    int status = payload_open(&result, WIRE_READ(control_done, answer).outcome, file_fd, err);
    if (!status)
        status = apply(result.bytes, streams, record, err);
    payload_close(&result);
    if (status) {
        err_wrap(err, "the result could not be applied");
        return status;
    }
    wire_text(answer, "node", record->event.node, sizeof record->event.node);
    record->event.was_ahead = wire_bool(answer, "ahead");
    if (wire_text(answer, "reason", record->event.reason, sizeof record->event.reason))
        record->event.where = WHERE_LOCAL;
    else
        record->event.where = wire_bool(answer, "cached") ? WHERE_CACHE : WHERE_REMOTE;
    return 0;
}

static int submit(const char *program, struct buf *bytes, struct streams *streams,
                  struct task_log_entry *record, int *report_fd, struct err *err)
{
    struct submission answer = {.bytes = bytes, .file_fd = -1, .streams = streams};
    /* A node that it started would inherit this command's limits. */
    int fd = resource_limit_reason() ? control_connect(err) : guest_node_connect_or_start(err);
    if (fd < 0)
        return -1;
    if (streams)
        streams->node_fd = fd;
    int status = ask(fd, program, &answer, err);
    if (status) {
        close(fd);
    } else {
        /* The connection stays open until exec or exit, as the core that it was given stays taken.
         */
        const wire_value *message = &answer.doc.root;
        status = obey(message, answer.file_fd, streams, record, err);
        record->node_fd = fd;
        verify_read_comparison(&record->comparison, message, answer.file_fd);
        *report_fd = wire_bool(message, "watch") || record->comparison.result.bytes.size ? fd : -1;
        wire_doc_free(&answer.doc);
    }
    if (answer.file_fd >= 0)
        close(answer.file_fd);
    return status;
}

void submit_report_end(const struct task_log_entry *record)
{
    struct buf message = {0};
    if (!record->node_fd)
        return;
    struct wire_out out = wire_begin_message(&message, CONTROL_ENDED);
    WIRE_WRITE(&out, task_event, &record->event);
    frame_send(record->node_fd, buf_span(&message), NULL);
    buf_free(&message);
}

bool submit_compile(const char *program, struct task_log_entry *record, int *report_fd)
{
    struct buf bytes = {0};
    struct err err = {0};
    bool done = !submit_write_request(program, record->argv, NULL, &bytes, &err) &&
                !submit(program, &bytes, NULL, record, report_fd, &err);
    if (!done)
        text_copy(record->event.reason, sizeof record->event.reason, err.text);
    buf_free(&bytes);
    return done;
}

/* Another task's result may have been applied between the node's check and ours. */
static int submit_until_applied(const char *program, struct span request, struct streams *streams,
                                struct task_log_entry *record, struct err *err)
{
    int status = RESULT_CONFLICT, report_fd;
    for (int attempts = 0;
         status == RESULT_CONFLICT && attempts < MOST_ATTEMPTS && !streams->stop_signal;
         attempts++) {
        struct buf bytes = {0};
        if (record->node_fd)
            close(record->node_fd);
        record->node_fd = 0;
        streams_restart(streams);
        buf_append(&bytes, request.data, request.size);
        status = submit(program, &bytes, streams, record, &report_fd, err);
        buf_free(&bytes);
    }
    return status;
}

static void end_stopped(struct streams *streams, struct task_log_entry *record)
{
    text_make_printable(record->event.reason);
    if (record->event.reason[0] && strcmp(record->event.reason, NO_REASON_GIVEN) != 0)
        fprintf(stderr, "mesh: %s was stopped, and nothing that it saved could come home: %s\n",
                record->argv[0], record->event.reason);
    streams->end_signal = streams->stop_signal;
    record->event.status = 128 + streams->stop_signal;
}

bool submit_generic(const char *program, const struct run_options *options, struct streams *streams,
                    struct task_log_entry *record)
{
    struct buf request = {0};
    struct err err = {0};
    bool done = !write_request(program, record->argv, options, streams, &request, &err) &&
                !submit_until_applied(program, buf_span(&request), streams, record, &err);
    buf_free(&request);
    if (done)
        return true;
    text_copy(record->event.reason, sizeof record->event.reason, err.text);
    if (!record->may_have_effects && streams->stop_signal)
        end_stopped(streams, record);
    if (!record->may_have_effects)
        return streams->stop_signal;
    text_make_printable(record->event.reason);
    fprintf(stderr, "mesh: %s; %s is not run again, since part of it has taken effect\n",
            record->event.reason, record->argv[0]);
    record->event.where = WHERE_REMOTE;
    record->event.status = STATUS_HALF_APPLIED;
    return true;
}
