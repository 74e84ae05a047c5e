#include "node/wrapper/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/frame.h"
#include "node/host/paths.h"
#include "node/proto/control.h"
#include "node/wrapper/group_signals.h"
#include "toolchain/action/stream.h"

/* Run locally, a command could have written this much to a pipe, and gone on, with nobody reading.
 */
#define PIPE_CAPACITY (64 * KIB)
/* One that outlives SIGHUP for so long has taken it for something else. */
#define HANG_UP_MS 2000
#define INPUT_CHECK_MS 500

static bool asks_to_end(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

void streams_open(struct streams *streams, const struct inheritance *inheritance, bool is_merged,
                  char **last_words)
{
    sigset_t caught;
    *streams = (struct streams){.is_open = true, .output_is_merged = is_merged};
    streams->input =
        (struct stdin_replay){.kind = inheritance->streams[0].kind,
                              .is_socket = S_ISSOCK(inheritance->streams[0].status.st_mode)};
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        stdout_replay_open(&streams->outputs[fd], fd, inheritance->streams[fd].kind);
    sigemptyset(&caught);
    if (last_words)
        child_add_forwarded_signals(&caught);
    streams->signal_fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
    if (streams->signal_fd < 0)
        sigemptyset(&caught);
    sigaddset(&caught, SIGPIPE);
    sigprocmask(SIG_BLOCK, &caught, &streams->inherited_mask);
    if (last_words)
        group_signals_watch(last_words);
}

void streams_release_signals(struct streams *streams)
{
    sigset_t broken_pipe;
    if (!streams->is_open || !streams->signal_fd)
        return;
    group_signals_stop();
    if (streams->signal_fd > 0)
        close(streams->signal_fd);
    streams->signal_fd = 0;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &streams->inherited_mask, NULL);
}

void streams_close(struct streams *streams)
{
    streams_release_signals(streams);
    stdin_replay_close(&streams->input);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        buf_free(&streams->outputs[fd].head);
}

/* Frees the message. A node that has gone shows when it is next read from. */
static void tell(const struct streams *streams, uint64_t run, struct buf *message, bool stops)
{
    struct buf outer = {0};
    WIRE_BEGIN(&outer, control_stream, .run = run, .stops = stops, .stream = buf_span(message));
    frame_send(streams->node_fd, buf_span(&outer), NULL);
    buf_free(&outer);
    buf_free(message);
}

static void pass_signals_on(struct streams *streams)
{
    for (struct signalfd_siginfo info; read(streams->signal_fd, &info, sizeof info) > 0;) {
        struct buf message = {0};
        struct sigaction action;
        int number = (int)info.ssi_signo;
        /* The command inherits that, and may have set a handler all the same. */
        bool is_ignored = !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
        bool stops = asks_to_end(number) && !is_ignored;
        WIRE_BEGIN(&message, stream_signal, .number = info.ssi_signo,
                   .group = group_signals_include(number));
        tell(streams, 0, &message, stops);
        streams->last_signal = number;
        streams->signalled_ms = clock_ms();
        streams->stop_count += stops;
        if (stops)
            streams->stop_signal = number;
    }
}

static bool await_reader(void *context, int fd)
{
    struct streams *streams = context;
    for (;;) {
        struct pollfd watched[] = {{.fd = fd, .events = POLLOUT},
                                   {.fd = streams->signal_fd, .events = POLLIN}};
        /* A second signal is for a command that waits for a reader which has stalled. */
        if (!poll(watched, COUNT_OF(watched), streams->stop_count > 1 ? INPUT_CHECK_MS : -1)) {
            streams->has_dropped_output = true;
            return false;
        }
        if (watched[1].revents)
            pass_signals_on(streams);
        if (watched[0].revents)
            return true;
    }
}

static int send_input(struct streams *streams, bool is_urgent, struct err *err)
{
    struct buf data = {0}, message = {0};
    int status = stdin_replay_peek(&streams->input, streams->input_from, &data, err);
    streams->wants_input = !status && !data.size && !is_urgent;
    if (status >= 0 && !streams->wants_input) {
        WIRE_BEGIN(&message, stream_input, .data = buf_span(&data), .end = status);
        tell(streams, streams->run, &message, false);
    }
    buf_free(&data);
    return status < 0 ? -1 : 0;
}

