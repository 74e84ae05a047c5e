#include "node/explore/tunnel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/explore/protocol.h"
#include "node/io/send_queue.h"
#include "node/io/send.h"

/* Bytes of one connection in flight. More would fill a long link better, but an urgent message
 * waits behind all of it. */
#define WINDOW (512 * KIB)
#define PIECE (64 * KIB)

struct stream {
    uv_poll_t poll;
    struct tether *tether;
    uint64_t number;
    int fd;
    size_t credit;     /* what may still be sent */
    size_t owed;       /* delivered, and not yet credited to the other end */
    struct outbox due; /* received, and not yet taken by the socket */
    bool is_ending;    /* the other end has closed */
};

struct tether {
    uv_loop_t *loop;
    struct channel *channel;
    void (*accepted)(void *context, int socket_fd);
    void *context;
    VEC(struct stream *) streams;
    uint64_t last_number;
};

static void on_released(uv_handle_t *poll)
{
    struct stream *stream = poll->data;
    buf_free(&stream->due.bytes);
    free(stream);
}

static void release(struct stream *stream)
{
    uv_close((uv_handle_t *)&stream->poll, on_released);
    close(stream->fd);
}

static void end(struct stream *stream)
{
    struct tether *tether = stream->tether;
    if (!stream->is_ending)
        send_brief(tether->channel, TETHER_CLOSE, "stream", stream->number);
    for (size_t i = tether->streams.count; i--;)
        if (tether->streams.items[i] == stream)
            VEC_SWAP_REMOVE(tether->streams, i);
    release(stream);
}

static struct wire_out begin(const struct stream *stream, struct buf *message, unsigned type)
{
    struct wire_out out = wire_begin_message(message, type);
    wire_put_uint(&out, "stream", stream->number);
    return out;
}

/* These two return whether the socket is still good. */
static bool take_from_socket(struct stream *stream)
{
    uint8_t piece[PIECE];
    ssize_t got = recv(stream->fd, piece, MIN_OF(stream->credit, sizeof piece), 0);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    struct buf message = {0};
    struct wire_out out = begin(stream, &message, TETHER_DATA);
    wire_put_bytes(&out, "data", span_of(piece, (size_t)got));
    send_and_free(stream->tether->channel, &message);
    stream->credit -= (size_t)got;
    return true;
}

static bool give_to_socket(struct stream *stream)
{
    if (!outbox_size(&stream->due))
        return true;
    struct span bytes = outbox_front(&stream->due, SIZE_MAX);
    ssize_t sent = send(stream->fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    outbox_take(&stream->due, (size_t)sent);
    stream->owed += (size_t)sent;
    if (stream->owed >= PIECE) {
        struct buf message = {0};
        struct wire_out out = begin(stream, &message, TETHER_CREDIT);
        wire_put_uint(&out, "bytes", stream->owed);
        send_and_free(stream->tether->channel, &message);
        stream->owed = 0;
    }
    return true;
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void advance(struct stream *stream)
{
    if (!give_to_socket(stream) || (stream->is_ending && !outbox_size(&stream->due))) {
        end(stream);
        return;
    }
    int events = (stream->credit && !stream->is_ending ? UV_READABLE : 0) |
                 (outbox_size(&stream->due) ? UV_WRITABLE : 0);
    uv_poll_start(&stream->poll, events, on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct stream *stream = poll->data;
    if (status < 0 || (events & UV_READABLE && stream->credit && !take_from_socket(stream)))
        end(stream);
    else
        advance(stream);
}

/* Returns the socket for the stream's user, or -1. */
static int add_stream(struct tether *tether, uint64_t number, struct err *err)
{
    int ends[2];
    if (tether->streams.count >= LIMIT_TETHER_STREAMS)
        return err_set(err, "the tunnel has too many connections");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return err_system(err, "cannot open a socket");
    struct stream *stream = mem_new(sizeof *stream);
    *stream = (struct stream){.tether = tether, .number = number, .fd = ends[0], .credit = WINDOW};
    if (uv_poll_init(tether->loop, &stream->poll, stream->fd)) {
        close(ends[0]);
        close(ends[1]);
        free(stream);
        return err_set(err, "the socket cannot be watched");
    }
    stream->poll.data = stream;
    VEC_PUSH(tether->streams, stream);
    uv_poll_start(&stream->poll, UV_READABLE, on_poll);
    return ends[1];
}

int tether_dial(struct tether *tether, struct err *err)
{
    int fd = add_stream(tether, ++tether->last_number, err);
    if (fd >= 0)
        send_brief(tether->channel, TETHER_OPEN, "stream", tether->last_number);
    return fd;
}

static void accept_stream(struct tether *tether, uint64_t number)
{
    int fd = tether->accepted ? add_stream(tether, number, NULL) : -1;
    if (fd < 0)
        send_brief(tether->channel, TETHER_CLOSE, "stream", number);
    else
        tether->accepted(tether->context, fd);
}

static void receive_on(struct stream *stream, const wire_value *message)
{
    struct span data = wire_bytes(message, "data");
    if (wire_type(message) == TETHER_CLOSE) {
        stream->is_ending = true;
    } else if (wire_type(message) == TETHER_CREDIT) {
        stream->credit += MIN_OF(wire_u32(message, "bytes"), WINDOW - stream->credit);
    } else if (outbox_size(&stream->due) + data.size > WINDOW) {
        end(stream);
        return;
    } else if (wire_type(message) == TETHER_DATA) {
        buf_append(&stream->due.bytes, data.data, data.size);
    }
    advance(stream);
}

void tether_receive(struct tether *tether, const wire_value *message)
{
    uint64_t number = wire_uint(message, "stream");
    for (size_t i = 0; i < tether->streams.count; i++) {
        if (tether->streams.items[i]->number == number) {
            receive_on(tether->streams.items[i], message);
            return;
        }
    }
    if (wire_type(message) == TETHER_OPEN && number)
        accept_stream(tether, number);
}

struct tether *tether_new(uv_loop_t *loop, struct channel *channel,
                          void (*accepted)(void *context, int socket_fd), void *context)
{
    struct tether *tether = mem_new(sizeof *tether);
    *tether =
        (struct tether){.loop = loop, .channel = channel, .accepted = accepted, .context = context};
    return tether;
}

void tether_free(struct tether *tether)
{
    if (!tether)
        return;
    for (size_t i = 0; i < tether->streams.count; i++)
        release(tether->streams.items[i]);
    free(tether->streams.items);
    free(tether);
}
