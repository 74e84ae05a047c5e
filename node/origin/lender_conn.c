#include "node/origin/lender_conn.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/writer.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/generic_task.h"
#include "node/origin/relay_chain.h"
#include "node/origin/remote_result.h"
#include "node/origin/request.h"
#include "node/proto/peer.h"

void lender_conn_disconnect(struct lender_conn *conn, bool has_failed)
{
    struct origin *origin = conn->origin;
    for (size_t i = 0; i < conn->lender->leases.count; i++)
        buildlog_lease_ended(conn->lender->leases.items[i], ATTEMPT_PEER_LOST);
    dispatch_disconnect(&origin->dispatch, uv_now(origin->loop), conn->lender, has_failed);
    if (conn->channel)
        channel_close(conn->channel);
    if (conn->fact_sync && !--origin->connections)
        chunk_cache_clear(&origin->chunks);
    if (conn->fact_sync)
        fact_sync_free(conn->fact_sync);
    prefetch_state_free(&conn->prefetch);
    upload_free(&conn->upload);
    free(conn->copies.items);
    chunk_reader_clear(&conn->large_result);
    *conn = (struct lender_conn){.origin = origin,
                                 .member = conn->member,
                                 .lender = conn->lender,
                                 .architecture = conn->architecture};
}

static void fail(struct lender_conn *conn, const char *why)
{
    bool was_needed = conn->lender->leases.count || conn->owes_answer;
    if (was_needed)
        log_info("lost %s, which held %zu tasks: %s", conn->member.status.name,
                 conn->lender->leases.count, why);
    lender_conn_disconnect(conn, was_needed);
}

static void send_facts(void *context, struct span sealed)
{
    struct lender_conn *conn = context;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_FACTS);
    wire_put_bytes(&out, "facts", sealed);
    send_and_free(conn->channel, &message);
}

/* Brings the lender's picture up to date first, so that what follows builds on the truth. */
static struct prefetch_ctx begin_telling(struct lender_conn *conn,
                                         const struct dispatch_lease *lease)
{
    const struct request *request = lease->job->owner;
    file_cache_catch_up(conn->origin->file_cache);
    fact_sync_correct(conn->fact_sync);
    return (struct prefetch_ctx){conn->origin->prefetch_history, &conn->prefetch, conn->fact_sync,
                                 &request->task, &request->plan};
}

static void grant(struct lender_conn *conn, struct dispatch_lease *lease)
{
    struct prefetch_ctx forecast = begin_telling(conn, lease);
    log_debug("%s takes %s%s", conn->member.status.name, path_name(plan_name(forecast.plan)),
              lease->is_started ? "" : " ahead");
    prefetch_prepare(&forecast);
    fact_sync_flush(conn->fact_sync);

    const struct request *request = lease->job->owner;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_TASK);

    wire_put_uint(&out, "lease", lease->id);
    wire_put_text(&out, "user", conn->origin->user);
    wire_put_uint(&out, "expected_mb", lease->job->expected_mb);
    wire_put_bool(&out, "clock_is_fixed",
                  forecast.plan->clock_is_fixed || forecast.plan->stamps_modules);
    wire_put_bool(&out, "speculative", lease->job->is_speculative);
    if (request->spot_check)
        wire_put_bool(&out, "spot_check", true);
    conn->was_told_speculative = lease->job->is_speculative;
    arch_match_add_spec(conn, lease, &out);
    cache_params_write(&request->cache.params, &out);
    struct task task = *forecast.task;
    task.processor_differs = conn->lender->cpu_differs;
    task.must_hold_throughout = generic_task_must_hold_throughout(request);
    task.inheritance.pid_serial = conn->origin->pid_serial += task.is_generic;
    if (task.shows_lender_name)
        text_copy(task.credentials.host, sizeof task.credentials.host, conn->member.status.name);
    task_write(&task, &out);
    send_and_free(conn->channel, &message);
    /* A first grant is slow to prepare, and other lenders' may follow in this turn. */
    if (!conn->lender->is_warm)
        channel_push(conn->channel);
    if (!conn->lender->is_own)
        conn->origin->options.borrowed(conn->origin->options.context);
}

static void on_steal(struct lender_conn *conn, const wire_value *message)
{
    struct origin *origin = conn->origin;
    bool ahead = wire_uint(message, "ahead");
    conn->lender->cpu_differs = wire_uint(message, "cpu") != origin->processor;
    uint32_t spare_mb = wire_u32(message, "room_mb");
    conn->lender->spare_mb =
        conn->lender->is_own ? MIN_OF(conn->lender->spare_mb, spare_mb) : spare_mb;
    conn->lender->is_in_use = wire_bool(message, "present");
    arch_match_review(origin);
    struct dispatch_lease *lease =
        dispatch_steal(&origin->dispatch, uv_now(origin->loop), conn->lender, ahead);
    if (lease)
        grant(conn, lease);
    else
        send_brief(conn->channel, PEER_NONE, "ahead", ahead);
}

