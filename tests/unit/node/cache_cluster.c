#include "tests/unit/node/cache_cluster.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

struct arrival {
    struct pc *pc;
    struct channel *channel; /* NULL once it is handed over or closed */
};

uv_loop_t loop;
struct pc pcs[PCS];

static const struct mesh_key mesh_key = {{1}};
static struct ticket ticket;
static VEC(struct arrival *) arrivals;

static void on_first_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct arrival *arrival = context;
    struct channel *channel = arrival->channel;
    assert_true(exchange_recognises(message));
    if (arrival->pc->is_deaf)
        return;
    arrival->channel = NULL;
    exchange_serve(arrival->pc->exchange, channel, message);
}

static void on_arrival_closed(void *context, const char *why)
{
    (void)why;
    ((struct arrival *)context)->channel = NULL;
}

static void accept_all(struct pc *pc)
{
    static const struct channel_callbacks callbacks = {.received = on_first_message,
                                                       .closed = on_arrival_closed};
    for (int fd; (fd = accept4(pc->listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct arrival *arrival = mem_new(sizeof *arrival);
        *arrival = (struct arrival){pc, channel_accept(&loop, fd, &pc->credentials)};
        channel_listen(arrival->channel, &callbacks, arrival);
        VEC_PUSH(arrivals, arrival);
    }
}

void turn(void)
{
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++)
        if (pc->exchange)
            accept_all(pc);
    uv_run(&loop, UV_RUN_NOWAIT);
    usleep(200);
}

static bool is_settled(void)
{
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++) {
        const struct exchange *exchange = pc->exchange;
        if (exchange && exchange_keeps(exchange) &&
            (exchange->spread.is_due || exchange->spread.phase != SPREAD_RESTS))
            return false;
        for (size_t i = 0; exchange && i < exchange->neighbours.count; i++) {
            const struct neighbour *other = exchange->neighbours.items[i];
            if (other && !other->is_benched && (other->replies_owed || haul_is_busy(&other->haul)))
                return false;
        }
    }
    return true;
}

void settle(void)
{
    RUN_UNTIL(is_settled());
}

static int listen_on_loopback(struct address *address)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&own, sizeof own), 0);
    assert_int_equal(listen(fd, 64), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}), 0);
    address_from_socket(address, (struct sockaddr *)&own);
    return fd;
}

void pc_start(struct pc *pc, bool is_guest)
{
    if (!pc->dir[0]) {
        text_copy(pc->dir, sizeof pc->dir, "/tmp/mesh-exchange-XXXXXX");
        assert_non_null(mkdtemp(pc->dir));
    }
    identity_generate(&pc->identity);
    pc->member = (struct member){.id = pc->identity.id};
    text_format(pc->member.vitals.name, LIMIT_NAME, "pc%td", pc - pcs);
    pc->credentials = (struct channel_credentials){.key = is_guest ? NULL : &mesh_key,
                                                   .identity = &pc->identity,
                                                   .name = pc->member.vitals.name,
                                                   .ticket = is_guest ? &ticket : NULL};
    pc->listener = listen_on_loopback(&pc->member.address);
    pc->exchange = exchange_open(&loop, &pc->credentials, pc->dir);
    exchange_allow(pc->exchange, true, true);
    for (struct pc *other = pcs; other < pcs + PCS; other++)
        if (other != pc && other->exchange && other->credentials.key)
            exchange_member_changed(pc->exchange, &other->member);
    if (!is_guest)
        pc_report(pc, MEMBER_ALIVE);
}

void pcs_start(size_t from, size_t to)
{
    for (size_t i = from; i < to; i++)
        pc_start(&pcs[i], false);
}

void pc_report(struct pc *pc, enum member_state state)
{
    pc->member.state = state;
    for (struct pc *other = pcs; other < pcs + PCS; other++)
        if (other != pc && other->exchange)
            exchange_member_changed(other->exchange, &pc->member);
}

void pc_crash(struct pc *pc)
{
    for (size_t i = 0; i < arrivals.count; i++) {
        if (arrivals.items[i]->pc == pc && arrivals.items[i]->channel) {
            channel_close(arrivals.items[i]->channel);
            arrivals.items[i]->channel = NULL;
        }
    }
    close(pc->listener);
    exchange_close(pc->exchange);
    pc->exchange = NULL;
}

void pc_stop(struct pc *pc)
{
    pc_crash(pc);
    pc_report(pc, MEMBER_LEFT);
}

int room_set_up(void **state)
{
    (void)state;
    memset(pcs, 0, sizeof pcs);
    if (crypto_start(NULL))
        return -1;
    ticket_issue(&ticket, &mesh_key, "student", ticket_expiry((uint64_t)time(NULL), 3600));
    return uv_loop_init(&loop);
}

