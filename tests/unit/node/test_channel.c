#include "tests/unit/unit.h"

#include <assert.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "base/node_status.h"
#include "base/schema.h"
#include "crypto/hash.h"
#include "node/io/handshake.h"

#define RUN_UNTIL(condition)                                                                       \
    do {                                                                                           \
        for (uint64_t end = clock_ms() + 30000; !(condition) && clock_ms() < end;)                 \
            turn();                                                                                \
        assert_true(condition);                                                                    \
    } while (0)

RECORD(numbered, (struct span, body));

struct side {
    struct channel *channel;
    struct side *closes; /* on the first message */
    struct identity identity;
    unsigned opened, received, drained, closed;
    size_t bytes;
    char why[LIMIT_REASON];
};

static uv_loop_t loop;
static struct side left, right;
static const struct mesh_key key = {{1}}, other_key = {{2}};
static struct ticket ticket; /* `left` uses it when it has no key */

static void turn(void)
{
    uv_run(&loop, UV_RUN_NOWAIT);
    usleep(100);
}

static void hang_up(struct side *side)
{
    if (side->channel)
        channel_close(side->channel);
    side->channel = NULL;
}

static void on_opened(void *context)
{
    ((struct side *)context)->opened++;
}

static void on_received(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct side *side = context;
    struct span body = WIRE_READ(numbered, message).body;
    assert_int_equal(wire_type(message), side->received++);
    for (size_t i = 0; i < body.size; i += 997)
        assert_int_equal(body.data[i], i % 251);
    side->bytes += body.size;
    if (side->closes)
        hang_up(side->closes);
}

static void on_drained(void *context)
{
    struct side *side = context;
    assert_int_equal(channel_backlog(side->channel), 0);
    side->drained++;
}

static void on_closed(void *context, const char *why)
{
    struct side *side = context;
    side->closed++;
    text_copy(side->why, sizeof side->why, why);
    hang_up(side);
}

static void attach(struct side *side, struct channel *channel)
{
    static const struct channel_callbacks callbacks = {on_opened, on_received, on_drained,
                                                       on_closed};
    side->channel = channel;
    channel_listen(channel, &callbacks, side);
}

static struct buf numbered(unsigned number, size_t size)
{
    struct buf message = {0};
    uint8_t *body = mem_new(size);
    for (size_t i = 0; i < size; i += 997)
        body[i] = i % 251;
    struct wire_out out = wire_begin_message(&message, number);
    WIRE_PUT(&out, numbered, .body = span_of(body, size));
    free(body);
    return message;
}

static void send_numbered(struct side *side, unsigned number, size_t size)
{
    struct buf message = numbered(number, size);
    channel_send(side->channel, buf_span(&message));
    buf_free(&message);
}

/* Returns the other end of `side`. */
static int adopt(struct side *side, size_t frame_limit)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    attach(side, channel_adopt(&loop, ends[0], frame_limit));
    assert_true(fcntl(ends[0], F_GETFD) & FD_CLOEXEC);
    return ends[1];
}

static void link_plainly(void)
{
    attach(&right, channel_adopt(&loop, adopt(&left, LIMIT_FRAME), LIMIT_FRAME));
}

static int bind_on_loopback(struct address *address)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&own, sizeof own), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}), 0);
    address_from_socket(address, (struct sockaddr *)&own);
    return fd;
}

/* Returns the accepted end of `left`. */
static int dial(const struct mesh_key *with)
{
    struct address address;
    int listener = bind_on_loopback(&address);
    assert_int_equal(listen(listener, 1), 0);
    attach(&left, channel_connect(&loop, &address,
                                  &(struct channel_credentials){.key = with,
                                                                .identity = &left.identity,
                                                                .name = "left",
                                                                .ticket = &ticket}));
    int fd = accept(listener, NULL, NULL);
    close(listener);
    return fd;
}

static void link_with_tls(const struct mesh_key *left_key)
{
    attach(&right, channel_accept(&loop, dial(left_key),
                                  &(struct channel_credentials){
                                      .key = &key, .identity = &right.identity, .name = "right"}));
}

static int set_up(void **state)
{
    (void)state;
    left = right = (struct side){0};
    identity_generate(&left.identity);
    identity_generate(&right.identity);
    return uv_loop_init(&loop);
}

static int tear_down(void **state)
{
    (void)state;
    hang_up(&left);
    hang_up(&right);
    RUN_UNTIL(!uv_loop_alive(&loop));
    return uv_loop_close(&loop);
}

