#include "node/daemon/work.h"

#include <stdlib.h>

#include "base/spill.h"
#include "node/lender/lender.h"
#include "node/origin/origin.h"
#include "node/rekey/rekey.h"
#include "node/stats/stats_client.h"

struct work {
    uv_loop_t *loop;
    struct room *room;
    struct rekey *rekey;
    struct exchange *exchange;
    struct origin *origin;
    struct lending *lending;
    struct history *history;
    struct informant *informant;
    struct inquirer *inquirer;
    struct channel_credentials credentials;
    struct trust trust;
    bool has_met_service;
    char name[LIMIT_NAME];
    uint32_t slots;
};

static void on_load_changed(void *context)
{
    struct work *work = context;
    lending_set_reserved(work->lending, origin_load(work->origin).at_home);
}

static void on_task_travelled(void *context)
{
    struct work *work = context;
    room_note_task(work->room);
}

static bool can_sandbox(void *context)
{
    const struct work *work = context;
    return work->credentials.key && lending_cores(work->lending);
}

static bool has_idle_core(void *context)
{
    const struct work *work = context;
    return lending_status(work->lending).running < lending_cores(work->lending);
}

static void accept_own(void *context, int socket_fd)
{
    work_accept(context, socket_fd);
}

static void on_roster_wanted(void *context, struct channel *channel, const wire_value *message)
{
    struct work *work = context;
    room_serve_roster(work->room, channel, message);
}

static void on_rekey_wanted(void *context, struct channel *channel)
{
    struct work *work = context;
    rekey_follow(work->rekey, channel);
}

static void on_inquiry(void *context, struct channel *channel, const wire_value *message)
{
    struct work *work = context;
    informant_serve(work->informant, channel, message);
}

static bool find_member(void *context, const struct node_id *id, struct address *out)
{
    const struct work *work = context;
    for (size_t i = 0; i < room_member_count(work->room); i++) {
        const struct member *member = room_member_at(work->room, i);
        if (node_id_equal(&member->id, id)) {
            *out = member->address;
            return member->state == MEMBER_ALIVE || member->state == MEMBER_SUSPECT;
        }
    }
    return false;
}

static bool admits_cached(void *context, const struct cached *entry)
{
    return trust_admits_signer(context, &entry->signer, &entry->certificate);
}

static void follow_door(struct work *work)
{
    if (work->trust.has_had_door == room_has_had_door(work->room))
        return;
    work->trust.has_had_door = room_has_had_door(work->room);
    work->trust.serial++;
    origin_review_trust(work->origin);
}

static void take_credentials(struct work *work)
{
    work->credentials.key = room_key(work->room);
    work->credentials.ticket = room_ticket(work->room);
}

struct work *work_open(uv_loop_t *loop, const struct work_options *options, struct err *err)
{
    struct work *work = mem_new(sizeof *work);
    text_copy(work->name, sizeof work->name, options->name);
    work->credentials = (struct channel_credentials){
        .identity = options->identity, .name = work->name, .interface = options->interface};
    work->slots = options->slots;
    work->loop = loop;
    spill_set_dir(options->local_dir);
    work->exchange = exchange_open(loop, &work->credentials, options->local_dir);
    work->history =
        history_open(options->is_service_guest ? NULL : options->local_dir, options->cpus);
    struct lending_options lending = {.credentials = &work->credentials,
                                      .trust = &work->trust,
                                      .exchange = work->exchange,
                                      .history = work->history,
                                      .local_dir = options->local_dir,
                                      .slots = options->slots,
                                      .logs_tasks = options->logs_tasks,
                                      .context = work,
                                      .lent = on_task_travelled,
                                      .find_member = find_member,
                                      .inquires = on_inquiry,
                                      .wants_roster = on_roster_wanted,
                                      .wants_rekey = on_rekey_wanted};
    if (!(work->lending = lending_open(loop, &lending, err))) {
        exchange_close(work->exchange);
        history_close(work->history);
        free(work);
        return NULL;
    }
    trust_start(&work->trust, options->state_dir, options->identity);
    vault_set_filter(exchange_vault(work->exchange), admits_cached, &work->trust);
    struct origin_options origin = {.credentials = &work->credentials,
                                    .trust = &work->trust,
                                    .exchange = work->exchange,
                                    .history = work->history,
                                    .key_file = options->key_file,
                                    .local_dir = options->local_dir,
                                    .store = lending_store(work->lending),
                                    .cpus = options->cpus,
                                    .slots = options->slots,
                                    .context = work,
                                    .load_changed = on_load_changed,
                                    .borrowed = on_task_travelled,
                                    .can_sandbox = can_sandbox,
                                    .has_idle_core = has_idle_core,
                                    .accept_own = accept_own};
    work->origin = origin_open(loop, &origin);
    struct informant_sources sources = {work->history, work->origin, work->lending,
                                        options->read_vitals, options->context};
    work->informant = informant_open(loop, &sources);
    work->inquirer = inquirer_open(loop, &work->credentials, work->informant);
    return work;
}

