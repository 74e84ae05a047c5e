#include "node/lender/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/frame.h"
#include "node/exit_watch.h"
#include "node/lender/download.h"
#include "node/lender/hold.h"
#include "node/peer_protocol.h"
#include "node/send.h"
#include "node/work.h"
#include "toolchain/sandbox/protocol.h"
#include "toolchain/sandbox/supervisor.h"

/* A fresh process, so that no sandbox has ever had the key in its memory. */
static int spawn(pid_t *pid, struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return err_system(err, "cannot start a sandbox");
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], SUPERVISOR_SOCKET_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int error = posix_spawn(pid, "/proc/self/exe", &actions, &attributes,
                            (char *[]){"mesh", WORK_SUPERVISOR_ARGUMENT, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    if (!error)
        return pair[0];
    close(pair[0]);
    errno = error;
    return err_system(err, "cannot start a sandbox");
}

static void write_setup(struct buf *message, const char *store, const char *origin)
{
    uint64_t memory_mb = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / MIB;
    struct wire_out out = wire_begin_message(message, SUPERVISOR_SETUP);
    wire_put_text(&out, "store", store);
    wire_put_text(&out, "origin", origin);
    wire_put_uint(&out, "scratch_mb", MIN_OF(memory_mb / 4, LIMIT_SCRATCH / MIB));
}

int worker_probe(const struct lending *lending, struct err *err)
{
    pid_t pid = 0;
    struct buf message = {0};
    struct wire_doc reply;
    int fd = spawn(&pid, err);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 20},
               sizeof(struct timeval));
    write_setup(&message, lending->store, "none");
    bool failed = frame_send(fd, buf_span(&message), err) ||
                  frame_receive(fd, LIMIT_FRAME, &message, err) ||
                  wire_parse(&reply, buf_span(&message), err);
    if (!failed) {
        failed = wire_text(&reply.root, "reason", err->text, sizeof err->text);
        wire_doc_free(&reply);
    }
    buf_free(&message);
    close(fd);
    exit_watch_kill(lending->loop, pid);
    return failed ? err_wrap(err, "it cannot sandbox tasks") : 0;
}

void worker_retire(struct worker *worker)
{
    struct lending *lending = worker->borrower->lending;
    for (size_t i = lending->workers.count; i--;)
        if (lending->workers.items[i] == worker)
            VEC_SWAP_REMOVE(lending->workers, i);
    if (worker->channel)
        channel_close(worker->channel);
    exit_watch_kill(lending->loop, worker->pid);
    free(worker);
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

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct worker *worker = context;
    struct lending *lending = worker->borrower->lending;
    uint64_t type = wire_type(message);
    char reason[LIMIT_REASON];
    if (type == SUPERVISOR_READY && wire_text(message, "reason", reason, sizeof reason)) {
        fail(worker, reason);
    } else if (type == SUPERVISOR_ASK && worker->hold) {
        pass_question_on(worker, message);
    } else if (type == SUPERVISOR_FETCH) {
        download_for_worker(worker, message);
    } else if (type == SUPERVISOR_RESULT && worker->hold) {
        hold_finish(worker->hold, message);
        if (wire_bool(message, "spent"))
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
    for (size_t i = 0; i < lending->workers.count; i++) {
        struct worker *worker = lending->workers.items[i];
        if (!worker->hold && worker->borrower == borrower)
            return worker;
        if (!worker->hold && (!stalest || worker->idle_since < stalest->idle_since))
            stalest = worker;
    }
    if (stalest && lending->workers.count >= 2 * (size_t)lending->options.slots + 2)
        worker_retire(stalest);

    pid_t pid = 0;
    int fd = spawn(&pid, err);
    if (fd < 0)
        return NULL;
    struct worker *worker = mem_new(sizeof *worker);
    struct buf message = {0};
    *worker =
        (struct worker){.borrower = borrower,
                        .channel = channel_adopt(lending->loop, fd, LIMIT_RESULT + LIMIT_FRAME),
                        .pid = pid,
                        .idle_since = uv_now(lending->loop)};
    channel_listen(worker->channel, &callbacks, worker);
    VEC_PUSH(lending->workers, worker);
    write_setup(&message, lending->store, borrower->shelf.origin);
    send_and_free(worker->channel, &message);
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
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_RUN);
    worker->hold = hold;
    wire_put_bool(&out, "clock_is_fixed", hold->clock_is_fixed);
    wire_put_uint(&out, "slot", hold->slot);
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
    worker->awaited_file = 0;
    worker->awaits_origin = false;
    send_new_facts(worker);
    send_and_free(worker->channel, &message);
}