static void exchange_all_sizes(void)
{
    static const size_t sizes[] = {0, 1, 16384, 300000, LIMIT_FRAME - 64, 3, 70000};
    size_t total = 0;
    for (unsigned i = 0; i < COUNT_OF(sizes); i++) {
        send_numbered(&left, i, sizes[i]);
        send_numbered(&right, i, sizes[i]);
        total += sizes[i];
    }
    assert_true(channel_backlog(left.channel) > total);
    RUN_UNTIL(left.bytes == total && right.bytes == total);
    assert_true(left.drained == 1 && right.drained == 1);
}

static void plain_frames_arrive_in_order(void **state)
{
    (void)state;
    link_plainly();
    exchange_all_sizes();
    assert_int_equal(left.opened, 0);
}

static void tls_holds_frames_until_the_peer_is_known(void **state)
{
    (void)state;
    link_with_tls(&key);
    exchange_all_sizes();
    assert_true(left.opened == 1 && right.opened == 1);
    assert_true(node_id_equal(&channel_peer(left.channel)->id, &right.identity.id));
    assert_true(node_id_equal(&channel_peer(right.channel)->id, &left.identity.id));
    assert_string_equal(channel_peer(right.channel)->name, "left");
    assert_true(address_is_v4(&channel_peer(right.channel)->address));
}

static void another_key_gets_nothing(void **state)
{
    (void)state;
    link_with_tls(&other_key);
    send_numbered(&left, 0, 1);
    send_numbered(&right, 0, 1);
    RUN_UNTIL(left.closed && right.closed);
    assert_int_equal(left.opened + right.opened + left.received + right.received, 0);
    assert_non_null(strstr(left.why, "another key"));
    assert_non_null(strstr(right.why, "another key"));
}

/* Stands between the two sides, and keeps what `left` sent. */
struct tap {
    int left_fd, right_fd;
    struct buf recording;
};

static int accept_on_right(void)
{
    int ends[2];
    struct channel_credentials credentials = {
        .key = &key, .identity = &right.identity, .name = "right"};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    attach(&right, channel_accept(&loop, ends[0], &credentials));
    return ends[1];
}

static bool pass_on(int from, int to, struct buf *recording)
{
    uint8_t bytes[4096];
    ssize_t got = recv(from, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got > 0 && to >= 0)
        assert_int_equal(write(to, bytes, got), got);
    if (got > 0 && recording)
        buf_append(recording, bytes, got);
    return got > 0;
}

static bool has_passed_first_message(struct tap *tap)
{
    pass_on(tap->left_fd, tap->right_fd, &tap->recording);
    pass_on(tap->right_fd, tap->left_fd, NULL);
    return right.received;
}

static struct tap tap_open(void)
{
    struct tap tap = {dial(&key), accept_on_right(), {0}};
    send_numbered(&left, 0, 1);
    RUN_UNTIL(has_passed_first_message(&tap));
    return tap;
}

/* Returns the second message as it is on the wire, and does not deliver it. */
static struct buf tap_hold_back(const struct tap *tap)
{
    struct buf held = {0};
    send_numbered(&left, 1, 1);
    RUN_UNTIL(held.size || pass_on(tap->left_fd, -1, &held));
    return held;
}

static void tap_inject(const struct tap *tap, const struct buf *bytes)
{
    assert_int_equal(write(tap->right_fd, bytes->data, bytes->size), bytes->size);
}

static void tap_close(struct tap *tap)
{
    close(tap->left_fd);
    close(tap->right_fd);
    buf_free(&tap->recording);
}

static void an_altered_message_ends_the_channel(void **state)
{
    (void)state;
    struct tap tap = tap_open();
    struct buf held = tap_hold_back(&tap);
    assert(held.data);
    held.data[held.size / 2] ^= 1;
    tap_inject(&tap, &held);
    RUN_UNTIL(right.closed);
    assert_int_equal(right.received, 1);
    buf_free(&held);
    tap_close(&tap);
}

static void a_replayed_message_ends_the_channel(void **state)
{
    (void)state;
    struct tap tap = tap_open();
    struct buf held = tap_hold_back(&tap);
    tap_inject(&tap, &held);
    RUN_UNTIL(right.received == 2);
    tap_inject(&tap, &held);
    RUN_UNTIL(right.closed);
    assert_int_equal(right.received, 2);
    buf_free(&held);
    tap_close(&tap);
}

static void a_replayed_connection_never_opens(void **state)
{
    (void)state;
    struct tap tap = tap_open();
    hang_up(&right);
    close(tap.right_fd);
    tap.right_fd = accept_on_right();
    tap_inject(&tap, &tap.recording);
    RUN_UNTIL(right.closed);
    assert_true(right.opened == 1 && right.received == 1);
    tap_close(&tap);
}