static void on_ask(struct lender_conn *conn, const struct dispatch_lease *lease,
                   const wire_value *message)
{
    char path[LIMIT_PATH];
    uint64_t want = wire_uint(message, "want");
    if (wire_text(message, "path", path, sizeof path) && path[0] == '/' && want <= WANT_LISTING) {
        struct prefetch_ctx forecast = begin_telling(conn, lease);
        log_debug("%s asks for %s", conn->member.status.name, path);
        prefetch_answer(&forecast, path, wire_bool(message, "follow"), (enum fact_want)want);
        fact_sync_flush(conn->fact_sync);
    }
    send_brief(conn->channel, PEER_ANSWER, "lease", lease->id);
}

static void on_drained(void *context)
{
    struct lender_conn *conn = context;
    upload_pump(&conn->upload, conn->fact_sync, &conn->origin->chunks, conn->channel);
}

static void on_fetch(struct lender_conn *conn, const wire_value *message)
{
    const wire_value *ids = wire_get(message, "ids");
    if (!upload_has_space(&conn->upload, wire_count(ids))) {
        fail(conn, "it asked for too many files");
        return;
    }
    bool may_refer = !wire_bool(message, "direct");
    uint64_t offset = wire_uint(message, "from");
    for (size_t i = 0; i < wire_count(ids); i++) {
        uint32_t id = (uint32_t)wire_as_uint(wire_at(ids, i));
        const struct cached_path *file = fact_sync_fetchable(conn->fact_sync, id);
        if (!file || !may_refer || !relay_chain_refer(conn, file))
            upload_add(&conn->upload, id, file, offset);
    }
    on_drained(conn);
}

static void on_chunk(struct lender_conn *conn, const wire_value *message)
{
    struct chunk chunk = WIRE_READ(chunk, message);
    struct dispatch_lease *lease = dispatch_find_lease(conn->lender, chunk.id);
    struct err why = {0};
    conn->large_result.discards |= !lease;
    if (chunk_reader_add(&conn->large_result, &chunk, LIMIT_RESULT, &why) < 0) {
        fail(conn, "its result is too large, or its chunks do not add up");
    } else if (lease && conn->large_result.discards) {
        /* The lender is not to blame, and another's result would not fit either. */
        struct request *request = lease->job->owner;
        buildlog_lease_ended(lease, ATTEMPT_REFUSED);
        dispatch_end_lease(&conn->origin->dispatch, uv_now(conn->origin->loop), lease,
                           LEASE_FINISHED);
        request_fall_back(
            request, reason_format(REASON_DISK, "%s: %s", reason_of(REASON_DISK).text, why.text));
    }
}

/* `lease` is NULL if it was cancelled while this was on its way. */
static void on_result(struct lender_conn *conn, struct dispatch_lease *lease,
                      const wire_value *message)
{
    struct chunk_reader *large = &conn->large_result;
    struct span result =
        large->size ? buf_span(&large->bytes) : WIRE_READ(peer_result, message).outcome;
    if (lease && !arch_match_on_result(conn, lease, message))
        remote_result_on_result(conn, lease, message, result);
    chunk_reader_clear(large);
}

static void on_return(struct lender_conn *conn, struct dispatch_lease *lease, uint64_t cause)
{
    struct dispatch *dispatch = &conn->origin->dispatch;
    /* The owner may have taken the memory, or the task: in time it finds no lender big enough. */
    if (cause == RETURN_FOR_MEMORY)
        dispatch_expect_memory(dispatch, lease->job,
                               2 * MIN_OF(lease->job->expected_mb + 1, UINT32_MAX / 4));
    buildlog_lease_ended(lease, ATTEMPT_HANDED_BACK);
    dispatch_end_lease(dispatch, uv_now(conn->origin->loop), lease, LEASE_RETURNED);
}

static void on_started(struct dispatch_lease *lease, uint64_t now)
{
    buildlog_lent(lease);
    dispatch_lease_started(lease, now);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct lender_conn *conn = context;
    struct origin *origin = conn->origin;
    struct dispatch_lease *lease = dispatch_find_lease(conn->lender, wire_uint(message, "lease"));
    uint64_t type = wire_type(message), now = uv_now(origin->loop);
    conn->owes_answer = false;
    if (type == PEER_STEAL)
        on_steal(conn, message);
    else if (type == PEER_FETCH)
        on_fetch(conn, message);
    else if (type == CHUNK)
        on_chunk(conn, message);
    else if (type == PEER_RESULT)
        on_result(conn, lease, message);
    else if (type == PEER_ASK && lease)
        on_ask(conn, lease, message);
    else if (type == PEER_CPP_KEY && lease)
        remote_result_on_cpp_key(conn, lease, message);
    else if (type == PEER_CHECKPOINT && lease)
        remote_result_on_checkpoint(conn, lease, message);
    else if (type == PEER_STARTED && lease)
        on_started(lease, now);
    else if (type == PEER_PROGRESS && lease)
        dispatch_lease_progress(lease, now, arch_match_cpu_ms(lease, message));
    else if (type == PEER_RETURN && lease)
        on_return(conn, lease, wire_uint(message, "cause"));
    origin_advance(origin);
}

