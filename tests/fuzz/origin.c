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

static void submit(const wire_value *wishes)
{
    struct task task = {real_path(PROJECT "/gcc"), real_path(PROJECT), .umask = 022,
                        .is_generic = wire_bool(wishes, "general")};
    struct buf bytes = {0};
    struct wire_doc request;
    fuzz_words(span_of_text("gcc -c a.c"), ' ', &task.argv);
    strings_add(&task.env, wire_bool(wishes, "cache") ? "MESH_CACHE=on" : "MESH_CACHE=off");
    struct wire_out out = wire_begin_message(&bytes, CONTROL_RUN);
    task_write(&task, &out);
    wire_put_bool(&out, "cache", wire_bool(wishes, "cache"));
    wire_put_bool(&out, "reproducible", wire_bool(wishes, "reproducible"));
    work_set_limits(stage_work,
                    &(struct lend_limits){.store_mb = 64,
                                          .cache_mb = 64,
                                          .verify_percent = wire_bool(wishes, "verify") ? 100 : 0});
    assert(!wire_parse(&request, buf_span(&bytes), NULL));
    work_submit(stage_work, channel_adopt(&fuzz_loop, -1, 0), getpid(), &request.root);
    wire_doc_free(&request);
    buf_free(&bytes);
    task_free(&task);
}

static void act(const wire_value *message)
{
    if (wire_type(message) == CONTROL_RUN)
        submit(message);
    else
        stage_act(message);
}

static void place_path(const wire_value *message)
{
    char path[LIMIT_PATH];
    struct buf bytes = {0};
    wire_text(message, "path", path, sizeof path);
    char *real = real_path(path);
    buf_printf(&bytes, "%s", real);
    switchboard_replace(message, "path", &bytes);
    free(real);
}

static void place_result(const wire_value *message)
{
    struct wire_doc doc;
    struct result result;
    struct buf bytes = {0};
    if (wire_parse(&doc, wire_bytes(message, "outcome"), NULL))
        return;
    if (!result_read(&result, &doc.root, NULL)) {
        for (size_t i = 0; i < result.changes.count; i++) {
            char *path = result.changes.items[i].path;
            result.changes.items[i].path = real_path(path);
            free(path);
        }
        struct wire_out out = wire_begin(&bytes);
        result_write(&result, &out);
        switchboard_replace(message, "outcome", &bytes);
        result_free(&result);
    }
    wire_doc_free(&doc);
}

/* An empty list stands for all that the origin has looked at. */
static void seal_seen(const struct file_cache *file_cache, const wire_value *message)
{
    struct observations observed = {0};
    struct buf sealed = {0};
    if (wire_bytes(message, "seen").size) {
        switchboard_compress(message, "seen");
        return;
    }
    for (uint32_t id = 1; id <= file_cache->by_id.count; id++) {
        const struct cached_path *item = file_cache_by_id(file_cache, id);
        if (item && item->id == id && item->kind != FACT_OPAQUE)
            VEC_PUSH(observed.ids, id);
    }
    observations_pack(&observed, &sealed);
    switchboard_replace(message, "seen", &sealed);
    observations_free(&observed);
}

static void sign(const struct channel *line, const struct dispatch_lease *lease,
                 const wire_value *message)
{
    const struct request *request = lease->job->owner;
    struct signed_result claim = {&request->task, lease->id, wire_bytes(message, "seen"),
                                  wire_bytes(message, "outcome")};
    struct signature signature =
        result_signature_make(&claim, fuzz_identity(channel_peer(line)->address.port % FUZZ_PEERS));
    struct buf bytes = {0};
    buf_append(&bytes, &signature, sizeof signature);
    switchboard_replace(message, "signature", &bytes);
    const wire_value *label = wire_at(wire_get(message, "labels"), 0);
    bytes = (struct buf){0};
    buf_append(&bytes, &request->cache.exact.key, sizeof request->cache.exact.key);
    switchboard_replace(label, "key", &bytes);
}

static void amend(const struct channel *line, void *context, const wire_value *message)
{
    place_path(message);
    place_result(message);
    if (!switchboard_was_sent(line, PEER_TASK))
        return;
    const struct lender_conn *conn = context;
    const struct dispatch_lease *lease =
        dispatch_find_lease(conn->lender, wire_uint(message, "lease"));
    seal_seen(conn->origin->file_cache, message);
    if (lease && wire_get(message, "signature"))
        sign(line, lease, message);
}

