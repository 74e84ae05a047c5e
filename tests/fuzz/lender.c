/* What origins and other lenders say to a lender. Its cores seem taken, so it holds the tasks that
 * it steals, and fetches for them, but starts no sandbox. */
#include "base/compress.h"
#include "node/io/chunk.h"
#include "node/lender/state.h"
#include "node/proto/peer.h"
#include "tests/fuzz/fake_node.h"
#include "toolchain/inputs/fact.h"

#define BIG_SIZE (LIMIT_CHUNK + 3)

static void accept_origin(void)
{
    fake_node_accept();
    struct lender *lender = fake_node_work->lender;
    lender->options.slots = lender->running = 2;
}

/* With "full", a chunk is padded to the size that all but the last must have. */
RECORD(chunk_padding, (bool, full));

static void amend(const struct channel *line, void *context, const wire_value *message)
{
    struct span data = WIRE_READ(chunk, message).data;
    if (WIRE_READ(chunk_padding, message).full) {
        struct buf padded = {0};
        memset(buf_reserve(&padded, LIMIT_CHUNK), data.size ? data.data[0] : 0, LIMIT_CHUNK);
        padded.size = LIMIT_CHUNK;
        fake_channel_replace(message, "data", &padded);
    }
    fake_channel_compress(message, "data");
    fake_channel_compress(message, "facts");
}

static void play(struct span input)
{
    fake_node_play(input, (struct play_hooks){.accept = accept_origin, .amend = amend});
}

static bool run_task(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(PEER_FETCH) && fake_channel_has_sent(PEER_RETURN);
}

static bool run_relay(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(PEER_RELAY) && fake_channel_has_sent(CHUNK);
}

/* Seeds */

static struct hash hash_of_big_file(void)
{
    char *bytes = memset(mem_new(BIG_SIZE), 'b', BIG_SIZE);
    struct hash hash = hash_bytes(span_of(bytes, BIG_SIZE));
    free(bytes);
    return hash;
}

static void seed_facts(struct buf *out)
{
    const struct fact facts[] = {
        {FACT_FILE, 1, "/p/a.c", .size = 3, .has_hash = true,
         .hash = hash_bytes(span_of("one", 3))},
        {FACT_FILE, 2, "/usr/big", .size = BIG_SIZE, .has_hash = true, .is_public = true,
         .hash = hash_of_big_file()},
    };
    struct fact_batch batch = {0};
    struct buf sealed = {0}, plain = {0};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        fact_batch_add(&batch, &facts[i]);
    fact_batch_pack(&batch, &sealed);
    decompress_block(buf_span(&sealed), LIMIT_FRAME, &plain, NULL);
    seed_step(out, STEP_CALL, 0, 0, PEER_WAKE);
    struct wire_out message = seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_FACTS);
    wire_put_bytes(&message, "facts", buf_span(&plain));
    buf_free(&sealed);
    buf_free(&plain);
}

static void seed_chunk(struct buf *out, unsigned line, bool is_last)
{
    struct wire_out chunk = seed_step(out, STEP_SAY, line, 0, CHUNK);
    wire_put_uint(&chunk, "id", 2);
    wire_put_text(&chunk, "data", "bbb");
    wire_put_bool(&chunk, "full", !is_last);
    wire_put_bool(&chunk, "last", is_last);
    wire_put_uint(&chunk, "gap_ms", 20);
}

static void seed_task(struct buf *out)
{
    struct task task = {.program = "/usr/bin/cc", .cwd = "/p"};
    strings_add(&task.argv, "cc");
    seed_facts(out);
    for (unsigned lease = 1; lease <= 2; lease++) {
        struct wire_out message = seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_TASK);
        wire_put_uint(&message, "lease", lease);
        wire_put_uint(&message, "expected_mb", 50);
        task_write(&task, &message);
        cache_params_write(&(struct cache_params){CACHE_SHARED, "/p", .family = COMPILER_GCC},
                           &message);
    }
    struct wire_out message = seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_BUNDLE);
    struct wire_out list = wire_put_array(&message, "ids");
    wire_put_uint(&list, NULL, 1);
    list = wire_put_array(&message, "blocks");
    struct buf block = {0};
    compress_block(span_of_text("one"), COMPRESS_FAST, &block);
    wire_put_bytes(&list, NULL, buf_span(&block));
    buf_free(&block);
    seed_chunk(out, PEER_STEAL, false);
    seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_NONE);
    message = seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_CANCEL);
    wire_put_uint(&message, "lease", 1);
    seed_step(out, STEP_WAIT, 0, 20, 0);
    message = seed_step(out, STEP_ACT, 0, 0, ACT_POLICY);
    wire_put_bool(&message, "off", true);
    strings_free(&task.argv);
}

/* The node takes a file from one lender, and passes it on to another. */
static void seed_relay(struct buf *out)
{
    struct hash hash = hash_of_big_file();
    seed_facts(out);
    struct wire_out message = seed_step(out, STEP_SAY, PEER_STEAL, 0, PEER_REFER);
    wire_put_uint(&message, "id", 2);
    wire_put_bytes(&message, "node", span_of(&fuzz_identity(1)->id, sizeof(struct node_id)));
    seed_step(out, STEP_SAY, 0, 1, PEER_BEAT);
    seed_chunk(out, PEER_RELAY, false);
    message = seed_step(out, STEP_CALL, 0, 1, PEER_RELAY);
    wire_put_bytes(&message, "origin", span_of(&fuzz_identity(0)->id, sizeof(struct node_id)));
    wire_put_bytes(&message, "hash", span_of(&hash, sizeof hash));
    seed_step(out, STEP_WAIT, 0, 10, 0);
    seed_chunk(out, PEER_RELAY, true);
    seed_step(out, STEP_HANG_UP, PEER_STEAL, 0, 0);
}

const struct parser fuzz_lender[] = {
    {"task", run_task, .seed = seed_task},
    {"relay", run_relay, .seed = seed_relay},
    {0},
};
