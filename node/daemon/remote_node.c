#include "node/daemon/remote_node.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "gossip/update.h"
#include "node/daemon/node.h"
#include "node/daemon/state.h"
#include "node/explore/protocol.h"
#include "node/explore/tunnel.h"
#include "node/host/lock.h"
#include "node/host/memory_limit.h"
#include "node/io/send.h"

#define TICK_MS 250
#define CALL_ROUNDS 2

struct outpost {
    uv_timer_t timer;
    struct node *node;
    const struct orders *orders;
    struct channel *channel;
    struct tether *tether; /* NULL while it is calling */
    size_t calls;
    struct vitals told;
    uint64_t told_at;
    struct err failure;
};

/* Settings */

static uint32_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    unsigned long long number = text ? strtoull(text, NULL, 10) : 0;
    return (uint32_t)MIN_OF(number, UINT32_MAX);
}

/* Where 0 is no limit. */
static uint32_t lesser_limit(uint32_t a, uint32_t b)
{
    return a && b ? MIN_OF(a, b) : MAX_OF(a, b);
}

/* Not every scheduler confines a job to its cores, so it is taken at its word. */
static uint32_t job_cores(void)
{
    static const char *const variables[] = {"SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS",
                                            "LSB_DJOB_NUMPROC"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (number_in(variables[i]))
            return number_in(variables[i]);
    return getenv("_CONDOR_SLOT") ? number_in("OMP_NUM_THREADS") : 0;
}

static uint32_t job_memory_mb(void)
{
    uint64_t by_core = (uint64_t)number_in("SLURM_MEM_PER_CPU") * job_cores();
    return lesser_limit(number_in("SLURM_MEM_PER_NODE"), (uint32_t)MIN_OF(by_core, UINT32_MAX));
}

static void set_flag(struct config *config, const char *key, const char *value)
{
    layer_add(&config->sources[CONFIG_FLAGS].layer, settings_find(span_of_text(key)), value, 0,
              NULL);
}

/* A job's cores are its own. A host may be busy with anybody's work, so there tasks take only the
 * time that nothing else wants. The host's administrator has the last word on both. */
static int configure(struct config *config, const struct orders *orders, bool is_job,
                     struct err *err)
{
    uint32_t slots = lesser_limit(orders->slots, is_job ? job_cores() : 0);
    uint32_t memory_mb = lesser_limit(orders->memory_mb, is_job ? job_memory_mb() : 0);
    config->role = CONFIG_FOR_OUTPOST;
    config->outpost_key = &orders->key;
    set_flag(config, "foreground", "yes");
    set_flag(config, "policy", is_job ? "dedicated" : "shared");
    set_flag(config, "max-priority", is_job ? "normal" : "idle");
    if (memory_mb) {
        char reserve[16];
        text_format(reserve, sizeof reserve, "%uM", MIN_OF(memory_mb / 16 + 16, 1024));
        set_flag(config, "memory-reserve", reserve);
        budget_set(memory_mb);
    }
    if (config_load(config, NULL, CONFIG_ADMIN_PATH, err))
        return -1;
    if (slots || is_job)
        config->at_start.slots = MIN_OF(config->at_start.slots, MAX_OF(slots, 1));
    return 0;
}

/* The tether */

static void stop(struct outpost *outpost)
{
    tether_free(outpost->tether);
    outpost->tether = NULL;
    if (outpost->channel)
        channel_close(outpost->channel);
    outpost->channel = NULL;
    uv_close((uv_handle_t *)&outpost->timer, NULL);
    node_stop(outpost->node);
}

static void tell_vitals(struct outpost *outpost)
{
    struct node *node = outpost->node;
    struct record self = {.member = {.id = node->identity.id}};
    struct work_status own, allowed;
    uint64_t now = uv_now(&node->loop);
    node_read_vitals(node, &self.member.vitals);
    if (now - outpost->told_at < TETHER_BEAT_MS &&
        vitals_urgency(&outpost->told, &self.member.vitals) != URGENCY_NOW)
        return;
    outpost->told = self.member.vitals;
    outpost->told_at = now;
    work_read_status(node->work, &own);
    node_read_work(node, &allowed);
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, TETHER_VITALS);
    record_write(&self, &out, "self");
    wire_put_text(&out, "obstacle", own.not_lending);
    wire_put_text(&out, "not_lending", allowed.not_lending);
    send_and_free(outpost->channel, &message);
}

