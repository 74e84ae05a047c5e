#include "node/origin/origin.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/buildlog/writer.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/blocklist.h"
#include "node/origin/generic_task.h"
#include "node/origin/lender_conn.h"
#include "node/origin/local_exec.h"
#include "node/origin/lookahead.h"
#include "node/origin/provenance.h"
#include "node/origin/request.h"
#include "node/origin/spot_check.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"
#include "toolchain/action/cpu_id.h"
#include "toolchain/cross/architecture.h"

/* Lenders keep their picture of the files for as long as the connection lasts. */
#define LINGER_MS (10 * 60 * 1000)
/* Both ends remember every name and state of a file that they have met. So they start afresh at the
 * first pause after this many commands, beside which a cold start costs little. */
#define COMMANDS_PER_CATALOG 1000

static struct loan *loan_at(const struct origin *origin, size_t index)
{
    return origin->dispatch.lenders.items[index]->owner;
}

static void forget_files(struct origin *origin)
{
    spot_check_drop_all(origin);
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++)
        loan_disconnect(loan_at(origin, i), false);
    if (origin->catalog) {
        catalog_free(origin->catalog);
        habits_free(origin->habits);
    }
    origin->catalog = NULL;
    origin->habits = NULL;
}

struct catalog *origin_catalog(struct origin *origin)
{
    if (!origin->catalog) {
        origin->catalog = catalog_new();
        origin->catalog->secret = origin->options.key_file;
        origin->catalog->store = origin->options.store;
        origin->habits = habits_new();
        origin->catalog_serial++;
    }
    return origin->catalog;
}

static void on_idle(uv_timer_t *timer)
{
    struct origin *origin = timer->data;
    /* After a large build only the catalog is to be renewed: the next may follow soon. */
    VEC(struct loan *) kept = {0};
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++)
        if (origin->commands >= COMMANDS_PER_CATALOG && loan_at(origin, i)->channel)
            VEC_PUSH(kept, loan_at(origin, i));
    forget_files(origin);
    origin->commands = 0;
    for (size_t i = 0; i < kept.count; i++)
        loan_resume(kept.items[i]);
    if (kept.count)
        uv_timer_start(timer, on_idle, LINGER_MS, 0);
    free(kept.items);
    compress_release();
    mem_release();
}

/* Waking thousands of wrappers every few seconds would cost more than their tasks. */
static uint64_t reassurance_interval(const struct origin *origin)
{
    return CONTROL_WAIT_INTERVAL_MS * MIN_OF(1 + origin->dispatch.queue.count / 400,
                                             CONTROL_LONGEST_WAIT_MS / CONTROL_WAIT_INTERVAL_MS);
}

static void reassure_wrappers(struct origin *origin)
{
    struct request *request;
    uint64_t interval = reassurance_interval(origin);
    origin->reassures_at = uv_now(origin->loop) + interval - 2 * (uint64_t)DISPATCH_TICK_MS;
    TAILQ_FOREACH (request, &origin->requests, in_origin)
        if (!request_is_at_home(request))
            send_brief(request->wrapper, CONTROL_WAIT, "next_ms", interval);
}

static void on_tick(uv_timer_t *timer)
{
    struct origin *origin = timer->data;
    uint64_t now = uv_now(origin->loop);
    /* If this node was the one that stood still, it has not read what the lenders said. */
    bool was_stalled = now - origin->ticked_at > PEER_LEASE_MS / 2;
    origin->ticked_at = now;
    if (origin->catalog && catalog_is_full(origin->catalog))
        forget_files(origin);
    bool has_checks = spot_check_tick(origin);
    if (!has_checks && TAILQ_EMPTY(&origin->requests) && LIST_EMPTY(&origin->lookaheads)) {
        uv_timer_start(timer, on_idle, origin->commands < COMMANDS_PER_CATALOG ? LINGER_MS : 0, 0);
        return;
    }
    if (was_stalled)
        origin->dispatch.lent_at = now;
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        if (was_stalled)
            loan_at(origin, i)->expecting_since = now;
        loan_tick(loan_at(origin, i));
    }
    if (now >= origin->reassures_at)
        reassure_wrappers(origin);
    home_tick(origin);
    lookahead_tick(origin);
    dispatch_tick(&origin->dispatch);
    origin_advance(origin);
}

