#include "node/lender/sandbox_pool.h"
#include "node/host/sandbox_program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "node/daemon/work.h"
#include "node/io/exit_watch.h"
#include "node/io/send.h"
#include "node/lender/download.h"
#include "node/lender/lease.h"
#include "node/lender/task_priority.h"
#include "toolchain/sandbox/protocol.h"
#include "toolchain/sandbox/supervisor.h"
#include "toolchain/sandbox/zygote.h"

#define PROBE_SECONDS 10

static void on_nursery_died(void *context)
{
    struct lending *lending = context;
    lending->nursery_watch = NULL;
    worker_stop_all(lending);
    worker_end_nursery(lending);
    lending_advance(lending);
}

/* A fresh process, so that no sandbox has ever had the mesh key in its memory. */
static int start_nursery(struct lending *lending, struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        return err_system(err, "cannot start a sandbox");
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], SUPERVISOR_SOCKET_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *program = sandbox_program_path();
    int error = posix_spawn(&lending->nursery, program, &actions, &attributes,
                            (char *[]){"mesh", WORK_SUPERVISOR_ARGUMENT, NULL}, (char *[]){NULL});
    free(program);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    if (error) {
        close(pair[0]);
        lending->nursery = 0;
        errno = error;
        return err_system(err, "cannot start a sandbox");
    }
    lending->nursery_fd = pair[0];
    lending->nursery_watch =
        exit_watch_start(lending->loop, lending->nursery, on_nursery_died, lending);
    lending->session_yields = false;
    return 0;
}

void worker_end_nursery(struct lending *lending)
{
    if (!lending->nursery)
        return;
    if (lending->nursery_watch)
        exit_watch_cancel(lending->nursery_watch);
    close(lending->nursery_fd);
    exit_watch_kill(lending->loop, lending->nursery);
    lending->nursery = 0;
    ranking_apply(lending);
}

/* Returns the node's end of a new supervisor's socket. */
static int order_supervisor(struct lending *lending, struct err *err)
{
    int pair[2];
    /* Whoever cleans the disk may have taken the store's directories. */
    if (store_open(lending->options.local_dir, lending->store, sizeof lending->store, err) ||
        (!lending->nursery && start_nursery(lending, err)))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return err_system(err, "cannot start a sandbox");
    int status = nursery_order(lending->nursery_fd, pair[1], err);
    close(pair[1]);
    if (status)
        close(pair[0]);
    return status ? -1 : pair[0];
}

static void write_setup(struct buf *message, const struct lending *lending,
                        const struct shelf *shelf)
{
    struct wire_out out = wire_begin_message(message, SUPERVISOR_SETUP);
    wire_put_text(&out, "store", lending->store);
    wire_put_bytes(&out, "key", span_of(shelf->key, sizeof shelf->key));
    wire_put_uint(&out, "scratch_mb", MIN_OF(lending->total_mb / 4, LIMIT_SCRATCH / MIB));
}

static int converse_with_probe(struct lending *lending, int fd, struct err *err)
{
    struct buf message = {0};
    struct wire_doc ready;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PROBE_SECONDS},
               sizeof(struct timeval));
    write_setup(&message, lending, &(struct shelf){0});
    bool failed = frame_send(fd, buf_span(&message), err);
    for (int reply = SUPERVISOR_BORN; !failed && reply <= SUPERVISOR_READY; reply++)
        failed = frame_receive(fd, LIMIT_FRAME, &message, err);
    /* That only shows a busy PC, and the verdict would stand for as long as the node runs. */
    if (failed && err->number == EAGAIN) {
        *err = (struct err){0};
        failed = false;
    } else if (!(failed = failed || wire_parse(&ready, buf_span(&message), err))) {
        failed = wire_text(&ready.root, "reason", err->text, sizeof err->text);
        lending->powers.needs_pinning = wire_bool(&ready.root, "needs_pinning");
        wire_doc_free(&ready);
    }
    buf_free(&message);
    close(fd);
    return failed ? -1 : 0;
}

