/* What lenders and wrappers say to an origin that has commands waiting. Nothing is run. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/path.h"
#include "node/origin/state.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"
#include "node/proto/result_signature.h"
#include "node/remote_cache/protocol.h"
#include "tests/fuzz/fake_node.h"
#include "toolchain/action/result.h"
#include "toolchain/inputs/fact_sync.h"
#include "toolchain/sandbox/protocol.h"

/* Inputs say this for the project, whose real path differs from run to run. */
#define PROJECT "/p"

/* What a CONTROL_RUN of an input has, in place of a task. */
RECORD(command_flags, (bool, generic), (bool, cache), (bool, reproducible), (bool, verify));

static void make_project(void)
{
    static const char compiler[128] = "\177ELF %(cc1_options) dumpspecs dumpbase-ext";
    char *dir = mem_format("%s" PROJECT, fuzz_dir());
    if (!mkdir(dir, 0700)) {
        fuzz_file("p/gcc", span_of(compiler, sizeof compiler));
        fuzz_file("p/a.c", span_of_text("#include \"a.h\"\n"));
        fuzz_file("p/a.h", span_of_text("int a;\n"));
        fuzz_file("p/Makefile", span_of_text("a.o:\n"));
    }
    free(dir);
}

static char *real_path(const char *path)
{
    return mem_format("%s%s", path_is_within(path, PROJECT) ? fuzz_dir() : "", path);
}

static void submit(struct command_flags flags)
{
    struct task task = {real_path(PROJECT "/gcc"), real_path(PROJECT), .umask = 022,
                        .is_generic = flags.generic};
    struct buf bytes = {0};
    struct wire_doc request;
    fuzz_words(span_of_text("gcc -c a.c"), ' ', &task.argv);
    strings_add(&task.env, flags.cache ? "MESH_CACHE=on" : "MESH_CACHE=off");
    struct wire_out out = wire_begin_message(&bytes, CONTROL_RUN);
    task_write(&task, &out);
    WIRE_PUT(&out, control_run, .cache = flags.cache, .reproducible = flags.reproducible);
    work_set_limits(fake_node_work,
                    &(struct lend_limits){
                        .store_mb = 64, .cache_mb = 64, .verify_percent = flags.verify ? 100 : 0});
    assert(!wire_parse(&request, buf_span(&bytes), NULL));
    work_submit(fake_node_work, channel_adopt(&fuzz_loop, -1, 0), getpid(), &request.root);
    wire_doc_free(&request);
    buf_free(&bytes);
    task_free(&task);
}

static void act(const wire_value *message)
{
    if (wire_type(message) == CONTROL_RUN)
        submit(WIRE_READ(command_flags, message));
    else
        fake_node_act(message);
}

static void place_path(const wire_value *message)
{
    char path[LIMIT_PATH];
    struct buf bytes = {0};
    span_to_text(WIRE_READ(peer_ask, message).path, path, sizeof path);
    char *real = real_path(path);
    buf_printf(&bytes, "%s", real);
    fake_channel_replace(message, WIRE_KEY(peer_ask, path), &bytes);
    free(real);
}

static void place_result(const wire_value *message)
{
    struct wire_doc doc;
    struct result result;
    struct buf bytes = {0};
    if (wire_parse(&doc, WIRE_READ(peer_result, message).result, NULL))
        return;
    if (!result_read(&result, &doc.root, NULL)) {
        for (size_t i = 0; i < result.changes.count; i++) {
            char *path = result.changes.items[i].path;
            result.changes.items[i].path = real_path(path);
            free(path);
        }
        struct wire_out out = wire_begin(&bytes);
        result_write(&result, &out);
        fake_channel_replace(message, WIRE_KEY(peer_result, result), &bytes);
        result_free(&result);
    }
    wire_doc_free(&doc);
}

/* An empty list stands for all that the origin has looked at. */
static void pack_observations(const struct file_cache *file_cache, const wire_value *message)
{
    struct observations observed = {0};
    struct buf packed = {0};
    if (WIRE_READ(peer_result, message).observations.size) {
        fake_channel_compress(message, WIRE_KEY(peer_result, observations));
        return;
    }
    for (uint32_t id = 1; id <= file_cache->by_id.count; id++) {
        const struct cached_path *item = file_cache_by_id(file_cache, id);
        if (item && item->id == id && item->kind != FACT_OPAQUE)
            VEC_PUSH(observed.ids, id);
    }
    observations_pack(&observed, &packed);
    fake_channel_replace(message, WIRE_KEY(peer_result, observations), &packed);
    observations_free(&observed);
}

