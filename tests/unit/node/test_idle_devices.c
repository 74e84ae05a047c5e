/* The sources that look at devices, below a root of their own. FIFOs stand in for evdev devices;
 * the terminals are real. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/str.h"
#include "node/idle/input_helper.h"
#include "node/idle/source.h"

#define KEYBOARD "402000000 3803078f800d001 feffffdfffefffff fffffffffffffffe"
#define MOUSE "70000 0 0 0 0"
#define TOUCH_SCREEN "400 0 0 0 0 0"
#define POWER_BUTTON "10000000000000 0"
#define NO_KEYS "0"
#define TIMEOUT_MS 20000

static char root[64];
static uv_loop_t loop;
static struct source_context context;
static const struct source_kind *kind;
static struct idle_source *source;
static unsigned reports, reported; /* a count, and a bit for each activity */

static void count_report(struct source_context *from)
{
    (void)from;
    reports++;
    reported |= source ? 1U << source->finding.activity : 0;
}

static int set_up(void **state)
{
    (void)state;
    unsetenv("DISPLAY");
    unsetenv("WAYLAND_DISPLAY");
    text_copy(root, sizeof root, "/tmp/mesh-idle-XXXXXX");
    context = (struct source_context){
        .loop = &loop, .idle_after_ms = 200, .root = root, .changed = count_report};
    source = NULL;
    return mkdtemp(root) ? uv_loop_init(&loop) : -1;
}

static int tear_down(void **state)
{
    (void)state;
    if (source)
        kind->close(source);
    free(context.logins.items);
    uv_run(&loop, UV_RUN_DEFAULT);
    file_remove_tree(AT_FDCWD, root);
    return uv_loop_close(&loop);
}

static void start(const struct source_kind *which)
{
    kind = which;
    source = kind->open(&context);
    kind->tick(source);
}

/* On a loaded PC, a state may come and go within one turn of the loop. That counts too. */
static void wait_for(enum activity activity)
{
    uint64_t deadline = clock_ms() + TIMEOUT_MS;
    reported = 1U << source->finding.activity;
    while (!(reported & 1U << activity) && clock_ms() < deadline) {
        usleep(1000);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    if (!(reported & 1U << activity))
        fail_msg("activity %d was never reported; it is %d", activity, source->finding.activity);
}

/* Makes the directories on the way. The result lasts until the next call. */
static const char *rooted(const char *name)
{
    static char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", root, name);
    char *dir = path_parent(path);
    assert_int_equal(file_make_dirs(dir, 0700, NULL), 0);
    free(dir);
    return path;
}

static int plug(int number, const char *keys)
{
    if (LONG_BIT != 64)
        skip(); /* the bitmaps above are in words of 64 bits */
    char name[80];
    text_format(name, sizeof name, "sys/class/input/event%d/device/capabilities/key", number);
    assert_int_equal(file_replace(rooted(name), span_of_text(keys), 0600, NULL), 0);
    text_format(name, sizeof name, "dev/input/event%d", number);
    assert_int_equal(mkfifo(rooted(name), 0600), 0);
    return open(rooted(name), O_RDWR);
}

static void put(int fd)
{
    assert_int_equal(write(fd, "\n", 1), 1);
}

static void input_devices_count_and_are_never_read(void **state)
{
    (void)state;
    int devices[] = {plug(0, KEYBOARD), plug(1, MOUSE), plug(2, TOUCH_SCREEN)};
    start(&source_evdev);
    assert_int_equal(source->finding.activity, ACTIVITY_TOO_SOON);
    for (size_t i = 0; i < 2 * COUNT_OF(devices); i++) {
        wait_for(ACTIVITY_AWAY);
        put(devices[i / 2]);
        wait_for(ACTIVITY_PRESENT);
    }
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        int unread = 0;
        ioctl(devices[i], FIONREAD, &unread);
        assert_int_equal(unread, 2);
        close(devices[i]);
    }
}