static void play(struct span input)
{
    make_project();
    stage_play(input, (struct scene_hooks){.act = act, .amend = amend});
}

static bool run_until_done(struct span input, struct buf *again)
{
    play(input);
    return switchboard_has_sent(CONTROL_DONE);
}

static bool run_until_home(struct span input, struct buf *again)
{
    play(input);
    return switchboard_has_sent(PEER_TASK) && switchboard_has_sent(CONTROL_RUN_LOCAL);
}

/* Seeds */

static struct wire_out seed_on_lease(struct buf *out, unsigned type, uint64_t lease)
{
    struct wire_out message = seed_step(out, STEP_SAY, PEER_TASK, 0, type);
    wire_put_uint(&message, "lease", lease);
    return message;
}

static void seed_steal(struct buf *out, unsigned nth)
{
    struct wire_out message = seed_step(out, STEP_SAY, PEER_WAKE, nth, PEER_STEAL);
    wire_put_uint(&message, "ahead", 0);
    wire_put_uint(&message, "room_mb", 4096);
    wire_put_bool(&message, "present", false);
}

/* `wish` is the one that is true. Returns whether the command uses the cache. */
static bool seed_command(struct buf *out, const char *wish)
{
    static const char *const wishes[] = {"general", "cache", "reproducible", "verify"};
    bool uses_cache = !strcmp(wish, "reproducible");
    struct wire_out message = seed_step(out, STEP_ACT, 0, 0, CONTROL_RUN);
    for (size_t i = 0; i < COUNT_OF(wishes); i++)
        wire_put_bool(&message, wishes[i], !strcmp(wishes[i], wish) || (i == 1 && uses_cache));
    return uses_cache;
}

/* Up to a task that has started on a lender. */
static void seed_start(struct buf *out, const char *wish)
{
    bool uses_cache = seed_command(out, wish);
    for (unsigned nth = 0; uses_cache && nth < FUZZ_PEERS; nth++) {
        struct wire_out message = seed_step(out, STEP_SAY, CACHE_LOOK, nth, CACHE_MANIFESTS);
        wire_put_uint(&message, "n", 1);
    }
    seed_steal(out, 0);
    seed_on_lease(out, PEER_STARTED, 1);
}

static void seed_result(struct buf *out, uint64_t lease, enum run_ending ending)
{
    struct buf block = {0}, result = {0};
    compress_block(span_of_text("object"), COMPRESS_FAST, &block);
    struct change change = {CHANGE_CREATE, PROJECT "/a.o", 0644, buf_span(&block)};
    struct wire_out message = wire_begin(&result);
    result_write(&(struct result){.changes = {&change, 1, 1}}, &message);
    message = seed_on_lease(out, PEER_RESULT, lease);
    wire_put_uint(&message, "ending", ending);
    wire_put_text(&message, "reason", "why");
    wire_put_text(&message, "seen", "");
    wire_put_text(&message, "signature", "");
    wire_put_bytes(&message, "outcome", buf_span(&result));
    wire_put_uint(&message, "cpu_ms", 900);
    wire_put_uint(&message, "peak_kb", 90000);
    wire_put_uint(&message, "wall_us", 1000000);
    wire_put_bool(&message, "published", true);
    struct wire_out labels = wire_put_array(&message, "labels");
    cache_ref_write(&(struct cache_ref){.manifest = block}, &labels);
    buf_free(&block);
    buf_free(&result);
}

static void seed_fetch(struct buf *out, unsigned nth, uint64_t from)
{
    struct wire_out fetch = seed_step(out, STEP_SAY, PEER_TASK, nth, PEER_FETCH);
    wire_put_uint(&fetch, "from", from);
    struct wire_out ids = wire_put_array(&fetch, "ids");
    for (unsigned id = 0; id < 40; id++)
        wire_put_uint(&ids, NULL, id);
}