static void sign(const struct channel *line, const struct dispatch_lease *lease,
                 const wire_value *message)
{
    const struct request *request = lease->job->owner;
    struct signed_result claim = {&request->task, lease->id,
                                  WIRE_READ(peer_result, message).observations,
                                  WIRE_READ(peer_result, message).result};
    struct signature signature =
        result_signature_make(&claim, fuzz_identity(channel_peer(line)->address.port % FUZZ_PEERS));
    struct buf bytes = {0};
    buf_append(&bytes, &signature, sizeof signature);
    fake_channel_replace(message, WIRE_KEY(peer_result, signature), &bytes);
    const wire_value *ref = wire_at(WIRE_READ(peer_result, message).cache_refs, 0);
    bytes = (struct buf){0};
    buf_append(&bytes, &request->cache.exact.key, sizeof request->cache.exact.key);
    fake_channel_replace(ref, "key", &bytes);
}

static void amend(const struct channel *line, void *context, const wire_value *message)
{
    place_path(message);
    place_result(message);
    if (!fake_channel_was_sent(line, PEER_TASK))
        return;
    const struct lender_conn *conn = context;
    const struct dispatch_lease *lease =
        dispatch_find_lease(conn->lender, WIRE_READ(peer_lease, message).lease);
    pack_observations(conn->origin->file_cache, message);
    if (lease && wire_get(message, WIRE_KEY(peer_result, signature)))
        sign(line, lease, message);
}

static void play(struct span input)
{
    make_project();
    fake_node_play(input, (struct play_hooks){.act = act, .amend = amend});
}

static bool run_until_done(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(CONTROL_DONE);
}

static bool run_until_local(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(PEER_TASK) && fake_channel_has_sent(CONTROL_RUN_LOCAL);
}

/* Seeds */

/* The `nth` peer or wrapper that has been sent a message of type `sent` says this one. */
#define SAY(out, sent, nth, ...)                                                                   \
    (seed_step(out, STEP_SAY, sent, nth, 0), WIRE_BEGIN(out, __VA_ARGS__))

static void seed_steal(struct buf *out, unsigned nth)
{
    SAY(out, PEER_WAKE, nth, peer_steal, .spare_mb = 4096);
}

static void seed_command(struct buf *out, struct command_flags flags)
{
    struct wire_out message = seed_step(out, STEP_ACT, 0, 0, CONTROL_RUN);
    WIRE_WRITE(&message, command_flags, &flags);
}

/* Up to a task that has started on a lender. */
static void seed_start(struct buf *out, struct command_flags flags)
{
    seed_command(out, flags);
    for (unsigned nth = 0; flags.cache && nth < FUZZ_PEERS; nth++) {
        struct wire_out message = seed_step(out, STEP_SAY, CACHE_LOOK, nth, CACHE_MANIFESTS);
        wire_put_uint(&message, WIRE_KEY(cache_reply, lookup), 1);
    }
    seed_steal(out, 0);
    SAY(out, PEER_TASK, 0, peer_started, .lease = 1);
}

static void seed_result(struct buf *out, uint64_t lease, enum run_ending ending)
{
    struct buf block = {0}, result = {0};
    compress_block(span_of_text("object"), COMPRESS_FAST, &block);
    struct change change = {CHANGE_CREATE, PROJECT "/a.o", 0644, buf_span(&block)};
    struct wire_out message = wire_begin(&result);
    result_write(&(struct result){.changes = {&change, 1, 1}}, &message);
    message = SAY(out, PEER_TASK, 0, peer_result, .lease = lease, .ending = ending,
                  .reason = span_of_text("why"), .observations = span_of_text(""),
                  .signature = {{1}}, .result = buf_span(&result), .cpu_ms = 900, .peak_kb = 90000,
                  .wall_us = 1000000, .published = true);
    struct wire_out cache_refs = wire_put_array(&message, WIRE_KEY(peer_result, cache_refs));
    cache_ref_write(&(struct cache_ref){.manifest = block}, &cache_refs);
    buf_free(&block);
    buf_free(&result);
}

static void seed_fetch(struct buf *out, unsigned nth, uint64_t from)
{
    struct wire_out fetch = SAY(out, PEER_TASK, nth, peer_fetch, .from = from);
    struct wire_out ids = wire_put_array(&fetch, WIRE_KEY(peer_fetch, ids));
    for (unsigned id = 0; id < 40; id++)
        wire_put_uint(&ids, NULL, id);
}