void origin_advance(struct origin *origin)
{
    uint64_t now = uv_now(origin->loop);
    abroad_review(origin);
    errand_review(origin);
    home_fill(origin);
    lookahead_advance(origin);
    for (size_t i = 0; origin->dispatch.queue.count && i < origin->dispatch.lenders.count; i++)
        loan_note_awaited(loan_at(origin, i));
    if (origin->options.credentials->key || origin->options.credentials->ticket)
        dispatch_wake(&origin->dispatch, now);

    if (origin->at_home != origin->reported_at_home) {
        origin->reported_at_home = origin->at_home;
        origin->options.load_changed(origin->options.context);
    }
}

static struct loan *add_loan(struct origin *origin)
{
    struct loan *loan = mem_new(sizeof *loan);
    loan->origin = origin;
    loan->lender = dispatch_add_lender(&origin->dispatch, loan);
    return loan;
}

static void add_own_loan(struct origin *origin)
{
    struct loan *loan = origin->own_loan = add_loan(origin);
    struct member *self = &loan->member;
    self->id = origin->options.credentials->identity->id;
    self->address = address_of_tunnel(0);
    text_copy(self->vitals.name, sizeof self->vitals.name, origin->options.credentials->name);
    text_copy(self->vitals.arch, sizeof self->vitals.arch, origin->arch);
    loan->architecture = architecture_named(origin->arch);
    loan->lender->is_own = true;
}

struct origin *origin_open(uv_loop_t *loop, const struct origin_options *options)
{
    struct origin *origin = mem_new(sizeof *origin);
    struct utsname system;
    origin->loop = loop;
    origin->options = *options;
    if (!uname(&system))
        text_copy(origin->arch, sizeof origin->arch, system.machine);
    const struct passwd *user = getpwuid(getuid());
    if (user)
        text_copy(origin->user, sizeof origin->user, user->pw_name);
    else
        text_format(origin->user, sizeof origin->user, "uid %u", getuid());
    origin->processor = processor_signature();
    origin->planner = planner_new();
    stints_start(&origin->stints, loop, options->history);
    origin->abroad = abroad_new();
    origin->supplied = supplied_open(options->local_dir);
    origin->logbook = logbook_open(origin, options->local_dir);
    dispatch_start(&origin->dispatch, &loan_dispatch_callbacks);
    TAILQ_INIT(&origin->requests);
    origin->pid_serial = randombytes_random();
    home_open(origin);
    add_own_loan(origin);
    uv_timer_init(loop, &origin->timer);
    origin->timer.data = origin;
    return origin;
}