int room_tear_down(void **state)
{
    (void)state;
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++) {
        if (pc->exchange)
            pc_crash(pc);
        if (pc->dir[0])
            file_remove_tree(AT_FDCWD, pc->dir);
    }
    RUN_UNTIL(!uv_loop_alive(&loop));
    while (arrivals.count)
        free(arrivals.items[--arrivals.count]);
    return uv_loop_close(&loop);
}

/* Results */

struct sample sample_make(unsigned key, unsigned variant)
{
    struct sample sample = {0};
    const unsigned numbers[] = {key, variant};
    struct hash id = hash_bytes(span_of(numbers, sizeof numbers));
    size_t size = key == BIG_KEY ? 3 * MIB + 5 : 2 * KIB;
    buf_printf(&sample.manifest, "the paths of task %u", key);
    randombytes_buf_deterministic(buf_reserve(&sample.sealed, size), size, id.bytes);
    sample.sealed.size = size;
    sample.entry =
        (struct cached){hash_bytes(span_of(&key, sizeof key)), id, buf_span(&sample.manifest),
                        buf_span(&sample.sealed), .signer = {{0}}};
    return sample;
}

void sample_free(struct sample *sample)
{
    buf_free(&sample->manifest);
    buf_free(&sample->sealed);
}

void pc_publish(struct pc *pc, unsigned key, unsigned variant)
{
    struct sample sample = sample_make(key, variant);
    exchange_publish(pc->exchange, &sample.entry);
    sample_free(&sample);
}

bool pc_holds(struct pc *pc, unsigned key, unsigned variant)
{
    struct sample sample = sample_make(key, variant);
    struct buf sealed = {0};
    bool holds =
        vault_fetch(exchange_vault(pc->exchange), &sample.entry.key, &sample.entry.id, &sealed);
    buf_free(&sealed);
    sample_free(&sample);
    return holds;
}

unsigned count_holders(unsigned key, unsigned variant)
{
    unsigned count = 0;
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++)
        count += pc->exchange && pc_holds(pc, key, variant);
    return count;
}

unsigned key_kept_by(const struct pc *keeper)
{
    for (unsigned key = 0; key < 10000; key++) {
        struct hash hash = hash_bytes(span_of(&key, sizeof key));
        struct neighbour *keepers[CACHE_KEEPERS];
        if (neighbours_keeping(keeper->exchange, &hash, keepers) &&
            keepers[0] == keeper->exchange->self)
            return key;
    }
    fail();
    return 0;
}

/* Searches */

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    struct seeker *seeker = context;
    *id = seeker->wanted.entry.id;
    return span_equal(manifest, seeker->wanted.entry.manifest);
}

static bool on_found(void *context, const struct cached *entry, const char *node)
{
    struct seeker *seeker = context;
    assert_true(span_equal(entry->sealed, seeker->wanted.entry.sealed));
    assert_true(span_equal(entry->manifest, seeker->wanted.entry.manifest));
    text_copy(seeker->node, sizeof seeker->node, node);
    if (seeker->rejects) {
        seeker->rejects--;
        return false;
    }
    seeker->has_found = true;
    seeker->search = NULL;
    return true;
}

static void on_missed(void *context)
{
    struct seeker *seeker = context;
    assert_false(seeker->has_missed);
    seeker->has_missed = true;
}

void seek(struct seeker *seeker, struct pc *pc, unsigned key, unsigned variant, bool claims)
{
    static const struct search_callbacks callbacks = {on_check, on_found, on_missed};
    *seeker = (struct seeker){.wanted = sample_make(key, variant)};
    seeker->search =
        search_start(pc->exchange, &seeker->wanted.entry.key, claims, &callbacks, seeker);
    assert_false(seeker->has_missed);
}

void seeker_end(struct seeker *seeker, bool is_published)
{
    if (seeker->search)
        search_end(seeker->search, is_published);
    seeker->search = NULL;
    sample_free(&seeker->wanted);
}

unsigned count_findable(struct pc *pc, unsigned count, unsigned variant)
{
    struct seeker *seekers = mem_new(count * sizeof *seekers);
    unsigned found = 0;
    for (unsigned key = 0; key < count; key++) {
        seek(&seekers[key], pc, key, variant, false);
        seekers[key].rejects = UINT32_MAX;
    }
    for (unsigned key = 0; key < count; key++) {
        RUN_UNTIL(seekers[key].has_missed);
        found += seekers[key].node[0] || pc_holds(pc, key, variant);
        seeker_end(&seekers[key], false);
    }
    free(seekers);
    return found;
}
