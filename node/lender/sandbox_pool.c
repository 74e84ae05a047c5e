#include "node/lender/sandbox_pool.h"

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
#include "node/host/paths.h"
#include "node/io/exit_watch.h"
#include "node/io/send.h"
#include "node/lender/download.h"
#include "node/lender/lease.h"
#include "node/lender/task_priority.h"
#include "toolchain/sandbox/protocol.h"
#include "toolchain/sandbox/supervisor.h"
#include "toolchain/sandbox/zygote.h"

#define PROBE_SECONDS 10

static void on_zygote_died(void *context)
{
    struct lender *lender = context;
    lender->zygote_watch = NULL;
    sandbox_pool_stop_all(lender);
    sandbox_pool_end_zygote(lender);
    lender_advance(lender);
}

/* A fresh process, so that no sandbox has ever had the mesh key in its memory. */
static int start_zygote(struct lender *lender, struct err *err)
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
    char *program = paths_sandbox_program();
    int error = posix_spawn(&lender->zygote, program, &actions, &attributes,
                            (char *[]){"mesh", WORK_SUPERVISOR_ARGUMENT, NULL}, (char *[]){NULL});
    free(program);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    if (error) {
        close(pair[0]);
        lender->zygote = 0;
        errno = error;
        return err_system(err, "cannot start a sandbox");
    }
    lender->zygote_fd = pair[0];
    lender->zygote_watch = exit_watch_start(lender->loop, lender->zygote, on_zygote_died, lender);
    lender->session_yields = false;
    return 0;
}

void sandbox_pool_end_zygote(struct lender *lender)
{
    if (!lender->zygote)
        return;
    if (lender->zygote_watch)
        exit_watch_cancel(lender->zygote_watch);
    close(lender->zygote_fd);
    exit_watch_kill(lender->loop, lender->zygote);
    lender->zygote = 0;
    renice_apply(lender);
}

/* Returns the node's end of a new supervisor's socket. */
static int order_supervisor(struct lender *lender, struct err *err)
{
    int pair[2];
    /* Whoever cleans the disk may have taken the store's directories. */
    if (cas_open(lender->options.local_dir, lender->cas_dir, sizeof lender->cas_dir, err) ||
        (!lender->zygote && start_zygote(lender, err)))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return err_system(err, "cannot start a sandbox");
    int status = zygote_spawn(lender->zygote_fd, pair[1], err);
    close(pair[1]);
    if (status)
        close(pair[0]);
    return status ? -1 : pair[0];
}

static void write_setup(struct buf *message, const struct lender *lender,
                        const struct cas_scope *cas_scope)
{
    struct wire_out out = wire_begin_message(message, SUPERVISOR_SETUP);
    wire_put_text(&out, "store", lender->cas_dir);
    wire_put_bytes(&out, "key", span_of(cas_scope->key, sizeof cas_scope->key));
    wire_put_uint(&out, "scratch_mb", MIN_OF(lender->total_mb / 4, LIMIT_SCRATCH / MIB));
}

static int converse_with_probe(struct lender *lender, int fd, struct err *err)
{
    struct buf message = {0};
    struct wire_doc ready;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PROBE_SECONDS},
               sizeof(struct timeval));
    write_setup(&message, lender, &(struct cas_scope){0});
    bool failed = frame_send(fd, buf_span(&message), err);
    for (int reply = SUPERVISOR_STARTED; !failed && reply <= SUPERVISOR_READY; reply++)
        failed = frame_receive(fd, LIMIT_FRAME, &message, err);
    /* That only shows a busy PC, and the verdict would stand for as long as the node runs. */
    if (failed && err->number == EAGAIN) {
        *err = (struct err){0};
        failed = false;
    } else if (!(failed = failed || wire_parse(&ready, buf_span(&message), err))) {
        failed = wire_text(&ready.root, "reason", err->text, sizeof err->text);
        lender->powers.needs_pinning = wire_bool(&ready.root, "needs_pinning");
        wire_doc_free(&ready);
    }
    buf_free(&message);
    close(fd);
    return failed ? -1 : 0;
}

int sandbox_pool_test(struct lender *lender, struct err *err)
{
    int fd = order_supervisor(lender, err);
    bool failed = fd < 0 || converse_with_probe(lender, fd, err);
    sandbox_pool_end_zygote(lender);
    return failed ? err_wrap(err, LENDER_CANNOT_SANDBOX) : 0;
}