static void remove_loan(struct origin *origin, struct loan *loan)
{
    spot_check_give_way(origin); /* its job may be bound to this lender */
    loan_disconnect(loan, false);
    abroad_forget(loan);
    dispatch_remove_lender(&origin->dispatch, loan->lender);
    table_remove(&origin->loans, span_of(&loan->member.id, sizeof loan->member.id));
    free(loan);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void origin_close(struct origin *origin)
{
    lookahead_close_all(origin);
    for (struct request *request; (request = TAILQ_FIRST(&origin->requests));) {
        request_dismiss(request, reason_format(REASON_NO_PEER, "the node was stopped"));
    }
    forget_files(origin);
    while (origin->dispatch.lenders.count)
        remove_loan(origin, loan_at(origin, 0));
    home_close(origin);
    logbook_close(origin->logbook);
    dispatch_finish(&origin->dispatch);
    table_free(&origin->loans, NULL);
    stints_finish(&origin->stints);
    estimates_free(&origin->estimates);
    abroad_free(origin->abroad);
    supplied_close(origin->supplied);
    free(origin->shunned.items);
    planner_free(origin->planner);
    uv_close((uv_handle_t *)&origin->timer, on_timer_closed);
}

struct origin_load origin_load(const struct origin *origin)
{
    bool is_checking = spot_check_is_running(origin);
    return (struct origin_load){
        origin->at_home, origin->home_queued + (uint32_t)origin->dispatch.queue.count,
        (uint32_t)origin->dispatch.lease_count - is_checking, is_checking && !origin->has_service};
}

void origin_submit(struct origin *origin, struct channel *wrapper, pid_t pid,
                   const wire_value *message)
{
    if (!uv_timer_get_repeat(&origin->timer)) {
        reassure_wrappers(origin);
        uv_timer_start(&origin->timer, on_tick, DISPATCH_TICK_MS, DISPATCH_TICK_MS);
    }
    if (origin->reassures_at > uv_now(origin->loop) + CONTROL_WAIT_INTERVAL_MS)
        send_brief(wrapper, CONTROL_WAIT, "next_ms", origin->reassures_at - uv_now(origin->loop));
    origin->commands++;
    spot_check_give_way(origin);
    home_note_wrapper(origin, pid);
    request_open(origin, wrapper, pid, message);
    origin_advance(origin);
}

void origin_resume_checks(struct origin *origin)
{
    if (origin->spot_checks.drawn.count && !uv_timer_get_repeat(&origin->timer) &&
        spot_check_loan(origin))
        uv_timer_start(&origin->timer, on_tick, DISPATCH_TICK_MS, DISPATCH_TICK_MS);
}

void origin_look_ahead(struct origin *origin, struct channel *predictor, const wire_value *message)
{
    spot_check_give_way(origin);
    lookahead_open(origin, predictor, message);
}

static void review_loan(struct origin *origin, struct loan *loan)
{
    if (!loan_is_trusted(loan))
        loan_disconnect(loan, false);
    bool is_usable = !shun_review(origin, &loan->member) && loan_is_trusted(loan);
    loan->lender->slots = is_usable ? MIN_OF(loan->member.vitals.slots, LIMIT_SLOTS) : 0;
}

void origin_review_trust(struct origin *origin)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++)
        if (loan_at(origin, i) != origin->own_loan)
            review_loan(origin, loan_at(origin, i));
    origin_advance(origin);
}

static void update_loan(struct origin *origin, struct loan *loan, const struct member *member)
{
    if (!loan) {
        loan = add_loan(origin);
        table_put(&origin->loans, span_of(&member->id, sizeof member->id), loan);
    }
    /* An idle connection to where the lender used to be would cost the next task a whole lease. */
    if (loan->channel && !loan->lender->leases.count &&
        !address_equal(&loan->member.address, &member->address))
        loan_disconnect(loan, false);
    loan->member = *member;
    loan->architecture = architecture_named(member->vitals.arch);
    review_loan(origin, loan);
    loan->lender->is_in_use = member->vitals.owner_present;
    if (loan->lender->mood == LENDER_ASLEEP)
        loan->lender->room_mb = 0;
}

void origin_member_changed(struct origin *origin, const struct member *member)
{
    struct loan *loan = table_get(&origin->loans, span_of(&member->id, sizeof member->id));
    if (member->state == MEMBER_ALIVE || member->state == MEMBER_SUSPECT)
        update_loan(origin, loan, member);
    else if (loan)
        remove_loan(origin, loan);
    origin_advance(origin);
}

void origin_disconnect(struct origin *origin)
{
    forget_files(origin);
    origin_advance(origin);
}

void origin_set_slots(struct origin *origin, uint32_t slots)
{
    origin->options.slots = slots;
    origin_advance(origin);
}

void origin_set_service(struct origin *origin, const struct node_id *service)
{
    origin->has_service = true;
    origin->service = *service;
}

void origin_set_verify(struct origin *origin, uint32_t percent)
{
    origin->verify_percent = percent;
    if (!percent)
        spot_check_drop_all(origin);
}

void origin_allow_borrowing(struct origin *origin, bool is_allowed)
{
    struct request *request;
    if (origin->may_borrow == is_allowed)
        return;
    origin->may_borrow = is_allowed;
    spot_check_give_way(origin);
    TAILQ_FOREACH (request, &origin->requests, in_origin)
        if (request->state == REQUEST_DISPATCHED)
            request_send_home(request, reason_of(REASON_FORBIDDEN));
    origin_advance(origin);
}