static void typing_does_not_wake_the_node_for_each_key(void **state)
{
    (void)state;
    int keyboard = plug(0, KEYBOARD);
    context.idle_after_ms = 60000;
    start(&source_evdev);
    put(keyboard);
    wait_for(ACTIVITY_PRESENT);
    reports = 0;
    for (int i = 0; i < 1000; i++) {
        put(keyboard);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    assert_in_range(reports, 0, 100);
    close(keyboard);
}

static void only_a_plugged_in_input_device_makes_evdev_usable(void **state)
{
    (void)state;
    start(&source_evdev);
    int button = plug(0, POWER_BUTTON), lid = plug(1, NO_KEYS);
    kind->tick(source);
    put(button);
    put(lid);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(source->finding.activity, ACTIVITY_UNKNOWN);

    int mouse = plug(2, MOUSE);
    wait_for(ACTIVITY_AWAY);
    unlink(rooted("dev/input/event2"));
    wait_for(ACTIVITY_UNKNOWN);
    close(button);
    close(lid);
    close(mouse);
}

#define PERIOD_MS 20

/* Closes `fd`. */
static pid_t fork_helper(int fd)
{
    pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(fd, STDIN_FILENO);
        closefrom(STDERR_FILENO + 1);
        _exit(input_helper_serve(STDIN_FILENO, root, PERIOD_MS));
    }
    close(fd);
    return pid;
}

static void kill_helper(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static int listen_as_systemd(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof address.sun_path, rooted(&INPUT_HELPER_SOCKET[1]));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(fd, 1), 0);
    return fd;
}

static void a_helper_that_hangs_or_dies_shows_no_absence(void **state)
{
    (void)state;
    int keyboard = plug(0, KEYBOARD), listener = listen_as_systemd();
    start(&source_input_helper);
    assert_int_equal(source->finding.activity, ACTIVITY_UNKNOWN);
    pid_t helper = fork_helper(accept(listener, NULL, NULL));
    wait_for(ACTIVITY_AWAY);
    put(keyboard);
    wait_for(ACTIVITY_PRESENT);
    wait_for(ACTIVITY_AWAY);

    kill(helper, SIGSTOP);
    wait_for(ACTIVITY_UNKNOWN);
    kill(helper, SIGCONT);
    wait_for(ACTIVITY_TOO_SOON);
    wait_for(ACTIVITY_AWAY);

    kill_helper(helper);
    wait_for(ACTIVITY_UNKNOWN);
    kind->tick(source);
    helper = fork_helper(accept(listener, NULL, NULL));
    wait_for(ACTIVITY_AWAY);
    unlink(rooted("dev/input/event0"));
    wait_for(ACTIVITY_UNKNOWN);
    kill_helper(helper);
    close(listener);
    close(keyboard);
}

static void the_helper_tells_of_periods_not_keys_and_ends_with_the_node(void **state)
{
    (void)state;
    int keyboard = plug(0, KEYBOARD), ends[2], status;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    pid_t helper = fork_helper(ends[1]);
    char told[4096];
    unsigned seen = 0, count = 0;
    for (uint64_t deadline = clock_ms() + TIMEOUT_MS; seen < 10 && clock_ms() < deadline;) {
        put(keyboard);
        send(ends[0], "?", 1, MSG_DONTWAIT); /* nor can the node ask for more */
        usleep(2000);
        for (ssize_t at = recv(ends[0], told, sizeof told, MSG_DONTWAIT); at-- > 0; count++)
            seen += told[at] == INPUT_SEEN;
    }
    int64_t periods = (clock_read_ns(CLOCK_MONOTONIC) - began_ns) / 1000000 / PERIOD_MS + 1;
    assert_true(seen >= 10);
    assert_in_range(count, seen, periods + periods / INPUT_HELPER_QUIET_PERIODS);
    close(ends[0]);
    assert_int_equal(waitpid(helper, &status, 0), helper);
    assert_int_equal(status, 0);
    close(keyboard);
}