int worker_probe(struct lending *lending, struct err *err)
{
    int fd = order_supervisor(lending, err);
    bool failed = fd < 0 || converse_with_probe(lending, fd, err);
    worker_end_nursery(lending);
    return failed ? err_wrap(err, WORKER_CANNOT_SANDBOX) : 0;
}

/* Hanging up kills the sandbox. */
void worker_retire(struct worker *worker)
{
    struct lending *lending = worker->borrower->lending;
    for (size_t i = lending->workers.count; i--;)
        if (lending->workers.items[i] == worker)
            VEC_SWAP_REMOVE(lending->workers, i);
    if (worker->channel) {
        shutdown(worker->fd, SHUT_RDWR);
        channel_close(worker->channel);
    }
    free(worker);
}

void worker_stop_all(struct lending *lending)
{
    while (lending->holds.count)
        hold_hand_back(lending->holds.items[0], RETURN_FOR_OWNER);
    while (lending->workers.count)
        worker_retire(lending->workers.items[0]);
}

static void fail(struct worker *worker, const char *reason)
{
    if (worker->hold)
        hold_fail(worker->hold, reason);
    else
        worker_retire(worker);
}

static void pass_question_on(struct worker *worker, const wire_value *question)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_ASK);
    wire_put_uint(&out, "lease", worker->hold->lease);
    wire_put_bytes(&out, "path", wire_bytes(question, "path"));
    wire_put_bool(&out, "follow", wire_bool(question, "follow"));
    wire_put_uint(&out, "want", wire_uint(question, "want"));
    send_and_free(worker->borrower->channel, &message);
    worker->awaits_origin = true;
}

static void pass_sketch_on(struct worker *worker, const wire_value *sketch)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_SKETCH);
    wire_put_uint(&out, "lease", worker->hold->lease);
    wire_put_bytes(&out, "key", wire_bytes(sketch, "key"));
    wire_put_bool(&out, "portable", wire_bool(sketch, "portable"));
    wire_put_bool(&out, "maps_root", wire_bool(sketch, "maps_root"));
    wire_put_bytes(&out, "seen", wire_bytes(sketch, "seen"));
    send_and_free(worker->borrower->channel, &message);
    worker->awaits_origin = worker->hold->is_sketched = true;
}

static void pass_progress_on(const struct hold *hold, const wire_value *progress)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_PROGRESS);
    wire_put_uint(&out, "lease", hold->lease);
    wire_put_uint(&out, "cpu_ms", wire_uint(progress, "cpu_ms"));
    send_and_free(hold->borrower->channel, &message);
}

static void pass_checkpoint_on(const struct hold *hold, const wire_value *checkpoint)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_CHECKPOINT);
    wire_put_uint(&out, "lease", hold->lease);
    wire_put_bytes(&out, "seen", wire_bytes(checkpoint, "seen"));
    wire_put_bytes(&out, "stream", wire_bytes(checkpoint, "stream"));
    send_and_free(hold->borrower->channel, &message);
}

void worker_pass_stream(struct worker *worker, struct span stream)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_STREAM);
    wire_put_bytes(&out, "stream", stream);
    send_and_free(worker->channel, &message);
}

static void on_born(struct worker *worker, const wire_value *born)
{
    struct buf message = {0};
    worker->group = (pid_t)wire_u32(born, "group");
    ranking_prepare(worker, worker->hold ? worker->hold->slot : 0);
    write_setup(&message, worker->borrower->lending, &worker->borrower->shelf);
    send_and_free(worker->channel, &message);
    if (worker->hold)
        worker_run(worker, worker->hold);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct worker *worker = context;
    struct lending *lending = worker->borrower->lending;
    uint64_t type = wire_type(message);
    char reason[LIMIT_REASON];
    if ((type == SUPERVISOR_ASK || type == SUPERVISOR_FETCH) && worker->hold)
        worker->hold->asked_us = clock_us();
    if (type == SUPERVISOR_BORN && !worker->group) {
        on_born(worker, message);
    } else if (type == SUPERVISOR_READY && wire_text(message, "reason", reason, sizeof reason)) {
        fail(worker, reason);
    } else if (type == SUPERVISOR_READY) {
        lending->powers.needs_pinning = wire_bool(message, "needs_pinning");
    } else if (type == SUPERVISOR_ASK && worker->hold) {
        pass_question_on(worker, message);
    } else if (type == SUPERVISOR_SKETCH && worker->hold) {
        pass_sketch_on(worker, message);
    } else if (type == SUPERVISOR_CHECKPOINT && worker->hold) {
        pass_checkpoint_on(worker->hold, message);
    } else if (type == SUPERVISOR_PROGRESS && worker->hold) {
        worker->hold->cpu_ms = wire_u32(message, "cpu_ms");
        pass_progress_on(worker->hold, message);
    } else if (type == SUPERVISOR_FETCH) {
        download_for_worker(worker, message);
    } else if (type == SUPERVISOR_RESULT && worker->hold) {
        worker->hold->cpu_ms = wire_u32(message, "cpu_ms");
        hold_finish(worker->hold, message);
        if (wire_bool(message, "spent") || worker->is_stuck)
            worker_retire(worker);
    }
    lending_advance(lending);
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    struct worker *worker = context;
    struct lending *lending = worker->borrower->lending;
    worker->channel = NULL;
    fail(worker, "its sandbox died");
    lending_advance(lending);
}

