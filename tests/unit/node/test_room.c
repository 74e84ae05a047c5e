/* Several rooms on one loop, in a network namespace that has only loopback. */
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "crypto/datagram.h"
#include "crypto/hash.h"
#include "node/room/room.h"
#include "tests/unit/unit.h"

#define RUN_UNTIL(condition)                                                                       \
    do {                                                                                           \
        for (uint64_t end = clock_ms() + 20000; !(condition) && clock_ms() < end;)                 \
            run_for(5);                                                                            \
        assert_true(condition);                                                                    \
    } while (0)

static struct pc {
    struct identity identity;
    struct room *room;
    uint32_t slots;
    int connections;
} pcs[30];
static uv_loop_t loop;
static char folder[32];
static bool is_isolated;
static struct err err;

static void read_vitals(void *context, struct vitals *out)
{
    const struct pc *pc = context;
    text_format(out->name, sizeof out->name, "pc%td", pc - pcs);
    out->slots = pc->slots;
}

static void on_member(void *context, const struct member *member)
{
    const struct pc *pc = context;
    assert_false(node_id_equal(&member->id, &pc->identity.id));
}

static void on_key(void *context)
{
    assert_non_null(room_key(((struct pc *)context)->room));
}

static void on_accepted(void *context, int socket_fd)
{
    ((struct pc *)context)->connections++;
    close(socket_fd);
}

static void run_for(uint64_t ms)
{
    for (uint64_t end = clock_ms() + ms; clock_ms() < end; usleep(1000))
        uv_run(&loop, UV_RUN_NOWAIT);
}

static bool try_start(size_t index, struct room_options options)
{
    struct pc *pc = &pcs[index];
    struct room_callbacks callbacks = {pc, read_vitals, on_member, on_key, on_accepted};
    char state[64];
    text_format(state, sizeof state, "%s/%zu", folder, index);
    identity_generate(&pc->identity);
    options.identity = &pc->identity;
    options.state_folder = state;
    options.interface = options.interface ? options.interface : "lo";
    pc->room = room_open(&loop, &options, &callbacks, &err);
    return pc->room;
}

#define START(index, ...) assert_true(try_start(index, (struct room_options){__VA_ARGS__}))

static void stop(size_t index)
{
    if (pcs[index].room)
        room_close(pcs[index].room);
    pcs[index].room = NULL;
}

static struct room_status status_of(size_t index)
{
    struct room_status status;
    room_read_status(pcs[index].room, &status);
    return status;
}

static bool advises(size_t index, const char *words)
{
    struct room_status status = status_of(index);
    return strstr(status.advice, words);
}

static size_t alive_at(size_t index)
{
    size_t count = 0;
    for (size_t i = 0; i < room_member_count(pcs[index].room); i++)
        count += room_member_at(pcs[index].room, i)->state == MEMBER_ALIVE;
    return count;
}

static bool are_one_mesh(size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!room_key(pcs[i].room) || alive_at(i) != count - 1)
            return false;
    return true;
}

static void begin(void)
{
    if (!is_isolated) {
        print_message("skipped: this user may not make a network namespace\n");
        skip();
    }
}

static int set_up(void **state)
{
    (void)state;
    memset(pcs, 0, sizeof pcs);
    text_copy(folder, sizeof folder, "/tmp/mesh-room-XXXXXX");
    return !mkdtemp(folder) || uv_loop_init(&loop);
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(pcs); i++)
        stop(i);
    run_for(5);
    file_remove_tree(AT_FDCWD, folder);
    return uv_loop_close(&loop);
}

static void nodes_started_together_become_one_mesh(void **state)
{
    (void)state;
    begin();
    for (size_t i = 0; i < COUNT_OF(pcs); i++)
        START(i, .port = i % 3 == 2 ? (uint16_t)(7000 + i) : 0);
    assert_int_equal(status_of(0).address.port, ROOM_DEFAULT_PORT);
    RUN_UNTIL(are_one_mesh(COUNT_OF(pcs)));
    assert_in_range(status_of(7).door_seconds, 800, 901);
    stop(COUNT_OF(pcs) - 1);
    RUN_UNTIL(are_one_mesh(COUNT_OF(pcs) - 1));
}

static void a_shut_door_keeps_strangers_out_until_it_opens(void **state)
{
    (void)state;
    struct buf code = {0};
    begin();
    START(0, .port = 0);
    START(1, .port = 0);
    RUN_UNTIL(are_one_mesh(2));
    assert_int_equal(room_set_door(pcs[1].room, false, NULL), 0);
    RUN_UNTIL(!status_of(0).door_seconds);
    START(2, .port = 0);
    START(3, .is_private = true);
    RUN_UNTIL(advises(2, "mesh invite --open"));
    run_for(1000);
    assert_null(room_key(pcs[2].room));
    assert_int_equal(room_invite(pcs[2].room, &code, NULL), -1);
    assert_true(are_one_mesh(2));
    assert_int_equal(room_set_door(pcs[0].room, true, NULL), 0);
    RUN_UNTIL(are_one_mesh(3));
    RUN_UNTIL(advises(3, "has another key"));
    assert_int_equal(room_member_count(pcs[3].room), 0);
    assert_int_equal(status_of(3).door_seconds, 0);
}

static void a_code_joins_a_private_mesh_and_is_remembered(void **state)
{
    (void)state;
    struct buf code = {0};
    begin();
    START(0, .is_private = true);
    assert_int_equal(room_invite(pcs[0].room, &code, NULL), 0);
    START(1, .join_code = buf_text(&code), .port = 7001);
    RUN_UNTIL(are_one_mesh(2));
    stop(1);
    START(1, .port = 7001);
    RUN_UNTIL(are_one_mesh(2));
    assert_int_equal(room_member_count(pcs[0].room), 1);
    assert_int_equal(status_of(1).door_seconds, 0);
    pcs[1].slots = 5;
    room_vitals_changed(pcs[1].room);
    RUN_UNTIL(room_member_at(pcs[0].room, 0)->vitals.slots == 5);
    buf_free(&code);
}