static void tell_closed(struct streams *streams, int fd)
{
    struct buf message = {0};
    if (!streams->outputs[fd].is_closed || streams->has_told_closed[fd])
        return;
    streams->has_told_closed[fd] = true;
    WIRE_BEGIN(&message, stream_closed, .fd = (uint32_t)fd);
    tell(streams, streams->run, &message, false);
}

/* Until something has been shown, the command may have written what its reader would have had. */
static int watched_output(const struct streams *streams, int fd)
{
    const struct stdout_replay *output = &streams->outputs[fd];
    return output->kind == STREAM_PIPE && output->size && !output->is_closed ? fd : -1;
}

int streams_poll(struct streams *streams, int timeout_ms, struct err *err)
{
    for (uint64_t ends_at = clock_ms() + (uint64_t)timeout_ms, now; (now = clock_ms()) < ends_at;) {
        struct pollfd watched[] = {
            {.fd = streams->wants_input ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = watched_output(streams, STDOUT_FILENO)},
            {.fd = watched_output(streams, STDERR_FILENO)},
            {.fd = streams->signal_fd, .events = POLLIN},
            {.fd = streams->node_fd, .events = POLLIN}};
        poll(watched, COUNT_OF(watched), (int)MIN_OF(ends_at - now, INPUT_CHECK_MS));
        if (streams->stop_signal == SIGHUP && clock_ms() - streams->signalled_ms > HANG_UP_MS)
            streams->stop_signal = streams->stop_count = 0;
        if (watched[3].revents)
            pass_signals_on(streams);
        if (watched[4].revents)
            return 1;
        if (stdin_replay_check(&streams->input, err))
            return -1;
        if (watched[0].revents && send_input(streams, false, err))
            return -1;
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
            streams->outputs[fd].is_closed |= watched[fd].revents != 0;
            if (watched[fd].revents)
                tell_closed(streams, fd);
        }
    }
    return 0;
}

void streams_restart(struct streams *streams)
{
    if (streams->last_signal)
        fprintf(stderr,
                "mesh: the command starts again, without the signal that it was sent (%s)\n",
                strsignal(streams->last_signal));
    streams->last_signal = 0;
    streams->run = 0;
    streams->wants_input = false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        streams->has_told_closed[fd] = false;
        stdout_replay_restart(&streams->outputs[fd]);
    }
}

struct output_sink {
    struct streams *streams;
    struct stdout_replay *output;
};

static int write_piece(void *context, struct span piece, struct err *err)
{
    const struct output_sink *sink = context;
    stdout_replay_write(sink->output, piece, await_reader, sink->streams);
    errno = sink->output->error;
    return errno ? err_system(err, "its output cannot be written") : 0;
}

static int write_block(struct streams *streams, int fd, struct span block, struct err *err)
{
    struct output_sink sink = {streams, &streams->outputs[fd]};
    return block.size ? decompress_stream(block, LIMIT_RESULT, write_piece, &sink, err) : 0;
}

static int receive_output(struct streams *streams, const wire_value *message, struct err *err)
{
    struct stream_output output = WIRE_READ(stream_output, message);
    struct buf answer = {0};
    if (write_block(streams, STDOUT_FILENO, output.out, err) ||
        write_block(streams, STDERR_FILENO, output.errors, err))
        return -1;
    tell_closed(streams, STDOUT_FILENO);
    tell_closed(streams, STDERR_FILENO);
    wire_begin_message(&answer, STREAM_WRITTEN);
    tell(streams, streams->run, &answer, false);
    return 0;
}

void streams_note_run(struct streams *streams, uint64_t run)
{
    if (streams->run && run != streams->run)
        streams_restart(streams);
    streams->run = run;
}

int streams_receive(struct streams *streams, const wire_value *message, struct err *err)
{
    struct control_stream outer = WIRE_READ(control_stream, message);
    struct wire_doc doc;
    int status = 0;
    if (wire_parse(&doc, outer.stream, err))
        return -1;
    streams_note_run(streams, outer.run);
    if (wire_type(&doc.root) == STREAM_OUTPUT)
        status = receive_output(streams, &doc.root, err);
    if (wire_type(&doc.root) == STREAM_WANT_INPUT) {
        struct stream_want_input wanted = WIRE_READ(stream_want_input, &doc.root);
        streams->input_from = wanted.taken;
        status = stdin_replay_take(&streams->input, wanted.taken, err);
        if (!status)
            status = send_input(streams, wanted.urgent, err);
    }
    wire_doc_free(&doc);
    return status;
}