void work_set_room(struct work *work, struct room *room)
{
    work->room = room;
    work->rekey = rekey_open(work->loop, room, work->exchange, &work->credentials);
    take_credentials(work);
}

void work_set_tunnels(struct work *work, channel_dial *dial, void *context)
{
    work->credentials.dial = dial;
    work->credentials.dial_context = context;
}

void work_close(struct work *work)
{
    rekey_close(work->rekey);
    inquirer_close(work->inquirer);
    informant_close(work->informant);
    origin_close(work->origin);
    lending_close(work->lending);
    history_close(work->history);
    exchange_close(work->exchange);
    trust_end(&work->trust);
    free(work);
}

void work_set_stance(struct work *work, const struct work_stance *stance)
{
    struct work_stance own = *stance;
    own.lends &= !work->credentials.ticket;
    lending_set_stance(work->lending, &own);
    origin_allow_borrowing(work->origin, stance->borrows);
    origin_resume_checks(work->origin);
    exchange_allow(work->exchange, stance->borrows, stance->serves_cache);
}

void work_set_limits(struct work *work, const struct work_limits *limits)
{
    lending_set_limits(work->lending, limits);
    origin_set_verify(work->origin, limits->verify_percent);
    vault_set_cap(exchange_vault(work->exchange), limits->cache_mb * (uint64_t)MIB);
}

struct exchange *work_exchange(struct work *work)
{
    return work->exchange;
}

struct history *work_history(struct work *work)
{
    return work->history;
}

struct inquirer *work_inquirer(struct work *work)
{
    return work->inquirer;
}

enum trust_state work_trust_of(const struct work *work, const struct member *member)
{
    return trust_of(&work->trust, &member->vitals.host, &member->address);
}

void work_reload_trust(struct work *work)
{
    trust_reload(&work->trust, true);
    origin_review_trust(work->origin);
}

void work_tick(struct work *work)
{
    follow_door(work);
    /* Another PC may share the home. */
    if (trust_reload(&work->trust, false))
        origin_review_trust(work->origin);
    history_tick(work->history);
    informant_tick(work->informant);
    inquirer_tick(work->inquirer);
}

void work_read_status(const struct work *work, struct work_status *out)
{
    struct origin_load load = origin_load(work->origin);
    struct lending_status lending = lending_status(work->lending);
    lending.running -= MIN_OF(lending.running, load.checking);
    *out = (struct work_status){.slots = lending.slots,
                                .running = load.at_home + lending.running,
                                .lent = lending.running,
                                .borrowed = load.borrowed,
                                .queued = load.queued,
                                .priority = lending.priority};
    origin_name_shunned(work->origin, out->shunned, sizeof out->shunned);
    text_copy(out->not_lending, sizeof out->not_lending, lending.obstacle);
    text_copy(out->priority_note, sizeof out->priority_note, lending.priority_note);
}

size_t work_list_suspects(struct work *work, struct strings *paths)
{
    return origin_list_suspects(work->origin, paths);
}

void work_submit(struct work *work, struct channel *wrapper, pid_t pid, const wire_value *request)
{
    follow_door(work);
    origin_submit(work->origin, wrapper, pid, request);
}

void work_look_ahead(struct work *work, struct channel *predictor, const wire_value *request)
{
    origin_look_ahead(work->origin, predictor, request);
}

void work_rekey(struct work *work, struct channel *caller, const wire_value *request)
{
    rekey_lead(work->rekey, caller, request);
}

void work_member_changed(struct work *work, const struct member *member)
{
    follow_door(work);
    /* The service's own word comes first, and nobody else's can add to it. */
    if (room_is_this_pc(work->room, member) && !work->has_met_service) {
        trust_imply(&work->trust, &member->vitals.host);
        work->has_met_service = true;
    }
    /* While the system node lends this PC's cores, a guest reaches them through it. */
    if (room_is_this_pc(work->room, member)) {
        origin_set_service(work->origin, &member->id);
        origin_set_slots(work->origin,
                         member->state == MEMBER_ALIVE && member->vitals.slots ? 0 : work->slots);
    }
    exchange_member_changed(work->exchange, member);
    origin_member_changed(work->origin, member);
    origin_resume_checks(work->origin);
    /* One that only seems dead may still be connected, and its silence is dealt with there. */
    if (member->state == MEMBER_LEFT)
        lending_forget(work->lending, &member->id);
}

void work_key_changed(struct work *work)
{
    take_credentials(work);
    exchange_disconnect(work->exchange);
    inquirer_disconnect(work->inquirer);
    informant_disconnect(work->informant);
    origin_disconnect(work->origin);
    lending_forget(work->lending, NULL);
}

void work_accept(struct work *work, int socket_fd)
{
    lending_accept(work->lending, socket_fd);
}
