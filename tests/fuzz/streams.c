/* Files on their way to a lender, and the stream to an explored node. */
#include "base/compress.h"
#include "base/frame.h"
#include "node/explore/orders.h"
#include "node/explore/protocol.h"
#include "node/explore/tether.h"
#include "node/lender/download.h"
#include "node/lender/state.h"
#include "node/peer_protocol.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/files/fact.h"
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

static uv_loop_t loop;

/* A channel whose other end is `*far`. */
static struct channel *open_channel(int *far)
{
    static const struct channel_callbacks none;
    int ends[2];
    if ((!loop.data && uv_loop_init(&loop)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        abort();
    loop.data = &loop;
    *far = ends[1];
    struct channel *channel = channel_adopt(&loop, ends[0], LIMIT_FRAME);
    channel_listen(channel, &none, NULL);
    return channel;
}

static void close_channel(struct channel *channel, int far)
{
    channel_close(channel);
    close(far);
    uv_run(&loop, UV_RUN_DEFAULT);
}

static void add_frame(struct buf *out, struct buf *message)
{
    frame_append(out, buf_span(message));
    buf_free(message);
}

static void seed_files(struct buf *out)
{
    struct buf message = {0}, block = {0};
    compress_block(span_of_text("onetwo"), COMPRESS_FAST, &block);
    struct wire_out root = wire_begin_message(&message, PEER_BUNDLE);
    struct wire_out list = wire_put_array(&root, "ids");
    wire_put_uint(&list, NULL, 1);
    wire_put_uint(&list, NULL, 2);
    list = wire_put_array(&root, "sizes");
    wire_put_uint(&list, NULL, 3);
    wire_put_uint(&list, NULL, 3);
    wire_put_bytes(&root, "data", buf_span(&block));
    add_frame(out, &message);
    for (int is_last = 0; is_last < 2; is_last++) {
        root = wire_begin_message(&message, PEER_CHUNK);
        wire_put_uint(&root, "id", 3);
        wire_put_bytes(&root, "data", buf_span(&block));
        wire_put_bool(&root, "last", is_last);
        add_frame(out, &message);
    }
    buf_free(&block);
}

/* No bytes have these hashes, so nothing stays in the store. */
static void order_files(struct borrower *borrower)
{
    struct fact_batch batch = {0};
    struct buf sealed = {0};
    for (uint8_t id = 1; id <= 4; id++)
        fact_batch_add(&batch, &(struct fact){FACT_FILE, id, "/p/a", .size = 3 * (uint64_t)id * id,
                                              .has_hash = true, .hash = {{id}}});
    fact_batch_seal(&batch, &sealed);
    download_foreseen(borrower, buf_span(&sealed), NULL);
    buf_free(&sealed);
}

static int receive_file(struct borrower *borrower, const wire_value *message)
{
    if (wire_type(message) == PEER_BUNDLE)
        return download_receive_bundle(borrower, message, NULL);
    if (wire_type(message) == PEER_REFER)
        return download_follow_referral(borrower, message, NULL);
    return download_receive(borrower, message, NULL);
}

static bool run_files(struct span input, struct buf *again)
{
    int far, status = 0;
    struct lending lending = {.loop = &loop, .limits.store_mb = 100};
    struct borrower borrower = {&lending, open_channel(&far), .shelf.origin = "origin"};
    struct wire_doc doc;
    text_copy(borrower.shelf.store, sizeof borrower.shelf.store, fuzz_folder());
    order_files(&borrower);
    for (struct span message; !status && frame_take(&input, LIMIT_FRAME, &message, NULL) > 0 &&
                              !wire_parse(&doc, message, NULL);) {
        status = receive_file(&borrower, &doc.root);
        assert(borrower.streams <= borrower.downloads.count);
        wire_doc_free(&doc);
    }
    bool is_accepted = !status && borrower.downloads.count < 4;
    download_abandon_all(&borrower);
    assert(!lending.arriving && !lending.download_count);
    close_channel(borrower.channel, far);
    return is_accepted;
}

static void seed_tether(struct buf *out)
{
    for (unsigned type = TETHER_OPEN; type <= TETHER_CLOSE; type++) {
        struct buf message = {0};
        struct wire_out root = wire_begin_message(&message, type);
        wire_put_uint(&root, "stream", 1);
        wire_put_text(&root, "data", "words");
        wire_put_uint(&root, "bytes", 5);
        add_frame(out, &message);
    }
}

struct sockets {
    VEC(int) all;
};

static void on_accepted(void *context, int socket_fd)
{
    struct sockets *sockets = context;
    VEC_PUSH(sockets->all, socket_fd);
}

static bool run_tether(struct span input, struct buf *again)
{
    int far;
    struct sockets sockets = {0};
    struct channel *channel = open_channel(&far);
    struct tether *tether = tether_new(&loop, channel, on_accepted, &sockets);
    struct wire_doc doc;
    for (struct span message; frame_take(&input, TETHER_FRAME_LIMIT, &message, NULL) > 0 &&
                              !wire_parse(&doc, message, NULL);) {
        tether_receive(tether, &doc.root);
        wire_doc_free(&doc);
    }
    tether_free(tether);
    for (size_t i = 0; i < sockets.all.count; i++)
        close(sockets.all.items[i]);
    free(sockets.all.items);
    close_channel(channel, far);
    return sockets.all.count;
}

static void seed_orders(struct buf *out)
{
    orders_write(&(struct orders){.slots = 4, .addresses = {fuzz_address}, .address_count = 1},
                 out);
}

static bool run_orders(struct span input, struct buf *again)
{
    struct orders orders;
    int fd = open(fuzz_file("orders", input), O_RDONLY | O_CLOEXEC);
    int status = orders_read(&orders, fd, NULL);
    close(fd);
    if (!status)
        orders_write(&orders, again);
    return !status;
}

const struct parser fuzz_streams[] = {
    {"files", run_files, .seed = seed_files},
    {"tether", run_tether, .seed = seed_tether},
    {"orders", run_orders, .seed = seed_orders},
    {0},
};
