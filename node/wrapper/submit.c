#include "node/wrapper/submit.h"

#include <errno.h>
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
#include "base/path.h"
#include "node/control/client.h"
#include "node/control/payload.h"
#include "node/host/paths.h"
#include "node/preload/environment.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/traced_run.h"
#include "toolchain/action/result.h"
#include "toolchain/action/task.h"
#include "toolchain/compiler/rustc.h"

#define SILENCE_LIMIT_MS (3 * CONTROL_WAIT_INTERVAL_MS)
#define STATUS_HALF_APPLIED 125
#define NO_REASON_GIVEN "the node had it run locally"
#define MOST_ATTEMPTS 4
#define BUSY_LIMIT_MS (5 * 60 * 1000)

/* One attempt to have the node run the command. */
struct submission {
    const char *program;
    struct task_log_entry *record;
    struct streams *streams; /* NULL for a compile */
    int fd;

    struct buf bytes; /* the node's latest message */
    struct wire_doc doc;
    int file_fd;      /* that came with it; see payload.h */
    bool is_given_up; /* by the streams, and not for any fault of the node's */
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

/* Returns why it must run locally, or NULL. */
static const char *describe_generic(struct task *task, const struct run_options *options)
{
    struct inheritance *inheritance = &task->inheritance;
    const char *reason = inheritance_describe(inheritance);
    task->is_generic = true;
    task->timeout_ms = options->timeout_ms;
    task->streams_output = (!options->is_recipe || options->timeout_ms) && !options->peer.size;
    if (!options->peer.size)
        return reason;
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

/* `own_reason`, if there is one, keeps the command local. */
static int write_request(const char *program, char **argv, const struct run_options *options,
                         const char *own_reason, struct streams *streams, struct buf *request,
                         struct err *err)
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
    const char *pwd = getenv("PWD");
    if (pwd && !strcmp(pwd, PATH_OWN_CWD) && access(pwd, F_OK))
        return err_set(err, "PWD is %s, but there is no /proc", pwd);
    task.umask = umask(0);
    umask(task.umask);
    task_describe_caller(&task);
    if (options)
        own_reason = describe_generic(&task, options);
    if (streams)
        streams_open(streams, &task.inheritance, task.output_is_merged,
                     task.streams_output ? argv : NULL);

    const char *limit = resource_limit_reason(), *reason = limit ? limit : own_reason;
    struct run_options generic = options ? *options : (struct run_options){0};
    struct wire_out message = CONTROL_BEGIN(
        request, control_run, .local_reason = reason ? span_of_text(reason) : (struct span){0},
        .limited = limit != NULL, .reproducible = !options && environment_is_reproducible(),
        .cache = generic.uses_cache, .recipe = generic.is_recipe, .peer = generic.peer);
    task_write(&task, &message);
    return 0;
}

int submit_write_request(const char *program, char **argv, const struct run_options *options,
                         struct streams *streams, struct buf *request, struct err *err)
{
    return write_request(program, argv, options, NULL, streams, request, err);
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
static int poll_node(struct submission *submission, int timeout_ms, struct err *err)
{
    if (!submission->streams)
        return poll(&(struct pollfd){.fd = submission->fd, .events = POLLIN}, 1, timeout_ms) > 0;
    int ready = streams_poll(submission->streams, timeout_ms, err);
    submission->is_given_up = ready < 0;
    return ready;
}

/* A node that is silent but using the processor is only swamped, and hundreds of wrappers that
 * all gave up on it would swamp the PC for good. */
static int await_node(struct submission *submission, uint32_t promised_ms, struct err *err)
{
    int64_t used = -1;
    int ready =
        promised_ms > CONTROL_WAIT_INTERVAL_MS ? poll_node(submission, (int)promised_ms, err) : 0;
    for (int still_ms = 0, silent_ms = 0;
         still_ms < SILENCE_LIMIT_MS && silent_ms < BUSY_LIMIT_MS;) {
        if (!ready)
            ready = poll_node(submission, CONTROL_WAIT_INTERVAL_MS, err);
        if (ready)
            return ready < 0 ? -1 : 0;
        int64_t before = used;
        used = cpu_time_of_node(submission->fd);
        still_ms = before >= 0 && used != before ? 0 : still_ms + CONTROL_WAIT_INTERVAL_MS;
        silent_ms += CONTROL_WAIT_INTERVAL_MS;
    }
    errno = EAGAIN;
    return err_system(err, "receive");
}

static int await_answer(struct submission *submission, struct err *err)
{
    const wire_value *message = &submission->doc.root;
    for (uint32_t promised_ms = 0; !submission->is_given_up;) {
        if (await_node(submission, promised_ms, err))
            return -1;
        if (frame_receive_with_fd(submission->fd, CONTROL_REPLY_LIMIT, &submission->bytes,
                                  &submission->file_fd, err) ||
            wire_parse(&submission->doc, buf_span(&submission->bytes), err))
            return -1;
        uint64_t type = wire_type(message);
        if (type == CONTROL_DONE || type == CONTROL_RUN_LOCAL || type == CONTROL_ERROR)
            return 0;
        if (type == CONTROL_STREAM && submission->streams)
            submission->is_given_up = streams_receive(submission->streams, message, err);
        else if (type == CONTROL_STREAM)
            rustc_output_apply_early(&submission->record->early,
                                     WIRE_READ(control_stream, message).stream);
        else
            promised_ms = MIN_OF(WIRE_READ(control_wait, message).next_ms, CONTROL_LONGEST_WAIT_MS);
        wire_doc_free(&submission->doc);
    }
    return -1;
}

static int exchange(struct submission *submission, struct span request, struct err *err)
{
    /* A socket's time-out starts afresh after Ctrl-Z, stands still during suspend, and never fires
     * while data is waiting: only the node's own silence counts. */
    struct timeval limit = {SILENCE_LIMIT_MS / 1000, SILENCE_LIMIT_MS % 1000 * 1000L};
    if (setsockopt(submission->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) ||
        setsockopt(submission->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit))
        return err_system(err, "setsockopt");
    if (frame_send(submission->fd, request, err))
        return -1;
    if (await_answer(submission, err))
        return -1;
    /* With no peer to do it, the cache may want the preprocessor's output before the compile. */
    struct strings words = {0};
    const wire_value *preprocess = WIRE_READ(control_run_local, &submission->doc.root).preprocess;
    int status = 0;
    if (wire_as_strings(preprocess, &words, LIMIT_ARGUMENTS) && words.count) {
        wire_doc_free(&submission->doc);
        status = traced_run_preprocess(submission->fd, submission->program, &words, err);
        if (!status)
            status = await_answer(submission, err);
    }
    strings_free(&words);
    return status;
}

/* On success, submission->doc is the node's last answer. */
static int ask(struct submission *submission, struct span request, struct err *err)
{
    if (frozen_node_is_known(cpu_time_of_node(submission->fd)))
        return err_set(err, "the node is still silent");
    int status = exchange(submission, request, err);
    if (!status || submission->is_given_up)
        return status;
    if (err->number != EAGAIN)
        return err_wrap(err, "lost the node");
    frozen_node_note(cpu_time_of_node(submission->fd));
    return err_set(err, "the node was silent for %d s", SILENCE_LIMIT_MS / 1000);
}

static int apply(const struct submission *submission, struct span bytes, struct err *err)
{
    struct result result;
    if (result_parse(&result, bytes, err))
        return -1;
    int status = submission->streams ? streams_apply(submission->streams, &result, err)
                 : rustc_is_named(submission->program)
                     ? rustc_output_apply(&submission->record->early, &result, err)
                     : result_apply(&result, err);
    submission->record->may_have_effects = status == RESULT_IN_PART;
    submission->record->event.status = (int)result.exit_status;
    result_free(&result);
    return status;
}

/* May return RESULT_CONFLICT. */
static int take_result(const struct submission *submission, struct err *err)
{
    struct control_done done = WIRE_READ(control_done, &submission->doc.root);
    struct task_event *event = &submission->record->event;
    struct payload result;
    if (submission->streams)
        streams_note_run(submission->streams, done.run);
    int status = payload_open(&result, done.result, submission->file_fd, err);
    if (!status)
        status = apply(submission, result.bytes, err);
    payload_close(&result);
    if (status) {
        err_wrap(err, "the result could not be applied");
        return status;
    }
    span_to_text(done.node, event->node, sizeof event->node);
    bool was_local = span_to_text(done.reason, event->reason, sizeof event->reason);
    event->where = was_local ? WHERE_LOCAL : done.cached ? WHERE_CACHE : WHERE_REMOTE;
    event->was_ahead = done.ahead;
    return 0;
}

/* Takes CONTROL_RUN_LOCAL or CONTROL_ERROR, and fails with its reason. */
static int take_refusal(const struct submission *submission, struct err *err)
{
    struct control_run_local answer = WIRE_READ(control_run_local, &submission->doc.root);
    struct task_log_entry *record = submission->record;
    char reason[LIMIT_REASON];
    span_to_text(answer.node, record->event.node, sizeof record->event.node);
    span_to_text(answer.reason, reason, sizeof reason);
    record->has_core = wire_type(&submission->doc.root) == CONTROL_RUN_LOCAL && !answer.dismissed;
    record->must_trace = answer.trace && !submission->streams;
    record->is_probe = answer.probe;
    verify_read_comparison(&record->comparison, &answer, submission->file_fd);
    return err_set(err, "%s", reason[0] ? reason : NO_REASON_GIVEN);
}

static int submit(const char *program, struct span request, struct streams *streams,
                  struct task_log_entry *record, struct err *err)
{
    /* A node that it started would inherit this command's limits. */
    int fd = resource_limit_reason() ? control_connect(err)
                                     : guest_node_connect_for_tasks(streams != NULL, err);
    if (fd < 0)
        return -1;
    if (streams)
        streams->node_fd = fd;
    struct submission submission = {program, record, streams, fd, .file_fd = -1};
    int status = ask(&submission, request, err);
    if (status) {
        close(fd);
    } else {
        /* It stays open until exec or exit, as the core that it was given stays taken. */
        record->node_fd = fd;
        bool is_done = wire_type(&submission.doc.root) == CONTROL_DONE;
        status = is_done ? take_result(&submission, err) : take_refusal(&submission, err);
        wire_doc_free(&submission.doc);
    }
    if (submission.file_fd >= 0)
        close(submission.file_fd);
    buf_free(&submission.bytes);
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

bool submit_compile(const char *program, struct task_log_entry *record)
{
    struct buf request = {0};
    struct err err = {0};
    int status = submit_write_request(program, record->argv, NULL, NULL, &request, &err);
    if (!status)
        status = submit(program, buf_span(&request), NULL, record, &err);
    if (status)
        text_copy(record->event.reason, sizeof record->event.reason, err.text);
    buf_free(&request);
    return !status;
}

void submit_after_local_run(const char *program, struct task_log_entry *record)
{
    struct buf request = {0};
    struct err err = {0};
    if (!write_request(program, record->argv, NULL, record->event.reason, NULL, &request, &err))
        submit(program, buf_span(&request), NULL, record, &err);
    buf_free(&request);
}

bool submit_generic(const char *program, const struct run_options *options, struct streams *streams,
                    struct task_log_entry *record)
{
    struct task_event *event = &record->event;
    struct buf request = {0};
    struct err err = {0};
    int status = submit_write_request(program, record->argv, options, streams, &request, &err)
                     ? -1
                     : RESULT_CONFLICT;
    /* Another task's result may have been applied between the node's check and ours. */
    for (int i = 0; status == RESULT_CONFLICT && i < MOST_ATTEMPTS && !streams->stop_signal; i++) {
        if (record->node_fd)
            close(record->node_fd);
        record->node_fd = 0;
        streams_restart(streams);
        status = submit(program, buf_span(&request), streams, record, &err);
    }
    buf_free(&request);
    if (!status)
        return true;
    text_copy(event->reason, sizeof event->reason, err.text);
    if (!record->may_have_effects && !streams->stop_signal)
        return false;

    text_make_printable(event->reason);
    if (record->may_have_effects) {
        fprintf(stderr, "mesh: %s; %s is not run again, since part of it has taken effect\n",
                event->reason, record->argv[0]);
        event->where = WHERE_REMOTE;
        event->status = STATUS_HALF_APPLIED;
        return true;
    }
    if (event->reason[0] && strcmp(event->reason, NO_REASON_GIVEN) != 0)
        fprintf(stderr,
                "mesh: %s was stopped, and nothing that it saved could be brought back: %s\n",
                record->argv[0], event->reason);
    streams->end_signal = streams->stop_signal;
    event->status = 128 + streams->stop_signal;
    return true;
}