static void on_tick(uv_timer_t *timer)
{
    struct outpost *outpost = timer->data;
    if (!outpost->node->work) {
        stop(outpost);
    } else if (uv_now(timer->loop) - channel_last_heard(outpost->channel) > TETHER_SILENCE_MS) {
        log_info("stopping: the origin has fallen silent");
        stop(outpost);
    } else if (outpost->tether) {
        tell_vitals(outpost);
    }
}

static void on_accepted(void *context, int socket_fd)
{
    struct outpost *outpost = context;
    if (outpost->node->work)
        work_accept(outpost->node->work, socket_fd);
    else
        close(socket_fd);
}

static void on_opened(void *context)
{
    struct outpost *outpost = context;
    outpost->tether = tether_new(&outpost->node->loop, outpost->channel, on_accepted, outpost);
    if (outpost->node->work)
        tell_vitals(outpost);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct outpost *outpost = context;
    tether_receive(outpost->tether, message);
}

static void call(struct outpost *outpost);

static void on_closed(void *context, const char *why)
{
    struct outpost *outpost = context;
    const struct orders *orders = outpost->orders;
    outpost->channel = NULL;
    if (outpost->tether) {
        log_info("stopping: the origin has let go");
    } else if (outpost->calls < CALL_ROUNDS * orders->address_count) {
        call(outpost);
        return;
    } else {
        char where[ADDRESS_TEXT_SIZE];
        address_to_text(&orders->addresses[0], where);
        err_set(&outpost->failure, "%s cannot reach the origin at %s%s: %s", outpost->node->name,
                where, orders->address_count > 1 ? " or its other addresses" : "", why);
    }
    stop(outpost);
}

static const struct channel_callbacks callbacks = {
    .opened = on_opened, .received = on_message, .closed = on_closed};

static void call(struct outpost *outpost)
{
    const struct orders *orders = outpost->orders;
    struct node *node = outpost->node;
    struct channel_credentials credentials = {
        .key = &orders->key, .identity = &node->identity, .name = node->name};
    const struct address *to = &orders->addresses[outpost->calls++ % orders->address_count];
    outpost->channel = channel_connect(&node->loop, to, &credentials);
    channel_listen(outpost->channel, &callbacks, outpost);
}

static int serve(struct node *node, const struct orders *orders, int tether_fd, struct err *err)
{
    struct outpost outpost = {.node = node, .orders = orders};
    uv_timer_init(&node->loop, &outpost.timer);
    outpost.timer.data = &outpost;
    uv_timer_start(&outpost.timer, on_tick, TICK_MS, TICK_MS);
    if (tether_fd < 0) {
        call(&outpost);
    } else {
        outpost.channel = channel_adopt(&node->loop, tether_fd, TETHER_FRAME_LIMIT);
        channel_listen(outpost.channel, &callbacks, &outpost);
        on_opened(&outpost);
    }
    node_run(node);
    *err = outpost.failure;
    return err->text[0] ? -1 : 0;
}

int outpost_run(const struct orders *orders, int tether_fd, const char *dir, struct err *err)
{
    struct config config = {0};
    struct dirs dirs;
    struct node *node = NULL;
    if (tether_fd < 0 && !orders->address_count)
        return err_set(err, "the origin's orders name no address to call");
    setenv("MESH_HOME", dir, 1);
    if (!configure(&config, orders, tether_fd < 0, err) && !dirs_find(&dirs, true, err)) {
        int lock_fd = lock_take(&dirs, err);
        node = lock_fd < 0 ? NULL : node_open(&config, &dirs, lock_fd, err);
    }
    int status = node ? serve(node, orders, tether_fd, err) : -1;
    config_free(&config);
    return status;
}