static int write_rest(struct streams *streams, int fd, struct span block,
                      const struct output_end *end, struct err *err)
{
    if (end->repeats)
        stdout_replay_restart(&streams->outputs[fd]);
    if (write_block(streams, fd, block, err))
        return -1;
    stdout_replay_finish(&streams->outputs[fd]);
    /* A lender must not choose where the next command writes over earlier output. */
    int64_t least_step =
        fcntl(fd, F_GETFL) & O_APPEND ? INT64_MIN : -(int64_t)streams->outputs[fd].size;
    if (end->offset_step && streams->outputs[fd].kind == STREAM_FILE)
        lseek(fd, (off_t)MAX_OF(end->offset_step, least_step), SEEK_CUR);
    return 0;
}

static int write_outputs(struct streams *streams, const struct result *result, struct err *err)
{
    if (write_rest(streams, STDOUT_FILENO, result->out, &result->out_end, err))
        return -1;
    return write_rest(streams, STDERR_FILENO, result->errors, &result->errors_end, err);
}

/* The command has gone on past a write that would have failed locally. */
static bool missed_closing(const struct streams *streams, const struct result *result)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if ((fd == STDOUT_FILENO ? result->out : result->errors).size &&
            streams->outputs[fd].is_closed && !streams->has_told_closed[fd])
            return true;
    return false;
}

static bool may_meet_closed_pipe(const struct streams *streams, const struct result *result, int fd)
{
    struct span block = fd == STDOUT_FILENO ? result->out : result->errors;
    struct pollfd reader = {.fd = fd};
    size_t size = 0;
    if (!block.size || streams->outputs[fd].kind != STREAM_PIPE)
        return false;
    decompress_size(block, LIMIT_RESULT, &size, NULL);
    return (size > PIPE_CAPACITY && !result->changes.count) || poll(&reader, 1, 0) == 1;
}

static bool is_needed(const struct change *change, bool with_optional)
{
    struct stat status;
    if (change->is_optional && change->kind == CHANGE_MAKE_DIR)
        return lstat(change->path, &status) || !S_ISDIR(status.st_mode);
    return with_optional || !change->is_optional;
}

static int apply_changes(const struct result *result, bool with_optional, struct err *err)
{
    struct result changes = {0};
    for (size_t i = 0; i < result->changes.count; i++)
        if (is_needed(&result->changes.items[i], with_optional))
            VEC_PUSH(changes.changes, result->changes.items[i]);
    int status = result_apply(&changes, err);
    free(changes.changes.items);
    return status;
}

/* One at a time, so that each is checked against what the one before has left. */
static int apply_changes_alone(const struct result *result, struct err *err)
{
    struct paths dirs;
    sigset_t all, before;
    if (!result->changes.count)
        return 0;
    int lock = paths_find_local(&dirs, NULL) ? -1 : open(dirs.local, O_RDONLY | O_CLOEXEC);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    flock(lock, LOCK_EX);
    int status = apply_changes(result, true, err);
    if (status == RESULT_CONFLICT)
        status = apply_changes(result, false, err);
    if (lock >= 0)
        close(lock);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

/* Whoever reads a command's last words may expect its files to be there. */
int streams_apply(struct streams *streams, const struct result *result, struct err *err)
{
    bool has_streamed =
        streams->outputs[STDOUT_FILENO].size || streams->outputs[STDERR_FILENO].size;
    bool is_output_first = may_meet_closed_pipe(streams, result, STDOUT_FILENO) ||
                           may_meet_closed_pipe(streams, result, STDERR_FILENO);
    if (stdin_replay_take(&streams->input, (uint64_t)result->input_taken, err))
        return -1;
    if (is_output_first && write_outputs(streams, result, err))
        return -1;
    if (is_output_first && !has_streamed && !streams->stop_signal &&
        missed_closing(streams, result))
        return err_set(err, "its output was closed before it had ended");
    int status = apply_changes_alone(result, err);
    if (status)
        return status;
    if (streams->input.kind == STREAM_FILE && result->input_taken)
        lseek(STDIN_FILENO, (off_t)result->input_taken, SEEK_CUR);
    if (!is_output_first && write_outputs(streams, result, err))
        return result->changes.count ? RESULT_IN_PART : -1;
    streams->end_signal = streams->has_dropped_output ? streams->stop_signal : (int)result->signal;
    return 0;
}