bool lender_conn_is_trusted(const struct lender_conn *conn)
{
    const struct trust *trust = conn->origin->options.trust;
    const struct channel_peer *peer = conn->is_open ? channel_peer(conn->channel) : NULL;
    return trust_suffices(trust_of(trust, &conn->member.status.host, &conn->member.address)) &&
           (!peer || trust_suffices(trust_of(trust, &peer->host, &peer->address)));
}

/* So far the peer has been sent only wakes. */
static void on_opened(void *context)
{
    struct lender_conn *conn = context;
    const struct channel_peer *peer = channel_peer(conn->channel);
    conn->is_open = true;
    if (trust_is_implied_at(&peer->address))
        trust_imply(conn->origin->options.trust, &peer->host);
    if (lender_conn_is_trusted(conn))
        return;
    fail(conn, "it does not hold the host key of a PC that is accepted");
    origin_advance(conn->origin);
}

static void on_closed(void *context, const char *why)
{
    struct lender_conn *conn = context;
    conn->channel = NULL;
    fail(conn, why);
    origin_advance(conn->origin);
}

static int dial_own_lender(void *context, const struct address *to, const struct mesh_key **key,
                           struct err *err)
{
    (void)to, (void)key;
    const struct origin_options *options = context;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return err_system(err, "socketpair");
    options->accept_own(options->context, ends[1]);
    return ends[0];
}

static void connect_to_lender(struct lender_conn *conn)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_message, .drained = on_drained, .closed = on_closed};
    struct origin *origin = conn->origin;
    struct channel_credentials credentials = *origin->options.credentials;
    if (conn->lender->is_own) {
        credentials.dial = dial_own_lender;
        credentials.dial_context = &origin->options;
    }
    origin->connections++;
    conn->fact_sync = fact_sync_new(origin_file_cache(origin), send_facts, conn);
    conn->channel = channel_connect(origin->loop, &conn->member.address, &credentials);
    channel_listen(conn->channel, &callbacks, conn);
}

static void wake(void *owner)
{
    struct lender_conn *conn = owner;
    if (!conn->channel)
        connect_to_lender(conn);
    if (!conn->owes_answer && !conn->lender->leases.count)
        conn->expecting_since = uv_now(conn->origin->loop);
    conn->owes_answer = true;
    conn->was_told_speculative = !conn->origin->dispatch.queue.count;
    send_brief(conn->channel, PEER_WAKE, "speculative", conn->was_told_speculative);
}

void lender_conn_resume(struct lender_conn *conn)
{
    connect_to_lender(conn);
    send_brief(conn->channel, PEER_BEAT, NULL, 0);
}

void lender_conn_note_awaited(struct lender_conn *conn)
{
    if (conn->was_told_speculative && conn->lender->state == LENDER_AWAKE && !conn->lender->is_own)
        wake(conn);
}

void lender_conn_promote(struct job *job)
{
    dispatch_promote(job);
    for (size_t i = 0; i < COUNT_OF(job->leases) && job->leases[i]; i++) {
        const struct lender_conn *conn = job->leases[i]->lender->owner;
        send_brief(conn->channel, PEER_AWAITED, "lease", job->leases[i]->id);
    }
}

static void cancel(void *owner, uint64_t lease_id)
{
    struct lender_conn *conn = owner;
    send_brief(conn->channel, PEER_CANCEL, "lease", lease_id);
}

const struct dispatch_callbacks lender_conn_dispatch_callbacks = {wake, cancel};

/* An awake lender is expected to steal when it can, so a lost one would pass for a busy one. */
static bool needs_reminder(const struct lender_conn *conn, uint64_t now)
{
    const struct dispatch *dispatch = &conn->origin->dispatch;
    return conn->channel && !conn->owes_answer && !conn->lender->leases.count &&
           conn->lender->state == LENDER_AWAKE &&
           (dispatch->queue.count || dispatch->speculative.count) &&
           now - channel_last_heard(conn->channel) >= PEER_BEAT_MS;
}

void lender_conn_tick(struct lender_conn *conn)
{
    uint64_t now = uv_now(conn->origin->loop);
    if (needs_reminder(conn, now))
        wake(conn);
    if (!conn->channel || (!conn->owes_answer && !conn->lender->leases.count))
        return;
    uint64_t heard = channel_last_heard(conn->channel);
    if (now - MAX_OF(heard, conn->expecting_since) > PEER_LEASE_MS) {
        fail(conn, "it has fallen silent");
    } else if (now - conn->beaten_at >= PEER_ORIGIN_SILENCE_MS / 4) {
        conn->beaten_at = now;
        send_brief(conn->channel, PEER_BEAT, NULL, 0);
    }
}