static void the_door_shuts_by_itself_and_a_restart_leaves_it_shut(void **state)
{
    (void)state;
    begin();
    START(0, .door_seconds = 1);
    RUN_UNTIL(status_of(0).joined && !status_of(0).door_seconds);
    struct mesh_key key = *room_key(pcs[0].room);
    stop(0);
    START(0, .port = 0);
    START(1, .port = 0);
    RUN_UNTIL(advises(1, "door is shut"));
    assert_memory_equal(room_key(pcs[0].room), &key, sizeof key);
    assert_null(room_key(pcs[1].room));
}

/* Leaves an open mesh in the PC's state folder. */
static struct mesh_key found_alone(size_t index, bool used)
{
    START(index, .port = 0);
    RUN_UNTIL(room_key(pcs[index].room));
    struct mesh_key key = *room_key(pcs[index].room);
    if (used)
        room_note_task(pcs[index].room);
    stop(index);
    return key;
}

static void only_unused_meshes_merge(void **state)
{
    (void)state;
    begin();
    found_alone(0, false);
    found_alone(1, false);
    struct mesh_key used = found_alone(2, true), also_used = found_alone(3, true);
    START(0, .port = 0);
    START(1, .port = 0);
    RUN_UNTIL(are_one_mesh(2));
    START(2, .port = 0);
    RUN_UNTIL(are_one_mesh(3));
    START(3, .port = 0);
    RUN_UNTIL(advises(3, "has another key"));
    assert_memory_equal(room_key(pcs[0].room), &used, sizeof used);
    assert_memory_equal(room_key(pcs[3].room), &also_used, sizeof used);
}

static int connect_to(size_t index, int type)
{
    struct sockaddr_storage name;
    struct room_status status = status_of(index);
    socklen_t size = address_to_socket(&status.address, &name);
    int fd = socket(AF_INET, type, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&name, size), 0);
    return fd;
}

static void the_port_takes_connections_and_refuses_other_versions(void **state)
{
    (void)state;
    const uint8_t newer[] = {'m', 'h', PROTOCOL_VERSION + 1, DATAGRAM_PLAIN};
    uint8_t reply[LIMIT_DATAGRAM];
    begin();
    START(0, .is_private = true);
    run_for(20);
    int tcp = connect_to(0, SOCK_STREAM), udp = connect_to(0, SOCK_DGRAM);
    RUN_UNTIL(pcs[0].connections == 1);
    assert_int_equal(send(udp, newer, sizeof newer, 0), sizeof newer);
    RUN_UNTIL(advises(0, "Upgrade mesh on this PC"));
    assert_int_equal(recv(udp, reply, sizeof reply, MSG_DONTWAIT), DATAGRAM_HEADER);
    assert_int_equal(reply[3], DATAGRAM_REFUSAL);
    close(tcp);
    close(udp);
}

static void expect_error(struct room_options options, const char *cause)
{
    assert_false(try_start(1, options));
    if (!strstr(err.text, cause))
        fail_msg("'%s' lacks '%s'", err.text, cause);
}

static void bad_options_name_their_cause(void **state)
{
    (void)state;
    struct strings peers = {0};
    char path[64];
    begin();
    START(0, .port = 7000);
    expect_error((struct room_options){.port = 7000}, "port 7000 is in use");
    expect_error((struct room_options){.interface = "eth9"}, "no network interface 'eth9'");
    expect_error((struct room_options){.key_file = "/absent"}, "/absent");
    strings_add(&peers, "nowhere.invalid");
    expect_error((struct room_options){.peers = &peers}, "cannot resolve");
    strings_free(&peers);
    strings_add(&peers, "localhost:99999");
    expect_error((struct room_options){.peers = &peers}, "1 to 65535");
    strings_free(&peers);
    text_format(path, sizeof path, "%s/1", folder);
    assert_int_equal(file_make_folders(path, 0700, NULL), 0);
    text_format(path, sizeof path, "%s/1/membership", folder);
    assert_int_equal(file_replace(path, span_of_text("junk"), 0600, NULL), 0);
    expect_error((struct room_options){.is_private = true}, "damaged");
}

static bool map_user(uid_t user, gid_t group)
{
    char users[32], groups[32];
    text_format(users, sizeof users, "0 %u 1", user);
    text_format(groups, sizeof groups, "0 %u 1", group);
    return !file_write_text("/proc/self/setgroups", "deny", NULL) &&
           !file_write_text("/proc/self/uid_map", users, NULL) &&
           !file_write_text("/proc/self/gid_map", groups, NULL);
}

static bool isolate(void)
{
    uid_t user = getuid();
    gid_t group = getgid();
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (unshare(CLONE_NEWNET) && (unshare(CLONE_NEWUSER | CLONE_NEWNET) || !map_user(user, group)))
        return false;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    bool is_up = !ioctl(fd, SIOCSIFFLAGS, &request);
    close(fd);
    return is_up;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    if (crypto_start(NULL))
        return 1;
    is_isolated = isolate();
    const struct CMUnitTest tests[] = {
        TEST(nodes_started_together_become_one_mesh),
        TEST(a_shut_door_keeps_strangers_out_until_it_opens),
        TEST(a_code_joins_a_private_mesh_and_is_remembered),
        TEST(the_door_shuts_by_itself_and_a_restart_leaves_it_shut),
        TEST(only_unused_meshes_merge),
        TEST(the_port_takes_connections_and_refuses_other_versions),
        TEST(bad_options_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
