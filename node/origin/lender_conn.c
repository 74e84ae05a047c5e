#include "node/origin/lender_conn.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/writer.h"
#include "node/origin/arch_match.h"
#include "node/origin/generic_task.h"
#include "node/origin/request.h"
#include "node/origin/remote_result.h"
#include "node/origin/relay_chain.h"
#include "node/proto/peer.h"
#include "node/io/send.h"

void loan_disconnect(struct loan *loan, bool has_failed)
{
    struct origin *origin = loan->origin;
    for (size_t i = 0; i < loan->lender->leases.count; i++)
        logbook_lease_ended(loan->lender->leases.items[i], FATE_PEER_LOST);
    dispatch_disconnect(&origin->dispatch, uv_now(origin->loop), loan->lender, has_failed);
    if (loan->channel)
        channel_close(loan->channel);
    if (loan->feed && !--origin->connections)
        block_cache_clear(&origin->blocks);
    if (loan->feed)
        feed_free(loan->feed);
    foresight_free(&loan->foresight);
    upload_free(&loan->upload);
    free(loan->copies.items);
    buf_free(&loan->parts);
    *loan = (struct loan){.origin = origin,
                          .member = loan->member,
                          .lender = loan->lender,
                          .architecture = loan->architecture};
}

static void fail(struct loan *loan, const char *why)
{
    bool was_needed = loan->lender->leases.count || loan->owes_answer;
    if (was_needed)
        log_info("lost %s, which held %zu tasks: %s", loan->member.vitals.name,
                 loan->lender->leases.count, why);
    loan_disconnect(loan, was_needed);
}

static void send_facts(void *context, struct span sealed)
{
    struct loan *loan = context;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_FACTS);
    wire_put_bytes(&out, "facts", sealed);
    send_and_free(loan->channel, &message);
}

/* Brings the lender's picture up to date first, so that what follows builds on the truth. */
static struct forecast begin_telling(struct loan *loan, const struct lease *lease)
{
    const struct request *request = lease->job->owner;
    catalog_catch_up(loan->origin->catalog);
    feed_correct(loan->feed);
    return (struct forecast){loan->origin->habits, &loan->foresight, loan->feed, &request->task,
                             &request->plan};
}

static void grant(struct loan *loan, struct lease *lease)
{
    struct forecast forecast = begin_telling(loan, lease);
    log_debug("%s takes %s%s", loan->member.vitals.name, path_name(plan_name(forecast.plan)),
              lease->is_started ? "" : " ahead");
    foresight_prepare(&forecast);
    feed_flush(loan->feed);

    const struct request *request = lease->job->owner;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_TASK);

    wire_put_uint(&out, "lease", lease->id);
    wire_put_text(&out, "user", loan->origin->user);
    wire_put_uint(&out, "expected_mb", lease->job->expected_mb);
    wire_put_bool(&out, "clock_is_fixed",
                  forecast.plan->clock_is_fixed || forecast.plan->stamps_modules);
    wire_put_bool(&out, "speculative", lease->job->is_speculative);
    if (request->spot_check)
        wire_put_bool(&out, "spot_check", true);
    loan->was_told_speculative = lease->job->is_speculative;
    abroad_brief(loan, lease, &out);
    terms_write(&request->recall.terms, &out);
    struct task task = *forecast.task;
    task.processor_differs = loan->lender->cpu_differs;
    task.must_hold_throughout = errand_must_hold_throughout(request);
    task.inheritance.pid_serial = loan->origin->pid_serial += task.is_general;
    if (task.shows_lender_name)
        text_copy(task.persona.host, sizeof task.persona.host, loan->member.vitals.name);
    task_write(&task, &out);
    send_and_free(loan->channel, &message);
    /* A first grant is slow to prepare, and other lenders' may follow in this turn. */
    if (!loan->lender->is_warm)
        channel_push(loan->channel);
    if (!loan->lender->is_own)
        loan->origin->options.borrowed(loan->origin->options.context);
}

static void on_steal(struct loan *loan, const wire_value *message)
{
    struct origin *origin = loan->origin;
    bool ahead = wire_uint(message, "ahead");
    loan->lender->cpu_differs = wire_uint(message, "cpu") != origin->processor;
    uint32_t room_mb = wire_u32(message, "room_mb");
    loan->lender->room_mb = loan->lender->is_own ? MIN_OF(loan->lender->room_mb, room_mb) : room_mb;
    loan->lender->is_in_use = wire_bool(message, "present");
    abroad_review(origin);
    struct lease *lease =
        dispatch_steal(&origin->dispatch, uv_now(origin->loop), loan->lender, ahead);
    if (lease)
        grant(loan, lease);
    else
        send_brief(loan->channel, PEER_NONE, "ahead", ahead);
}