static void seed_compile(struct buf *out)
{
    seed_start(out, "");
    for (unsigned want = 0; want < 3; want++) {
        struct wire_out ask = seed_on_lease(out, PEER_ASK, 1);
        wire_put_text(&ask, "path", want < 2 ? PROJECT "/../p/a.h" : PROJECT);
        wire_put_bool(&ask, "follow", true);
        wire_put_uint(&ask, "want", want);
    }
    seed_fetch(out, 0, 0);
    seed_fetch(out, 0, 1);
    struct wire_out progress = seed_on_lease(out, PEER_PROGRESS, 1);
    wire_put_uint(&progress, "cpu_ms", 300);
    seed_step(out, STEP_WAIT, 0, 10, 0);
    seed_step(out, STEP_ACT, 0, 0, CONTROL_TOP);
    seed_result(out, 1, RUN_FINISHED);
}

/* Two lenders want one big system file, so the second is referred to the first. */
static void seed_referral(struct buf *out)
{
    seed_start(out, "");
    for (int more = 0; more < 3; more++)
        seed_command(out, "");
    seed_steal(out, 1);
    for (unsigned nth = 0; nth < FUZZ_PEERS; nth++) {
        struct wire_out ask = seed_step(out, STEP_SAY, PEER_TASK, nth, PEER_ASK);
        wire_put_uint(&ask, "lease", nth + 1);
        wire_put_text(&ask, "path", "/bin/bash");
        wire_put_bool(&ask, "follow", true);
        wire_put_uint(&ask, "want", WANT_CONTENT);
        seed_fetch(out, nth, 0);
    }
    seed_result(out, 1, RUN_FINISHED);
}

static void seed_general(struct buf *out)
{
    seed_start(out, "general");
    struct wire_out message = seed_on_lease(out, PEER_RETURN, 1);
    wire_put_uint(&message, "cause", RETURN_FOR_MEMORY);
    seed_step(out, STEP_WAIT, 0, 12, 0);
    seed_steal(out, 0);
    seed_result(out, 2, RUN_FINISHED);
    seed_step(out, STEP_SAY, PEER_TASK, 0, 0);
    WIRE_BEGIN(out, chunk, .id = 3, .size = 6, .data = span_of_text("abc"));
}

static void seed_cached(struct buf *out)
{
    seed_start(out, "reproducible");
    struct wire_out sketch = seed_on_lease(out, PEER_CPP_KEY, 1);
    wire_put_bytes(&sketch, "key", span_of(&(struct hash){{1}}, sizeof(struct hash)));
    wire_put_bool(&sketch, "portable", true);
    wire_put_text(&sketch, "seen", "");
    seed_result(out, 1, RUN_FINISHED);
    seed_command(out, "reproducible"); /* meets the manifest that the lender gave */
}

static void seed_verified(struct buf *out)
{
    seed_start(out, "verify");
    seed_result(out, 1, RUN_FINISHED);
    struct wire_out verdict = seed_step(out, STEP_SAY, CONTROL_RUN_LOCAL, 0, CONTROL_COMPARED);
    wire_put_bool(&verdict, "differs", true);
    wire_put_bool(&verdict, "repeats", true);
    struct wire_out news = seed_step(out, STEP_ACT, 0, 0, ACT_MEMBER);
    wire_put_uint(&news, "peer", 0);
    wire_put_uint(&news, "state", MEMBER_DEAD);
}

/* The lender sends it home, and the wrapper tells what it watched there. */
static void seed_watched(struct buf *out)
{
    struct buf body = {0}, result = {0};
    struct access_log accesses = {0};
    access_log_add(&accesses, "a.c", ACCESS_READ);
    struct wire_out map = wire_begin(&body);
    access_log_write(&accesses, &map);
    wire_put_text(&map, "out", "# 1 \"a.c\"\nint a;\n");
    struct wire_out empty = wire_begin(&result);
    result_write(&(struct result){0}, &empty);
    wire_put_bytes(&map, "outcome", buf_span(&result));
    seed_start(out, "reproducible");
    seed_result(out, 1, RUN_LOCAL);
    for (unsigned type = CONTROL_PREPROCESSED; type <= CONTROL_TRACED; type++) {
        struct wire_out message = seed_step(out, STEP_SAY, CONTROL_RUN_LOCAL, 0, type);
        wire_put_bytes(&message, "report", buf_span(&body));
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
    {"general", run_until_done, .seed = seed_general},
    {"cached", run_until_done, .seed = seed_cached},
    {"verified", run_until_home, .seed = seed_verified},
    {"watched", run_until_home, .seed = seed_watched},
    {0},
};