static void seed_compile(struct buf *out)
{
    seed_start(out, (struct command_flags){0});
    for (unsigned want = 0; want < 3; want++)
        SAY(out, PEER_TASK, 0, peer_ask, .lease = 1,
            .path = span_of_text(want < 2 ? PROJECT "/../p/a.h" : PROJECT), .follow = true,
            .want = want);
    seed_fetch(out, 0, 0);
    seed_fetch(out, 0, 1);
    SAY(out, PEER_TASK, 0, peer_progress, .lease = 1, .cpu_ms = 300);
    seed_step(out, STEP_WAIT, 0, 10, 0);
    seed_step(out, STEP_ACT, 0, 0, CONTROL_TOP);
    seed_result(out, 1, RUN_FINISHED);
}

/* Two lenders want one big system file, so the second is referred to the first. */
static void seed_referral(struct buf *out)
{
    seed_start(out, (struct command_flags){0});
    for (int more = 0; more < 3; more++)
        seed_command(out, (struct command_flags){0});
    seed_steal(out, 1);
    for (unsigned nth = 0; nth < FUZZ_PEERS; nth++) {
        SAY(out, PEER_TASK, nth, peer_ask, .lease = nth + 1, .path = span_of_text("/bin/bash"),
            .follow = true, .want = WANT_CONTENT);
        seed_fetch(out, nth, 0);
    }
    seed_result(out, 1, RUN_FINISHED);
}

static void seed_generic(struct buf *out)
{
    seed_start(out, (struct command_flags){.generic = true});
    SAY(out, PEER_TASK, 0, peer_return, .lease = 1, .cause = RETURN_FOR_MEMORY);
    seed_step(out, STEP_WAIT, 0, 12, 0);
    seed_steal(out, 0);
    seed_result(out, 2, RUN_FINISHED);
    seed_step(out, STEP_SAY, PEER_TASK, 0, 0);
    WIRE_BEGIN(out, chunk, .id = 3, .size = 6, .data = span_of_text("abc"));
}

static void seed_cached(struct buf *out)
{
    seed_start(out, (struct command_flags){.cache = true, .reproducible = true});
    SAY(out, PEER_TASK, 0, peer_cpp_key, .lease = 1, .key = {{1}}, .portable = true,
        .observations = span_of_text(""));
    seed_result(out, 1, RUN_FINISHED);
    seed_command(out, (struct command_flags){
                          .cache = true,
                          .reproducible = true}); /* meets the manifest that the lender gave */
}

static void seed_verified(struct buf *out)
{
    seed_start(out, (struct command_flags){.verify = true});
    seed_result(out, 1, RUN_FINISHED);
    SAY(out, CONTROL_RUN_LOCAL, 0, control_compared, .differs = true, .repeats = true);
    struct wire_out news = seed_step(out, STEP_ACT, 0, 0, ACT_MEMBER);
    wire_put_uint(&news, "peer", 0);
    wire_put_uint(&news, "state", MEMBER_DEAD);
}

/* The lender sends it back, and the wrapper tells what it traced locally. */
static void seed_traced(struct buf *out)
{
    struct buf body = {0}, result = {0};
    struct access_log accesses = {0};
    access_log_add(&accesses, "a.c", ACCESS_READ);
    struct wire_out map = wire_begin(&body);
    access_log_write(&accesses, &map);
    WIRE_PUT(&map, control_preprocessed, .out = span_of_text("# 1 \"a.c\"\nint a;\n"));
    struct wire_out empty = wire_begin(&result);
    result_write(&(struct result){0}, &empty);
    WIRE_PUT(&map, control_traced, .result = buf_span(&result));
    seed_start(out, (struct command_flags){.cache = true, .reproducible = true});
    seed_result(out, 1, RUN_LOCAL);
    for (unsigned type = CONTROL_PREPROCESSED; type <= CONTROL_TRACED; type++) {
        struct wire_out message = seed_step(out, STEP_SAY, CONTROL_RUN_LOCAL, 0, type);
        wire_put_bytes(&message, WIRE_KEY(control_report, report), buf_span(&body));
        seed_step(out, STEP_WAIT, 0, 1, 0);
    }
    seed_step(out, STEP_HANG_UP, PEER_TASK, 0, 0);
    access_log_free(&accesses);
    buf_free(&body);
    buf_free(&result);
}

const struct parser fuzz_origin[] = {
    {"compile", run_until_done, .seed = seed_compile},
    {"referral", run_until_done, .seed = seed_referral},
    {"generic", run_until_done, .seed = seed_generic},
    {"cached", run_until_done, .seed = seed_cached},
    {"verified", run_until_local, .seed = seed_verified},
    {"traced", run_until_local, .seed = seed_traced},
    {0},
};