static void on_ask(struct loan *loan, const struct lease *lease, const wire_value *message)
{
    char path[LIMIT_PATH];
    uint64_t want = wire_uint(message, "want");
    if (wire_text(message, "path", path, sizeof path) && path[0] == '/' && want <= WANT_LISTING) {
        struct forecast forecast = begin_telling(loan, lease);
        log_debug("%s asks for %s", loan->member.vitals.name, path);
        foresight_answer(&forecast, path, wire_bool(message, "follow"), (enum want)want);
        feed_flush(loan->feed);
    }
    send_brief(loan->channel, PEER_ANSWER, "lease", lease->id);
}

static void on_drained(void *context)
{
    struct loan *loan = context;
    upload_pump(&loan->upload, loan->feed, &loan->origin->blocks, loan->channel);
}

static void on_fetch(struct loan *loan, const wire_value *message)
{
    const wire_value *ids = wire_get(message, "ids");
    if (!upload_has_room(&loan->upload, wire_count(ids))) {
        fail(loan, "it asked for too many files");
        return;
    }
    bool may_refer = wire_bool(message, "relays") && !wire_bool(message, "direct");
    uint64_t offset = wire_uint(message, "from");
    loan->upload.takes_bundles |= wire_bool(message, "bundles");
    for (size_t i = 0; i < wire_count(ids); i++) {
        uint32_t id = (uint32_t)wire_as_uint(wire_at(ids, i));
        const struct item *file = feed_licensed_file(loan->feed, id);
        if (!file || !may_refer || !referral_send(loan, file))
            upload_add(&loan->upload, id, file, offset);
    }
    on_drained(loan);
}

/* The lender is not to blame, and another's result would not fit either. */
static void decline_result(struct loan *loan, struct lease *lease, const struct err *why)
{
    struct request *request = lease->job->owner;
    buf_free(&loan->parts);
    logbook_lease_ended(lease, FATE_REFUSED);
    dispatch_end_lease(&loan->origin->dispatch, uv_now(loan->origin->loop), lease, LEASE_FINISHED);
    request_send_home(request,
                      reason_format(REASON_DISK, "%s: %s", reason_of(REASON_DISK).text, why->text));
}

/* `lease` is NULL if it was cancelled while this was on its way. */
static void on_result(struct loan *loan, struct lease *lease, const wire_value *message)
{
    struct span outcome = wire_bytes(message, "outcome");
    bool is_part = wire_type(message) == PEER_PART;
    if (loan->parts.size + outcome.size > LIMIT_RESULT) {
        fail(loan, "its result is too large");
        return;
    }
    if (lease && (is_part || loan->parts.size)) {
        struct err err;
        if (buf_try_append(&loan->parts, outcome, &err)) {
            decline_result(loan, lease, &err);
            return;
        }
        if (is_part)
            return;
        outcome = buf_span(&loan->parts);
    }
    if (lease && !abroad_hear(loan, lease, message))
        result_judge(loan, lease, message, outcome);
    buf_free(&loan->parts);
}

static void on_return(struct loan *loan, struct lease *lease, uint64_t cause)
{
    struct dispatch *dispatch = &loan->origin->dispatch;
    /* The owner may have taken the memory, or the task: in time it finds no lender big enough. */
    if (cause == RETURN_FOR_MEMORY)
        dispatch_expect_memory(dispatch, lease->job,
                               2 * MIN_OF(lease->job->expected_mb + 1, UINT32_MAX / 4));
    logbook_lease_ended(lease, FATE_HANDED_BACK);
    dispatch_end_lease(dispatch, uv_now(loan->origin->loop), lease, LEASE_RETURNED);
}

static void on_started(struct lease *lease, uint64_t now)
{
    logbook_lent(lease);
    dispatch_lease_started(lease, now);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct loan *loan = context;
    struct origin *origin = loan->origin;
    struct lease *lease = dispatch_find_lease(loan->lender, wire_uint(message, "lease"));
    uint64_t type = wire_type(message), now = uv_now(origin->loop);
    loan->owes_answer = false;
    if (type == PEER_STEAL)
        on_steal(loan, message);
    else if (type == PEER_FETCH)
        on_fetch(loan, message);
    else if (type == PEER_PART || type == PEER_RESULT)
        on_result(loan, lease, message);
    else if (type == PEER_ASK && lease)
        on_ask(loan, lease, message);
    else if (type == PEER_SKETCH && lease)
        result_judge_sketch(loan, lease, message);
    else if (type == PEER_CHECKPOINT && lease)
        result_judge_checkpoint(loan, lease, message);
    else if (type == PEER_STARTED && lease)
        on_started(lease, now);
    else if (type == PEER_PROGRESS && lease)
        dispatch_lease_progress(lease, now, abroad_cpu_ms(lease, message));
    else if (type == PEER_RETURN && lease)
        on_return(loan, lease, wire_uint(message, "cause"));
    origin_advance(origin);
}

