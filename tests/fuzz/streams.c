/* The stream to an explored node, and the orders that start one. */
#include <fcntl.h>
#include <unistd.h>

#include "base/frame.h"
#include "node/explore/bootstrap.h"
#include "node/explore/protocol.h"
#include "node/explore/tunnel.h"
#include "tests/fuzz/fake_channel.h"

static void add_frame(struct buf *out, struct buf *message)
{
    frame_append(out, buf_span(message));
    buf_free(message);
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
    struct sockets sockets = {0};
    switchboard_open();
    struct channel *channel = channel_adopt(&fuzz_loop, -1, TETHER_FRAME_LIMIT);
    struct tether *tether = tether_new(&fuzz_loop, channel, on_accepted, &sockets);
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
    channel_close(channel);
    switchboard_close();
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
    {"tether", run_tether, .seed = seed_tether},
    {"orders", run_orders, .seed = seed_orders},
    {0},
};