/* Plays a server that has the key, but sends this in place of its hello. */
static void greet_with(struct span stream)
{
    struct handshake handshake = {0};
    struct buf plain = {0}, outgoing = {0};
    struct channel_credentials credentials = {
        .key = &key, .identity = &right.identity, .name = "right"};
    int fd = dial(&key);
    assert_int_equal(handshake_start(&handshake, &credentials, false, &outgoing, NULL), 0);
    for (uint64_t end = clock_ms() + 30000; !tls_is_ready(handshake.tls) && clock_ms() < end;) {
        uint8_t bytes[4096];
        turn();
        ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (got <= 0)
            continue;
        assert_int_equal(tls_receive(handshake.tls, span_of(bytes, got), &plain, &outgoing, NULL),
                         0);
        if (tls_is_ready(handshake.tls))
            assert_int_equal(tls_send(handshake.tls, stream, &outgoing, NULL), 0);
        assert_int_equal(write(fd, outgoing.data, outgoing.size), outgoing.size);
        outgoing.size = 0;
    }
    RUN_UNTIL(left.closed);
    assert_int_equal(left.opened, 0);
    close(fd);
    handshake_end(&handshake);
    buf_free(&plain);
    buf_free(&outgoing);
}

static void greet_unsigned(unsigned version)
{
    struct buf hello = {0}, stream = {0};
    struct signature signature = identity_sign(&right.identity, "other", span_of_text("bytes"));
    struct wire_out out = wire_begin(&hello);
    wire_put_uint(&out, "v", version);
    wire_put_text(&out, "name", "right");
    wire_put_bytes(&out, "key", span_of(&right.identity.public_key, sizeof(struct public_key)));
    wire_put_bytes(&out, "signature", span_of(&signature, sizeof signature));
    frame_append(&stream, buf_span(&hello));
    greet_with(buf_span(&stream));
    buf_free(&hello);
    buf_free(&stream);
}

static void another_version_is_refused_by_name(void **state)
{
    (void)state;
    char expected[64];
    greet_unsigned(99);
    text_format(expected, sizeof expected, "version 99 and this node version %d", PROTOCOL_VERSION);
    assert_non_null(strstr(left.why, expected));
}

static void a_hello_must_be_signed(void **state)
{
    (void)state;
    greet_unsigned(PROTOCOL_VERSION);
    assert_non_null(strstr(left.why, "wrong signature"));
}

static void a_hello_must_be_small(void **state)
{
    (void)state;
    greet_with(span_of("\0\1\0\0", FRAME_HEADER));
    assert_non_null(strstr(left.why, "over the limit"));
}

static void a_refused_connection_is_reported_from_the_loop(void **state)
{
    (void)state;
    struct address address;
    int unlistening = bind_on_loopback(&address);
    attach(&left, channel_connect(&loop, &address,
                                  &(struct channel_credentials){
                                      .key = &key, .identity = &left.identity, .name = "left"}));
    attach(&right, channel_adopt(&loop, -1, 100));
    assert_int_equal(left.closed + right.closed, 0);
    RUN_UNTIL(left.closed && right.closed);
    assert_non_null(strstr(left.why, "refused"));
    close(unlistening);
}

static void send_and_hang_up(void)
{
    send_numbered(&left, 0, 3 * MIB);
    send_numbered(&left, 1, 1);
    hang_up(&left);
    send_numbered(&right, 0, MIB);
    RUN_UNTIL(right.closed);
    assert_int_equal(right.received, 2);
    assert_int_equal(left.opened + left.received + left.drained + left.closed, 0);
}

static void closing_sends_what_is_queued(void **state)
{
    (void)state;
    link_plainly();
    send_and_hang_up();
}

static void closing_even_finishes_the_handshake(void **state)
{
    (void)state;
    link_with_tls(&key);
    send_and_hang_up();
}

static void a_failed_write_loses_nothing_that_arrived(void **state)
{
    (void)state;
    int fd = adopt(&left, 100);
    struct buf message = numbered(0, 5);
    assert_int_equal(frame_send(fd, buf_span(&message), NULL), 0);
    buf_free(&message);
    close(fd);
    send_numbered(&left, 0, 5);
    RUN_UNTIL(left.closed);
    assert_int_equal(left.received, 1);
}

static void a_callback_may_close_its_own_channel(void **state)
{
    (void)state;
    link_plainly();
    right.closes = &right;
    send_numbered(&left, 0, 1);
    send_numbered(&left, 1, 1);
    RUN_UNTIL(left.closed);
    assert_true(right.received == 1 && !right.closed);
}

