#include "tests/unit/unit.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/file.h"
#include "node/lender/download.h"
#include "node/lender/relay.h"
#include "node/lender/state.h"
#include "toolchain/inputs/fact.h"

#define RUN_UNTIL(condition)                                                                       \
    do {                                                                                           \
        for (uint64_t end = clock_ms() + 30000; !(condition) && clock_ms() < end; usleep(100))     \
            uv_run(&loop, UV_RUN_NOWAIT);                                                          \
        assert_true(condition);                                                                    \
    } while (0)

struct caller {
    struct channel *channel;
    bool is_open;
    char why[LIMIT_REASON];
};

static uv_loop_t loop;
static const struct mesh_key key = {{1}};
static struct identity identity;
static const struct channel_credentials member = {.key = &key, .identity = &identity, .name = "pc"};
static struct lender *lender;
static struct caller callers[3];
static struct sockaddr_in place;
static int listener;
static char dir[64];

static void on_opened(void *context)
{
    ((struct caller *)context)->is_open = true;
}

static void on_closed(void *context, const char *why)
{
    struct caller *caller = context;
    caller->channel = NULL;
    text_copy(caller->why, sizeof caller->why, why);
}

static void call(struct caller *caller)
{
    static const struct channel_callbacks callbacks = {.opened = on_opened, .closed = on_closed};
    struct address address;
    address_from_socket(&address, (struct sockaddr *)&place);
    *caller = (struct caller){.channel = channel_connect(&loop, &address, &member)};
    channel_listen(caller->channel, &callbacks, caller);
}

static void answer(void)
{
    lender_accept(lender, accept4(listener, NULL, NULL, SOCK_NONBLOCK));
}

static struct origin_conn *connect_origin(void)
{
    call(&callers[0]);
    answer();
    RUN_UNTIL(lender->conns.items[0]->cas_scope.origin[0]);
    return lender->conns.items[0];
}

static void silent_strangers_do_not_shut_members_out(void **state)
{
    (void)state;
    struct sockaddr_in stranger = {.sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1)};
    call(&callers[0]);
    answer();
    /* The loop does not run, so the lender never sees them hang up. */
    for (int i = 0; i < LIMIT_CONNECTIONS; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(bind(fd, (struct sockaddr *)&stranger, sizeof stranger), 0);
        assert_int_equal(connect(fd, (struct sockaddr *)&place, sizeof place), 0);
        answer();
        close(fd);
    }
    assert_int_equal(lender->conns.count, LIMIT_HANDSHAKES);
    assert_int_equal(lender->conns.items[0]->stranger_number, 1);
    call(&callers[1]);
    answer();
    RUN_UNTIL(callers[1].is_open);
}

static void the_fullest_connection_goes_when_all_hold_too_much(void **state)
{
    (void)state;
    static const size_t percents[] = {30, 45, 28};
    uint8_t *frame = mem_new(LIMIT_FRAME);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        call(&callers[i]);
        answer();
        RUN_UNTIL(callers[i].is_open && !lender->conns.items[i]->stranger_number);
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        while (channel_backlog(callers[i].channel) < LIMIT_BUFFERED / 100 * percents[i])
            channel_send(callers[i].channel, span_of(frame, LIMIT_FRAME));
    }
    free(frame);
    RUN_UNTIL(!callers[1].channel);
    assert_string_equal(callers[1].why,
                        "too much waits on this node's connections, and the most on this one");
    assert_true(callers[0].channel && callers[2].channel);
}

static void spools_keep_to_a_quarter_of_the_store(void **state)
{
    (void)state;
    struct origin_conn *conn = connect_origin();
    lender_set_limits(lender, &(struct lend_limits){.store_mb = 40});
    struct relay_spool *first = spool_open(conn, &(struct hash){{1}}, 6 * MIB);
    assert_non_null(first);
    assert_null(spool_open(conn, &(struct hash){{2}}, 6 * MIB));
    spool_add(first, span_of_text("block"), true, 0);
    spool_release(first, true);
    assert_true(relay_trim(lender) > 0);
    lender_set_limits(lender, &(struct lend_limits){.store_mb = 20});
    assert_int_equal(lender->spools.count, 0);
}

static void foresee(struct origin_conn *conn, uint32_t id)
{
    struct fact_batch batch = {0};
    struct buf sealed = {0};
    fact_batch_add(&batch, &(struct fact){FACT_FILE, id, "/p/a", .size = MIB, .has_hash = true});
    fact_batch_pack(&batch, &sealed);
    assert_int_equal(download_prefetch(conn, buf_span(&sealed), NULL), 0);
    buf_free(&sealed);
}

static void send_five_bytes(struct origin_conn *conn, uint32_t id)
{
    struct buf message = {0}, block = {0};
    struct wire_doc doc;
    compress_block(span_of_text("bytes"), COMPRESS_FAST, &block);
    struct wire_out out = wire_begin(&message);
    wire_put_uint(&out, "id", id);
    wire_put_bytes(&out, "data", buf_span(&block));
    assert_int_equal(wire_parse(&doc, buf_span(&message), NULL), 0);
    assert_int_equal(download_receive(conn, &doc.root, NULL), 0);
    wire_doc_free(&doc);
    buf_free(&message);
    buf_free(&block);
}

static void downloads_are_bounded_over_all_origins(void **state)
{
    (void)state;
    struct origin_conn *conn = connect_origin();
    lender->download_count = LIMIT_DOWNLOADS - 1;
    lender->arriving = LIMIT_ARRIVING - 7;
    foresee(conn, 1);
    foresee(conn, 2);
    assert_int_equal(conn->downloads.count, 1);
    send_five_bytes(conn, 1);
    send_five_bytes(conn, 1);
    assert_int_equal(lender->arriving, LIMIT_ARRIVING - 2);
    download_abandon_all(conn);
    assert_int_equal(lender->arriving, LIMIT_ARRIVING - 7);
    assert_int_equal(lender->download_count, LIMIT_DOWNLOADS - 1);
}

static int set_up(void **state)
{
    (void)state;
    text_copy(dir, sizeof dir, "/tmp/mesh-limits.XXXXXX");
    place = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (!mkdtemp(dir) || uv_loop_init(&loop) ||
        bind(listener, (struct sockaddr *)&place, sizeof place) || listen(listener, 8) ||
        getsockname(listener, (struct sockaddr *)&place, &(socklen_t){sizeof place}))
        return -1;
    identity_generate(&identity);
    lender = lender_open(&loop, &(struct lender_options){.credentials = &member, .local_dir = dir},
                         NULL);
    return lender ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    close(listener);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        if (callers[i].channel)
            channel_close(callers[i].channel);
        callers[i].channel = NULL;
    }
    lender_close(lender);
    uv_run(&loop, UV_RUN_DEFAULT);
    file_remove_tree(AT_FDCWD, dir);
    return uv_loop_close(&loop);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(silent_strangers_do_not_shut_members_out),
        TEST(the_fullest_connection_goes_when_all_hold_too_much),
        TEST(spools_keep_to_a_quarter_of_the_store),
        TEST(downloads_are_bounded_over_all_origins),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
