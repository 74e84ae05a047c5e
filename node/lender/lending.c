#include "node/lender/lending.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/lender/borrower.h"
#include "node/lender/hold.h"
#include "node/lender/worker.h"
#include "node/peer_protocol.h"
#include "node/send.h"
#include "toolchain/processor.h"

/* An idle sandbox keeps its files in memory for the origin's next task. */
#define WORKER_LINGER_MS 30000

static uint32_t cores_on_offer(const struct lending *lending)
{
    uint32_t slots = lending->obstacle.text[0] ? 0 : lending->options.slots;
    return slots - MIN_OF(slots, lending->reserved);
}

static void on_tick(uv_timer_t *timer)
{
    struct lending *lending = timer->data;
    for (size_t i = lending->borrowers.count; i--;)
        borrower_tick(lending->borrowers.items[i]);
    for (size_t i = lending->workers.count; i--;) {
        struct worker *worker = lending->workers.items[i];
        if (!worker->hold && uv_now(lending->loop) - worker->idle_since > WORKER_LINGER_MS)
            worker_retire(worker);
    }
    if (lending->stored_since_trim > LIMIT_STORE / 8) {
        store_trim(lending->store, LIMIT_STORE);
        lending->stored_since_trim = 0;
    }
    uv_timer_stop(timer);
    if (!lending->workers.count)
        compress_release();
    lending_advance(lending);
}

static struct hold *oldest_waiting(const struct lending *lending)
{
    for (size_t i = 0; i < lending->holds.count; i++)
        if (!lending->holds.items[i]->worker)
            return lending->holds.items[i];
    return NULL;
}

/* Returns whether any origin has yet to answer. */
static bool steal(struct lending *lending, uint32_t cores)
{
    struct source *sources[LIMIT_CONNECTIONS];
    size_t count = lending->borrowers.count;
    bool is_waiting = false;
    for (size_t i = 0; i < count; i++)
        sources[i] = &lending->borrowers.items[i]->source;
    for (struct steal next; steal_next(sources, count, cores, uv_now(lending->loop), &next);) {
        struct buf message = {0};
        struct wire_out out = wire_begin_message(&message, PEER_STEAL);
        wire_put_uint(&out, "ahead", next.ahead);
        wire_put_uint(&out, "cpu", lending->processor);
        send_and_free(lending->borrowers.items[next.source]->channel, &message);
    }
    for (size_t i = 0; i < count; i++)
        is_waiting |= sources[i]->asked > 0;
    return is_waiting;
}

void lending_advance(struct lending *lending)
{
    uint32_t cores = cores_on_offer(lending);
    for (struct hold *hold;
         (!cores || lending->running < cores) && (hold = oldest_waiting(lending));)
        if (cores)
            hold_start(hold);
        else
            hold_hand_back(hold, "its own build needs its cores");
    bool is_waiting = steal(lending, cores);
    if ((is_waiting || lending->workers.count) && !uv_is_active((uv_handle_t *)&lending->timer))
        uv_timer_start(&lending->timer, on_tick, PEER_BEAT_MS, 0);
}

struct lending *lending_open(uv_loop_t *loop, const struct lending_options *options,
                             struct err *err)
{
    struct lending *lending = mem_new(sizeof *lending);
    lending->loop = loop;
    lending->options = *options;
    if (store_open(options->local_folder, lending->store, sizeof lending->store, err)) {
        free(lending);
        return NULL;
    }
    store_forget(lending->store, NULL);
    store_trim(lending->store, LIMIT_STORE);
    lending->processor = processor_signature();
    if (options->slots)
        worker_probe(lending, &lending->obstacle);
    uv_timer_init(loop, &lending->timer);
    lending->timer.data = lending;
    return lending;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void lending_close(struct lending *lending)
{
    lending_forget(lending, NULL);
    free(lending->borrowers.items);
    free(lending->holds.items);
    free(lending->workers.items);
    uv_close((uv_handle_t *)&lending->timer, on_timer_closed);
}

const char *lending_obstacle(const struct lending *lending)
{
    return lending->obstacle.text;
}

uint32_t lending_running(const struct lending *lending)
{
    return lending->running;
}

void lending_set_reserved(struct lending *lending, uint32_t cores)
{
    lending->reserved = cores;
    lending_advance(lending);
}

void lending_accept(struct lending *lending, int socket_fd)
{
    if (lending->options.credentials->key && lending->borrowers.count < LIMIT_CONNECTIONS)
        borrower_accept(lending, socket_fd);
    else
        close(socket_fd);
}

void lending_forget(struct lending *lending, const struct node_id *origin)
{
    char name[NODE_ID_TEXT_SIZE];
    if (origin)
        node_id_to_text(origin, name);
    for (size_t i = lending->borrowers.count; i--;)
        if (!origin || !strcmp(lending->borrowers.items[i]->shelf.origin, name))
            borrower_close(lending->borrowers.items[i]);
    store_forget(lending->store, origin ? name : NULL);
    lending_advance(lending);
}
