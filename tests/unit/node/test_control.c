/* The directories, the lock and both ends of the node's socket. */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/path.h"
#include "node/control/client.h"
#include "node/control/server.h"
#include "node/control/socket.h"
#include "node/host/paths.h"
#include "node/host/sysinfo.h"
#include "node/proto/control.h"
#include "tests/unit/unit.h"

static char home[64];
static struct paths paths;
static struct err err;

static int set_up(void **state)
{
    (void)state;
    text_copy(home, sizeof home, "/tmp/mesh-test-XXXXXX");
    if (!mkdtemp(home))
        return -1;
    setenv("MESH_HOME", home, 1);
    return paths_find(&paths, true, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    file_remove_tree(AT_FDCWD, home);
    return 0;
}

static bool connects(void)
{
    int fd = control_connect(&err);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static void dirs_follow_the_environment(void **state)
{
    (void)state;
    char local[64];
    assert_true(path_is_within(paths.local, paths.state));
    setenv("MESH_HOME", "relative//", 1);
    assert_int_equal(paths_find(&paths, false, NULL), 0);
    assert_true(paths.state[0] == '/' && text_ends_with(paths.state, "/relative"));

    setenv("MESH_HOME", "", 1);
    setenv("HOME", "/home/a", 1);
    setenv("XDG_STATE_HOME", "/state", 1);
    assert_int_equal(paths_find(&paths, false, NULL), 0);
    assert_string_equal(paths.state, "/state/mesh");
    setenv("XDG_STATE_HOME", "not-absolute", 1);
    assert_int_equal(paths_find(&paths, false, NULL), 0);
    assert_string_equal(paths.state, "/home/a/.local/state/mesh");
    text_format(local, sizeof local, "/var/tmp/mesh-%u", geteuid());
    assert_true(path_is_within(paths.local, local));

    unsetenv("HOME");
    const struct passwd *account = getpwuid(geteuid());
    assert_int_equal(paths_find(&paths, false, &err), account ? 0 : -1);
    assert_true(account ? path_is_within(paths.state, account->pw_dir)
                        : strstr(err.text, "HOME is not set") != NULL);
    assert_int_equal(paths_find_local(&paths, NULL), 0);
}

static void a_stale_socket_is_no_node_and_is_replaced(void **state)
{
    (void)state;
    assert_true(!connects() && err.number == ENOENT);
    close(control_socket_listen(&paths, NULL));
    assert_true(!connects() && err.number == ENOENT);
    assert_int_equal(control_suggested_jobs(), sysinfo_cpus());
    int listener = control_socket_listen(&paths, NULL);
    assert_true(connects());
    close(listener);
}

static void a_long_home_works(void **state)
{
    (void)state;
    char *deep = mem_format("%s/%0200d/%0200d", home, 1, 2);
    setenv("MESH_HOME", deep, 1);
    assert_int_equal(paths_find(&paths, true, NULL), 0);
    int listener = control_socket_listen(&paths, NULL);
    assert_true(connects());
    close(listener);
    free(deep);
}

static void a_dir_that_others_can_enter_is_not_trusted(void **state)
{
    (void)state;
    int listener = control_socket_listen(&paths, NULL);
    assert_int_equal(chmod(paths.local, 0777), 0);
    assert_false(connects());
    assert_non_null(strstr(err.text, "open to other users"));
    assert_int_equal(paths_find(&paths, true, NULL), -1);
    close(listener);
}

static void a_dir_of_another_user_is_not_trusted(void **state)
{
    (void)state;
    if (chown(paths.local, geteuid() + 1, (gid_t)-1)) {
        print_message("skipped: giving a directory away takes root\n");
        skip();
    }
    assert_false(connects());
    assert_non_null(strstr(err.text, "belongs to another user"));
}

static int listen_as(const char *host)
{
    struct paths other = paths;
    text_format(other.local, sizeof other.local, "%s/" PATHS_LOCAL_PREFIX "%s", home, host);
    assert_int_equal(mkdir(other.local, 0700), 0);
    return control_socket_listen(&other, NULL);
}

static void a_renamed_host_finds_its_node_unless_in_doubt(void **state)
{
    (void)state;
    int former = listen_as("former name");
    assert_true(connects());
    int other = listen_as("other name");
    assert_false(connects());
    close(former);
    close(other);
}

static void a_host_that_had_its_own_node_uses_no_other(void **state)
{
    (void)state;
    int other = listen_as("other name");
    close(paths_take_lock(&paths, NULL));
    assert_false(connects());
    close(other);
}

static void the_lock_has_one_holder(void **state)
{
    (void)state;
    int held = paths_take_lock(&paths, NULL);
    assert_int_equal(paths_take_lock(&paths, &err), -1);
    assert_int_equal(err.number, EWOULDBLOCK);
    close(held);
    held = paths_take_lock(&paths, NULL);
    assert_true(held >= 0);
    close(held);
}

static bool outlives_cleaning(bool is_old, bool is_held)
{
    struct paths boot = paths;
    text_copy(boot.lock_name, sizeof boot.lock_name, "boot" PATHS_LOCK_SUFFIX);
    text_copy(boot.socket_name, sizeof boot.socket_name, "boot" PATHS_SOCKET_SUFFIX);
    int lock = paths_take_lock(&boot, NULL);
    close(control_socket_listen(&boot, NULL));
    paths_refresh_lock(&boot, lock);
    if (is_old)
        futimens(lock, (struct timespec[2]){{.tv_sec = 1}, {.tv_sec = 1}});
    if (!is_held)
        close(lock);
    paths_remove_old_locks(&paths);
    if (is_held)
        close(lock);
    char *path = path_join(boot.local, boot.socket_name);
    bool remains = !access(path, F_OK);
    free(path);
    return remains;
}

static void only_abandoned_leftovers_are_removed(void **state)
{
    (void)state;
    assert_true(outlives_cleaning(true, true));
    assert_true(outlives_cleaning(false, false));
    assert_false(outlives_cleaning(true, false));
}

static void on_request(void *context, const struct control_request *request)
{
    ++*(int *)context;
    assert_int_equal(request->pid, getpid());
    struct buf reply = {0};
    wire_begin_message(&reply, CONTROL_OK);
    control_reply(request->channel, &reply);
}

static uint64_t answer_to(uv_loop_t *loop, unsigned type, unsigned version)
{
    struct buf bytes = {0};
    struct wire_doc reply;
    struct wire_out out = wire_begin_message(&bytes, type);
    wire_put_uint(&out, "v", version);
    int fd = control_connect(NULL);
    assert_int_equal(frame_send(fd, buf_span(&bytes), NULL), 0);
    for (int i = 0; i < 10; i++)
        uv_run(loop, UV_RUN_NOWAIT);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    assert_int_equal(frame_receive(fd, 1000, &bytes, NULL), 0);
    assert_int_equal(wire_parse(&reply, buf_span(&bytes), NULL), 0);
    uint64_t answer = wire_type(&reply.root);
    wire_doc_free(&reply);
    buf_free(&bytes);
    close(fd);
    return answer;
}

static void another_version_may_only_stop_the_node(void **state)
{
    (void)state;
    uv_loop_t loop;
    int handled = 0;
    uv_loop_init(&loop);
    struct control_server *server = control_server_open(&loop, &paths, on_request, &handled, NULL);
    int silent = control_connect(NULL);
    assert_int_equal(answer_to(&loop, CONTROL_RUN, CONTROL_VERSION), CONTROL_OK);
    assert_int_equal(answer_to(&loop, CONTROL_RUN, CONTROL_VERSION + 1), CONTROL_ERROR);
    assert_int_equal(answer_to(&loop, CONTROL_DOWN, CONTROL_VERSION + 1), CONTROL_OK);
    assert_int_equal(handled, 2);
    control_server_close(server);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(uv_loop_close(&loop), 0);
    assert_false(connects());
    close(silent);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(dirs_follow_the_environment),
        TEST(a_stale_socket_is_no_node_and_is_replaced),
        TEST(a_long_home_works),
        TEST(a_dir_that_others_can_enter_is_not_trusted),
        TEST(a_dir_of_another_user_is_not_trusted),
        TEST(a_renamed_host_finds_its_node_unless_in_doubt),
        TEST(a_host_that_had_its_own_node_uses_no_other),
        TEST(the_lock_has_one_holder),
        TEST(only_abandoned_leftovers_are_removed),
        TEST(another_version_may_only_stop_the_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