/* Hanging up kills the sandbox. */
void sandbox_pool_retire(struct pooled_sandbox *sandbox)
{
    struct lender *lender = sandbox->conn->lender;
    for (size_t i = lender->sandboxes.count; i--;)
        if (lender->sandboxes.items[i] == sandbox)
            VEC_SWAP_REMOVE(lender->sandboxes, i);
    if (sandbox->channel) {
        shutdown(sandbox->fd, SHUT_RDWR);
        channel_close(sandbox->channel);
    }
    free(sandbox);
}

void sandbox_pool_stop_all(struct lender *lender)
{
    while (lender->leases.count)
        lease_return(lender->leases.items[0], RETURN_FOR_OWNER);
    while (lender->sandboxes.count)
        sandbox_pool_retire(lender->sandboxes.items[0]);
}

static void fail(struct pooled_sandbox *sandbox, const char *reason)
{
    if (sandbox->lease)
        lease_fail(sandbox->lease, reason);
    else
        sandbox_pool_retire(sandbox);
}

static void pass_question_on(struct pooled_sandbox *sandbox, const wire_value *question)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_ASK);
    wire_put_uint(&out, "lease", sandbox->lease->id);
    wire_put_bytes(&out, "path", wire_bytes(question, "path"));
    wire_put_bool(&out, "follow", wire_bool(question, "follow"));
    wire_put_uint(&out, "want", wire_uint(question, "want"));
    send_and_free(sandbox->conn->channel, &message);
    sandbox->awaits_origin = true;
}

static void pass_cpp_key_on(struct pooled_sandbox *sandbox, const wire_value *sketch)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_CPP_KEY);
    wire_put_uint(&out, "lease", sandbox->lease->id);
    wire_put_bytes(&out, "key", wire_bytes(sketch, "key"));
    wire_put_bool(&out, "portable", wire_bool(sketch, "portable"));
    wire_put_bool(&out, "maps_root", wire_bool(sketch, "maps_root"));
    wire_put_bytes(&out, "seen", wire_bytes(sketch, "seen"));
    send_and_free(sandbox->conn->channel, &message);
    sandbox->awaits_origin = sandbox->lease->awaits_cache = true;
}

static void pass_progress_on(const struct lease *lease, const wire_value *progress)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_PROGRESS);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_uint(&out, "cpu_ms", wire_uint(progress, "cpu_ms"));
    send_and_free(lease->conn->channel, &message);
}

static void pass_checkpoint_on(const struct lease *lease, const wire_value *checkpoint)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_CHECKPOINT);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_bytes(&out, "seen", wire_bytes(checkpoint, "seen"));
    wire_put_bytes(&out, "stream", wire_bytes(checkpoint, "stream"));
    send_and_free(lease->conn->channel, &message);
}

void sandbox_pool_pass_stream(struct pooled_sandbox *sandbox, struct span stream)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_STREAM);
    wire_put_bytes(&out, "stream", stream);
    send_and_free(sandbox->channel, &message);
}

static void on_born(struct pooled_sandbox *sandbox, const wire_value *born)
{
    struct buf message = {0};
    sandbox->group = (pid_t)wire_u32(born, "group");
    renice_prepare(sandbox, sandbox->lease ? sandbox->lease->slot : 0);
    write_setup(&message, sandbox->conn->lender, &sandbox->conn->cas_scope);
    send_and_free(sandbox->channel, &message);
    if (sandbox->lease)
        sandbox_pool_run(sandbox, sandbox->lease);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct pooled_sandbox *sandbox = context;
    struct lender *lender = sandbox->conn->lender;
    uint64_t type = wire_type(message);
    char reason[LIMIT_REASON];
    if ((type == SUPERVISOR_ASK || type == SUPERVISOR_FETCH) && sandbox->lease)
        sandbox->lease->asked_us = clock_us();
    if (type == SUPERVISOR_STARTED && !sandbox->group) {
        on_born(sandbox, message);
    } else if (type == SUPERVISOR_READY && wire_text(message, "reason", reason, sizeof reason)) {
        fail(sandbox, reason);
    } else if (type == SUPERVISOR_READY) {
        lender->powers.needs_pinning = wire_bool(message, "needs_pinning");
    } else if (type == SUPERVISOR_ASK && sandbox->lease) {
        pass_question_on(sandbox, message);
    } else if (type == SUPERVISOR_CPP_KEY && sandbox->lease) {
        pass_cpp_key_on(sandbox, message);
    } else if (type == SUPERVISOR_CHECKPOINT && sandbox->lease) {
        pass_checkpoint_on(sandbox->lease, message);
    } else if (type == SUPERVISOR_PROGRESS && sandbox->lease) {
        sandbox->lease->cpu_ms = wire_u32(message, "cpu_ms");
        pass_progress_on(sandbox->lease, message);
    } else if (type == SUPERVISOR_FETCH) {
        download_for_sandbox(sandbox, message);
    } else if (type == SUPERVISOR_RESULT && sandbox->lease) {
        sandbox->lease->cpu_ms = wire_u32(message, "cpu_ms");
        hold_finish(sandbox->lease, message);
        if (wire_bool(message, "spent") || sandbox->is_stuck)
            sandbox_pool_retire(sandbox);
    }
    lender_advance(lender);
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    struct pooled_sandbox *sandbox = context;
    struct lender *lender = sandbox->conn->lender;
    sandbox->channel = NULL;
    fail(sandbox, "its sandbox died");
    lender_advance(lender);
}