bool loan_is_trusted(const struct loan *loan)
{
    const struct trust *trust = loan->origin->options.trust;
    const struct channel_peer *peer = loan->is_open ? channel_peer(loan->channel) : NULL;
    return trust_suffices(trust_of(trust, &loan->member.vitals.host, &loan->member.address)) &&
           (!peer || trust_suffices(trust_of(trust, &peer->host, &peer->address)));
}

/* So far the peer has been sent only wakes. */
static void on_opened(void *context)
{
    struct loan *loan = context;
    const struct channel_peer *peer = channel_peer(loan->channel);
    loan->is_open = true;
    if (trust_is_implied_at(&peer->address))
        trust_imply(loan->origin->options.trust, &peer->host);
    if (loan_is_trusted(loan))
        return;
    fail(loan, "it does not hold the host key of a PC that is accepted");
    origin_advance(loan->origin);
}

static void on_closed(void *context, const char *why)
{
    struct loan *loan = context;
    loan->channel = NULL;
    fail(loan, why);
    origin_advance(loan->origin);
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

static void connect_to_lender(struct loan *loan)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_message, .drained = on_drained, .closed = on_closed};
    struct origin *origin = loan->origin;
    struct channel_credentials credentials = *origin->options.credentials;
    if (loan->lender->is_own) {
        credentials.dial = dial_own_lender;
        credentials.dial_context = &origin->options;
    }
    origin->connections++;
    loan->feed = feed_new(origin_catalog(origin), send_facts, loan);
    loan->channel = channel_connect(origin->loop, &loan->member.address, &credentials);
    channel_listen(loan->channel, &callbacks, loan);
}

static void wake(void *owner)
{
    struct loan *loan = owner;
    if (!loan->channel)
        connect_to_lender(loan);
    if (!loan->owes_answer && !loan->lender->leases.count)
        loan->expecting_since = uv_now(loan->origin->loop);
    loan->owes_answer = true;
    loan->was_told_speculative = !loan->origin->dispatch.queue.count;
    send_brief(loan->channel, PEER_WAKE, "speculative", loan->was_told_speculative);
}

void loan_resume(struct loan *loan)
{
    connect_to_lender(loan);
    send_brief(loan->channel, PEER_BEAT, NULL, 0);
}

void loan_note_awaited(struct loan *loan)
{
    if (loan->was_told_speculative && loan->lender->mood == LENDER_AWAKE && !loan->lender->is_own)
        wake(loan);
}

void loan_promote(struct job *job)
{
    dispatch_promote(job);
    for (size_t i = 0; i < COUNT_OF(job->leases) && job->leases[i]; i++) {
        const struct loan *loan = job->leases[i]->lender->owner;
        send_brief(loan->channel, PEER_AWAITED, "lease", job->leases[i]->id);
    }
}

static void cancel(void *owner, uint64_t lease_id)
{
    struct loan *loan = owner;
    send_brief(loan->channel, PEER_CANCEL, "lease", lease_id);
}

const struct dispatch_callbacks loan_dispatch_callbacks = {wake, cancel};

/* An awake lender is expected to steal when it can, so a lost one would pass for a busy one. */
static bool needs_reminder(const struct loan *loan, uint64_t now)
{
    const struct dispatch *dispatch = &loan->origin->dispatch;
    return loan->channel && !loan->owes_answer && !loan->lender->leases.count &&
           loan->lender->mood == LENDER_AWAKE &&
           (dispatch->queue.count || dispatch->speculative.count) &&
           now - channel_last_heard(loan->channel) >= PEER_BEAT_MS;
}

void loan_tick(struct loan *loan)
{
    uint64_t now = uv_now(loan->origin->loop);
    if (needs_reminder(loan, now))
        wake(loan);
    if (!loan->channel || (!loan->owes_answer && !loan->lender->leases.count))
        return;
    uint64_t heard = channel_last_heard(loan->channel);
    if (now - MAX_OF(heard, loan->expecting_since) > PEER_LEASE_MS) {
        fail(loan, "it has fallen silent");
    } else if (now - loan->beaten_at >= PEER_ORIGIN_SILENCE_MS / 4) {
        loan->beaten_at = now;
        send_brief(loan->channel, PEER_BEAT, NULL, 0);
    }
}