struct pty {
    int master, slave;
};

static struct pty open_idle_pty(void)
{
    struct pty pty = {.master = posix_openpt(O_RDWR | O_NOCTTY)};
    assert_int_equal(unlockpt(pty.master), 0);
    pty.slave = open(ptsname(pty.master), O_RDWR | O_NOCTTY);
    struct timespec long_ago[2] = {{.tv_sec = time(NULL) - 100}, {.tv_sec = time(NULL) - 100}};
    assert_int_equal(futimens(pty.slave, long_ago), 0);
    return pty;
}

static void close_pty(struct pty pty)
{
    close(pty.slave);
    close(pty.master);
}

static void log_in(struct pty pty, short type, pid_t pid)
{
    struct utmp entry = {.ut_type = type, .ut_pid = pid};
    text_copy(entry.ut_line, sizeof entry.ut_line, ptsname(pty.master) + sizeof "/dev");
    assert_int_equal(file_replace(rooted("run/utmp"), span_of(&entry, sizeof entry), 0600, NULL),
                     0);
    kind->tick(source);
}

static void a_terminal_counts_input_but_not_output(void **state)
{
    (void)state;
    char text[8];
    struct pty pty = open_idle_pty();
    start(&source_terminal);
    log_in(pty, USER_PROCESS, getpid());
    put(pty.slave);
    assert_true(read(pty.master, text, sizeof text) > 0);
    kind->tick(source);
    assert_int_equal(source->finding.activity, ACTIVITY_AWAY);

    context.idle_after_ms = 200000;
    kind->idle_time_changed(source);
    assert_int_equal(source->finding.activity, ACTIVITY_PRESENT);
    context.idle_after_ms = 50000;
    kind->idle_time_changed(source);
    assert_int_equal(source->finding.activity, ACTIVITY_AWAY);

    put(pty.master);
    assert_int_equal(read(pty.slave, text, sizeof text), 1);
    wait_for(ACTIVITY_PRESENT);
    close_pty(pty);
}

static void only_live_logins_make_terminals_usable(void **state)
{
    (void)state;
    struct pty pty = open_idle_pty();
    start(&source_terminal);
    assert_int_equal(source->finding.activity, ACTIVITY_UNKNOWN);
    log_in(pty, DEAD_PROCESS, getpid());
    assert_int_equal(source->finding.activity, ACTIVITY_UNKNOWN);
    log_in(pty, USER_PROCESS, INT_MAX);
    assert_int_equal(source->finding.activity, ACTIVITY_UNKNOWN);

    VEC_PUSH(context.logins, (struct idle_login){.user = getuid()});
    kind->tick(source);
    assert_int_not_equal(source->finding.activity, ACTIVITY_UNKNOWN);
    close_pty(pty);
}

static void a_display_socket_betrays_a_desktop(void **state)
{
    (void)state;
    const char *sockets[] = {"tmp/.X11-unix/X0", "run/user/1000/wayland-0"};
    start(&source_terminal);
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        assert_int_equal(source->finding.unseen.count, 0);
        assert_int_equal(mknod(rooted(sockets[i]), S_IFSOCK | 0600, 0), 0);
        kind->tick(source);
        assert_int_equal(source->finding.unseen.count, 1);
        unlink(rooted(sockets[i]));
        kind->tick(source);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(input_devices_count_and_are_never_read),
        TEST(typing_does_not_wake_the_node_for_each_key),
        TEST(only_a_plugged_in_input_device_makes_evdev_usable),
        TEST(a_helper_that_hangs_or_dies_shows_no_absence),
        TEST(the_helper_tells_of_periods_not_keys_and_ends_with_the_node),
        TEST(a_terminal_counts_input_but_not_output),
        TEST(only_live_logins_make_terminals_usable),
        TEST(a_display_socket_betrays_a_desktop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