struct worker *worker_acquire(struct borrower *borrower, struct err *err)
{
    static const struct channel_callbacks callbacks = {.received = on_message, .closed = on_closed};
    struct lending *lending = borrower->lending;
    struct worker *stalest = NULL;
    for (size_t i = lending->workers.count; i--;)
        if (lending->workers.items[i]->is_stuck && !lending->workers.items[i]->hold)
            worker_retire(lending->workers.items[i]);
    for (size_t i = 0; i < lending->workers.count; i++) {
        struct worker *worker = lending->workers.items[i];
        if (!worker->hold && worker->borrower == borrower)
            return worker;
        if (!worker->hold && (!stalest || worker->idle_since < stalest->idle_since))
            stalest = worker;
    }
    if (stalest && lending->workers.count >= 2 * (size_t)lending->options.slots + 2)
        worker_retire(stalest);

    bool had_nursery = lending->nursery;
    int fd = order_supervisor(lending, err);

    if (fd < 0)
        return NULL;
    if (!had_nursery)
        ranking_start(lending);
    struct worker *worker = mem_new(sizeof *worker);
    *worker =
        (struct worker){.borrower = borrower,
                        .channel = channel_adopt(lending->loop, fd, LIMIT_RESULT + LIMIT_FRAME),
                        .fd = fd,
                        .idle_since = uv_now(lending->loop)};
    channel_keep_in_memory(worker->channel);
    channel_listen(worker->channel, &callbacks, worker);
    VEC_PUSH(lending->workers, worker);
    return worker;
}

static void send_new_facts(struct worker *worker)
{
    const struct buf *log = &worker->borrower->fact_log;
    if (worker->facts_sent == log->size)
        return;
    struct span rest = span_of(log->data + worker->facts_sent, log->size - worker->facts_sent),
                frame;
    while (frame_take(&rest, SIZE_MAX, &frame, NULL) > 0)
        channel_send(worker->channel, frame);
    worker->facts_sent = log->size;
}

void worker_run(struct worker *worker, struct hold *hold)
{
    worker->hold = hold;
    if (!worker->group)
        return;
    ranking_prepare(worker, hold->slot);
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_RUN);
    wire_put_bool(&out, "clock_is_fixed", hold->clock_is_fixed);
    wire_put_bytes(&out, "mapping", buf_span(&hold->mapping));
    terms_write(&hold->terms, &out);
    task_write(&hold->task, &out);
    send_new_facts(worker);
    send_and_free(worker->channel, &message);
}

void worker_answer(struct worker *worker, const char *failure)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_ANSWER);
    if (failure)
        wire_put_text(&out, "reason", failure);
    if (worker->hold)
        worker->hold->is_sketched = false;
    if (worker->hold && worker->hold->asked_us) {
        worker->hold->fetch_us += clock_us() - worker->hold->asked_us;
        worker->hold->asked_us = 0;
    }
    worker->awaited_file = 0;
    worker->awaits_origin = false;
    send_new_facts(worker);
    send_and_free(worker->channel, &message);
}
