#include <stdlib.h>

#include "node/remote_cache/state.h"

#define CHORES_MS 1000
#define HURRIED_MS 20
#define SAVE_COUNTS_MS 5000
#define FIRST_CAP (2 * (uint64_t)GIB)

static void save_counts(struct exchange *exchange)
{
    if (exchange->save_counts_at)
        vault_write_counts(exchange->vault, &exchange->counts);
    exchange->save_counts_at = 0;
}

static void on_chores(uv_timer_t *chores)
{
    struct exchange *exchange = chores->data;
    exchange->is_hurried = false;
    claims_tick(exchange);
    searches_tick(exchange);
    neighbours_tick(exchange);
    visitors_tick(exchange);
    if (uv_now(exchange->loop) >= exchange->save_counts_at)
        save_counts(exchange);
    bool is_untidy = vault_tidy(exchange->vault);
    if (spread_step(exchange) || is_untidy)
        exchange_hurry(exchange);
}

void exchange_hurry(struct exchange *exchange)
{
    if (!exchange->is_hurried)
        uv_timer_start(&exchange->chores, on_chores, HURRIED_MS, CHORES_MS);
    exchange->is_hurried = true;
}

struct exchange *exchange_open(uv_loop_t *loop, const struct channel_credentials *credentials,
                               const char *local_dir)
{
    struct exchange *exchange = mem_new(sizeof *exchange);
    exchange->loop = loop;
    exchange->credentials = credentials;
    exchange->vault = vault_open(local_dir, FIRST_CAP);
    exchange->counts = vault_read_counts(exchange->vault);
    pointers_start(&exchange->pointers, local_dir);
    exchange->claim_ms = CACHE_CLAIM_MS;
    exchange->self = neighbour_meet(exchange, &credentials->identity->id);
    TAILQ_INIT(&exchange->ready);
    uv_timer_init(loop, &exchange->chores);
    uv_timer_init(loop, &exchange->watch);
    uv_idle_init(loop, &exchange->pump);
    exchange->chores.data = exchange->watch.data = exchange->pump.data = exchange;
    exchange->open_handles = 3;
    uv_timer_start(&exchange->chores, on_chores, CHORES_MS, CHORES_MS);
    return exchange;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct exchange *exchange = handle->data;
    if (!--exchange->open_handles)
        free(exchange);
}

void exchange_close(struct exchange *exchange)
{
    visitors_close(exchange, NULL);
    spread_stop(exchange);
    claims_free(exchange);
    neighbours_free(exchange);
    pointers_end(&exchange->pointers);
    save_counts(exchange);
    vault_close(exchange->vault);
    free(exchange->visitors.items);
    table_free(&exchange->searches_by_number, NULL);
    uv_close((uv_handle_t *)&exchange->chores, on_handle_closed);
    uv_close((uv_handle_t *)&exchange->watch, on_handle_closed);
    uv_close((uv_handle_t *)&exchange->pump, on_handle_closed);
}

struct vault *exchange_vault(struct exchange *exchange)
{
    return exchange->vault;
}

bool exchange_keeps(const struct exchange *exchange)
{
    return exchange->serves && exchange->credentials->key;
}

static void close_lines(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *neighbour = exchange->neighbours.items[i];
        if (neighbour) {
            line_close(neighbour);
            neighbour->ping_at = 0;
        }
    }
    spread_stop(exchange);
    exchange->spread.refresh_at = 0;
    exchange_hurry(exchange);
}

void exchange_disconnect(struct exchange *exchange)
{
    visitors_close(exchange, NULL);
    close_lines(exchange);
}

void exchange_allow(struct exchange *exchange, bool asks, bool serves)
{
    if (asks == exchange->asks && serves == exchange->serves)
        return;
    exchange->asks = asks;
    exchange->serves = serves;
    if (!serves)
        visitors_close(exchange, NULL);
    close_lines(exchange);
}

void exchange_shun(struct exchange *exchange, const struct node_id *signer)
{
    vault_shun(exchange->vault, signer);
    exchange_hurry(exchange);
}

void exchange_publish(struct exchange *exchange, const struct cached *entry)
{
    struct vault_record record;
    struct buf storage = {0};
    /* What is made while the mesh is switched off, as in an exam, stays here afterwards too. */
    if (!exchange_keeps(exchange))
        vault_keep(exchange->vault, entry);
    else if (vault_record_make(&record, entry, exchange->credentials->identity, &storage) &&
             vault_share(exchange->vault, &record, true))
        spread_result(exchange, &(struct holding){entry->key, entry->id}, true);
    buf_free(&storage);
    claims_settle(exchange, &entry->key);
}

void exchange_count(struct exchange *exchange, enum cache_event event)
{
    exchange->counts.hits_here += event == CACHE_HIT_HERE;
    exchange->counts.hits_on_peers += event == CACHE_HIT_ON_PEER;
    exchange->counts.misses += event == CACHE_MISS;
    if (!exchange->save_counts_at)
        exchange->save_counts_at = uv_now(exchange->loop) + SAVE_COUNTS_MS;
}

struct vault_counts exchange_counts(const struct exchange *exchange)
{
    return exchange->counts;
}