struct pooled_sandbox *sandbox_pool_acquire(struct origin_conn *conn, struct err *err)
{
    static const struct channel_callbacks callbacks = {.received = on_message, .closed = on_closed};
    struct lender *lender = conn->lender;
    struct pooled_sandbox *stalest = NULL;
    for (size_t i = lender->sandboxes.count; i--;)
        if (lender->sandboxes.items[i]->is_stuck && !lender->sandboxes.items[i]->lease)
            sandbox_pool_retire(lender->sandboxes.items[i]);
    for (size_t i = 0; i < lender->sandboxes.count; i++) {
        struct pooled_sandbox *sandbox = lender->sandboxes.items[i];
        if (!sandbox->lease && sandbox->conn == conn)
            return sandbox;
        if (!sandbox->lease && (!stalest || sandbox->idle_since < stalest->idle_since))
            stalest = sandbox;
    }
    if (stalest && lender->sandboxes.count >= 2 * (size_t)lender->options.slots + 2)
        sandbox_pool_retire(stalest);

    bool had_zygote = lender->zygote;
    int fd = order_supervisor(lender, err);

    if (fd < 0)
        return NULL;
    if (!had_zygote)
        renice_start(lender);
    struct pooled_sandbox *sandbox = mem_new(sizeof *sandbox);
    *sandbox = (struct pooled_sandbox){
        .conn = conn,
        .channel = channel_adopt(lender->loop, fd, LIMIT_RESULT + LIMIT_FRAME),
        .fd = fd,
        .idle_since = uv_now(lender->loop)};
    channel_keep_in_memory(sandbox->channel);
    channel_listen(sandbox->channel, &callbacks, sandbox);
    VEC_PUSH(lender->sandboxes, sandbox);
    return sandbox;
}

static void send_new_facts(struct pooled_sandbox *sandbox)
{
    const struct buf *log = &sandbox->conn->fact_log;
    if (sandbox->facts_sent == log->size)
        return;
    struct span rest = span_of(log->data + sandbox->facts_sent, log->size - sandbox->facts_sent),
                frame;
    while (frame_take(&rest, SIZE_MAX, &frame, NULL) > 0)
        channel_send(sandbox->channel, frame);
    sandbox->facts_sent = log->size;
}

void sandbox_pool_run(struct pooled_sandbox *sandbox, struct lease *lease)
{
    sandbox->lease = lease;
    if (!sandbox->group)
        return;
    renice_prepare(sandbox, lease->slot);
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_RUN);
    wire_put_bool(&out, "clock_is_fixed", lease->clock_is_fixed);
    wire_put_bytes(&out, "mapping", buf_span(&lease->spec));
    cache_params_write(&lease->params, &out);
    task_write(&lease->task, &out);
    send_new_facts(sandbox);
    send_and_free(sandbox->channel, &message);
}

void sandbox_pool_answer(struct pooled_sandbox *sandbox, const char *failure)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, SUPERVISOR_ANSWER);
    if (failure)
        wire_put_text(&out, "reason", failure);
    if (sandbox->lease)
        sandbox->lease->awaits_cache = false;
    if (sandbox->lease && sandbox->lease->asked_us) {
        sandbox->lease->fetch_us += clock_us() - sandbox->lease->asked_us;
        sandbox->lease->asked_us = 0;
    }
    sandbox->awaited_file = 0;
    sandbox->awaits_origin = false;
    send_new_facts(sandbox);
    send_and_free(sandbox->channel, &message);
}
