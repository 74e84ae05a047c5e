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
    assert_in_range(wire_type(message), CACHE_PING, CHUNK);
    if (arrival->pc->is_deaf)
        return;
    arrival->channel = NULL;
    remote_cache_serve(arrival->pc->remote_cache, channel, message);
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
        if (pc->remote_cache)
            accept_all(pc);
    uv_run(&loop, UV_RUN_NOWAIT);
    usleep(200);
}

static bool is_settled(void)
{
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++) {
        const struct remote_cache *remote_cache = pc->remote_cache;
        if (remote_cache && remote_cache_is_serving(remote_cache) &&
            (remote_cache->replication.is_due ||
             remote_cache->replication.phase != REPLICATION_IDLE))
            return false;
        for (size_t i = 0; remote_cache && i < remote_cache->peers.count; i++) {
            const struct cache_peer *other = remote_cache->peers.items[i];
            if (other && !other->is_backed_off &&
                (other->replies_owed || cache_transfer_is_busy(&other->transfer)))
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
        text_copy(pc->dir, sizeof pc->dir, "/tmp/mesh-remote-cache-XXXXXX");
        assert_non_null(mkdtemp(pc->dir));
    }
    identity_generate(&pc->identity);
    pc->member = (struct member){.id = pc->identity.id};
    text_format(pc->member.status.name, LIMIT_NAME, "pc%td", pc - pcs);
    pc->credentials = (struct channel_credentials){.key = is_guest ? NULL : &mesh_key,
                                                   .identity = &pc->identity,
                                                   .name = pc->member.status.name,
                                                   .ticket = is_guest ? &ticket : NULL};
    pc->listener = listen_on_loopback(&pc->member.address);
    pc->remote_cache = remote_cache_open(&loop, &pc->credentials, pc->dir);
    remote_cache_allow(pc->remote_cache, true, true);
    for (struct pc *other = pcs; other < pcs + PCS; other++)
        if (other != pc && other->remote_cache && other->credentials.key)
            remote_cache_member_changed(pc->remote_cache, &other->member);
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
        if (other != pc && other->remote_cache)
            remote_cache_member_changed(other->remote_cache, &pc->member);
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
    remote_cache_close(pc->remote_cache);
    pc->remote_cache = NULL;
}

void pc_stop(struct pc *pc)
{
    pc_crash(pc);
    pc_report(pc, MEMBER_LEFT);
}

int cache_cluster_set_up(void **state)
{
    (void)state;
    memset(pcs, 0, sizeof pcs);
    if (crypto_start(NULL))
        return -1;
    ticket_issue(&ticket, &mesh_key, "student", ticket_expiry((uint64_t)time(NULL), 3600));
    return uv_loop_init(&loop);
}

int cache_cluster_tear_down(void **state)
{
    (void)state;
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++) {
        if (pc->remote_cache)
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
        (struct cache_entry){hash_bytes(span_of(&key, sizeof key)), id, buf_span(&sample.manifest),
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
    remote_cache_publish(pc->remote_cache, &sample.entry);
    sample_free(&sample);
}

bool pc_holds(struct pc *pc, unsigned key, unsigned variant)
{
    struct sample sample = sample_make(key, variant);
    struct buf sealed = {0};
    bool holds = storage_fetch(remote_cache_storage(pc->remote_cache), &sample.entry.key,
                               &sample.entry.id, &sealed, &(struct public_key){0});
    buf_free(&sealed);
    sample_free(&sample);
    return holds;
}

unsigned count_replicas(unsigned key, unsigned variant)
{
    unsigned count = 0;
    for (struct pc *pc = pcs; pc < pcs + PCS; pc++)
        count += pc->remote_cache && pc_holds(pc, key, variant);
    return count;
}

unsigned key_kept_by(const struct pc *index_node)
{
    for (unsigned key = 0; key < 10000; key++) {
        struct hash hash = hash_bytes(span_of(&key, sizeof key));
        struct cache_peer *index_nodes[CACHE_INDEX_NODES];
        if (cache_peers_indexing(index_node->remote_cache, &hash, index_nodes) &&
            index_nodes[0] == index_node->remote_cache->self)
            return key;
    }
    fail();
    return 0;
}

/* Lookups */

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    struct seeker *seeker = context;
    *id = seeker->wanted.entry.id;
    return span_equal(manifest, seeker->wanted.entry.manifest);
}

static bool on_found(void *context, const struct cache_entry *entry, const char *node)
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
    seeker->lookup = NULL;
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
    static const struct remote_lookup_callbacks callbacks = {on_check, on_found, on_missed};
    *seeker = (struct seeker){.wanted = sample_make(key, variant)};
    seeker->lookup = remote_lookup_start(pc->remote_cache, &seeker->wanted.entry.key, claims,
                                         &callbacks, seeker);
    assert_false(seeker->has_missed);
}

void seeker_end(struct seeker *seeker, bool is_published)
{
    if (seeker->lookup)
        remote_lookup_end(seeker->lookup, is_published);
    seeker->lookup = NULL;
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