static void a_callback_may_close_another_channel(void **state)
{
    (void)state;
    link_plainly();
    left.closes = &right;
    right.closes = &left;
    send_numbered(&left, 0, 1);
    send_numbered(&right, 0, 1);
    RUN_UNTIL(left.closed || right.closed);
    assert_int_equal(left.received + right.received, 1);
}

static void bad_frames_end_the_channel(void **state)
{
    (void)state;
    int too_long = adopt(&left, 100), not_a_map = adopt(&right, 100);
    assert_int_equal(write(too_long, "\0\0\0\x65", 4), 4);
    assert_int_equal(write(not_a_map, "\0\0\0\1\1", 5), 5);
    RUN_UNTIL(left.closed && right.closed);
    assert_non_null(strstr(left.why, "101 bytes is over the limit"));
    assert_non_null(strstr(right.why, "not a msgpack map"));
    close(too_long);
    close(not_a_map);
}

static void the_send_queue_is_bounded(void **state)
{
    (void)state;
    link_plainly();
    send_numbered(&left, 0, 1);
    uint8_t *huge = mem_new(LIMIT_SEND_QUEUE);
    channel_send(left.channel, span_of(huge, LIMIT_SEND_QUEUE));
    free(huge);
    assert_int_equal(left.closed, 0);
    RUN_UNTIL(left.closed);
    assert_non_null(strstr(left.why, "does not take"));
}

static void issue(int64_t honoured_seconds)
{
    ticket_issue(&ticket, &key, "ada", (uint64_t)(time(NULL) + honoured_seconds));
}

static void a_guest_is_known_by_its_ticket_until_that_expires(void **state)
{
    (void)state;
    issue(3);
    link_with_tls(NULL);
    RUN_UNTIL(left.opened && right.opened);
    assert_true(channel_peer(right.channel)->is_guest);
    assert_string_equal(channel_peer(right.channel)->guest, "ada");
    assert_false(channel_peer(left.channel)->is_guest);
    RUN_UNTIL(left.closed && right.closed);
    assert_string_equal(right.why, HANDSHAKE_EXPIRED);
    assert_int_equal(ticket_seconds_left(&ticket, (uint64_t)time(NULL)), 0);
}

static void an_expired_ticket_is_told_so(void **state)
{
    (void)state;
    issue(0);
    link_with_tls(NULL);
    send_numbered(&left, 0, 1);
    RUN_UNTIL(left.closed && right.closed);
    assert_string_equal(left.why, HANDSHAKE_EXPIRED);
    assert_int_equal(left.opened + right.opened + right.received, 0);
}

static void assert_refused(const struct mesh_key *left_key)
{
    left.closed = right.closed = 0;
    link_with_tls(left_key);
    RUN_UNTIL(left.closed && right.closed);
    assert_string_equal(left.why, TLS_REFUSED);
    assert_int_equal(right.opened, 0);
}

static void a_ticket_cannot_be_altered_or_pass_for_the_key(void **state)
{
    (void)state;
    struct mesh_key secret;
    issue(1000);
    ticket.expires++;
    assert_refused(NULL);
    issue(1000);
    ticket.name[0] = 'i';
    assert_refused(NULL);
    issue(1000);
    memcpy(&secret, ticket.secret, sizeof secret);
    assert_refused(&secret);
}

static void a_guest_takes_no_calls(void **state)
{
    (void)state;
    issue(1000);
    struct channel_credentials guest = {
        .key = NULL, .identity = &right.identity, .name = "right", .ticket = &ticket};
    attach(&right, channel_accept(&loop, dial(NULL), &guest));
    RUN_UNTIL(left.closed && right.closed);
    assert_int_equal(left.opened + right.opened, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(plain_frames_arrive_in_order),
        TEST(tls_holds_frames_until_the_peer_is_known),
        TEST(another_key_gets_nothing),
        TEST(an_altered_message_ends_the_channel),
        TEST(a_replayed_message_ends_the_channel),
        TEST(a_replayed_connection_never_opens),
        TEST(another_version_is_refused_by_name),
        TEST(a_hello_must_be_signed),
        TEST(a_hello_must_be_small),
        TEST(a_refused_connection_is_reported_from_the_loop),
        TEST(closing_sends_what_is_queued),
        TEST(closing_even_finishes_the_handshake),
        TEST(a_failed_write_loses_nothing_that_arrived),
        TEST(a_callback_may_close_its_own_channel),
        TEST(a_callback_may_close_another_channel),
        TEST(bad_frames_end_the_channel),
        TEST(the_send_queue_is_bounded),
        TEST(a_guest_is_known_by_its_ticket_until_that_expires),
        TEST(an_expired_ticket_is_told_so),
        TEST(a_ticket_cannot_be_altered_or_pass_for_the_key),
        TEST(a_guest_takes_no_calls),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
