/* Starts an outpost through the user's ssh. The binary, the orders and the tether all pass through
 * one session's stdin and stdout, so the server need forward nothing. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/explore/launcher.h"
#include "node/explore/protocol.h"
#include "node/explore/subprocess.h"

/* Without a sign of life while it starts; a person at a prompt gets longer. */
#define PATIENCE_MS 30000
#define PROMPT_PATIENCE_MS 120000
#define GOODBYE_MS 5000
#define MOST_CHATTER (64 * KIB)

/* One line with no single quote, backslash or '!', so that any login shell passes it to sh. Its
 * arguments: the release, the system, the binary's size and its SHA-256. */
static const char bootstrap[] =
    "umask 077; fail() { echo \"" FAR_ERROR "$*\" >&2; exit 1; }; echo; "
    "if [ \"$(mesh explore " EXPLORE_IDENTIFY " 2>/dev/null </dev/null)\" = \"$1\" ]; then "
    "exec mesh explore " EXPLORE_OUTPOST "; fi; "
    "[ \"$(uname -sm)\" = \"$2\" ] || fail \"wrong architecture: the host is $(uname -sm) and this "
    "mesh is for $2; install the same release of mesh there\"; "
    "d=; leave() { rm -rf \"$d\"; }; trap leave EXIT; trap exit HUP INT TERM PIPE; "
    "for p in \"${TMPDIR:-/var/tmp}\" /var/tmp /tmp \"$HOME\"; do "
    "d=$(mktemp -d \"$p/mesh-program-XXXXXX\" 2>/dev/null) || continue; "
    ": >\"$d/mesh\" && chmod 700 \"$d/mesh\" && env test -x \"$d/mesh\" && break; "
    "rm -rf \"$d\"; d=; done; "
    "[ -n \"$d\" ] || fail \"no writable directory there allows programs to run\"; "
    "echo \"" FAR_PREFIX "send\"; "
    "head -c \"$3\" >\"$d/mesh\" || fail \"cannot write the copy of mesh in $d\"; "
    "s=$(sha256sum <\"$d/mesh\") || fail \"sha256sum is needed to check the copy of mesh\"; "
    "[ \"${s%% *}\" = \"$4\" ] || fail \"the copy of mesh arrived damaged\"; "
    "s=$(\"$d/mesh\" explore " EXPLORE_IDENTIFY " 2>&1 </dev/null); "
    "[ \"$s\" = \"$1\" ] || fail \"this build of mesh does not run there: $s\"; "
    "\"$d/mesh\" explore " EXPLORE_OUTPOST;

struct login {
    struct escort *escort;
    pid_t pid;
    int fd, errors_fd;
    uv_poll_t errors_poll;
    struct buf errors; /* the end of what ssh wrote to stderr */
    bool has_hung_up;
};

static char *remote_command(struct span program)
{
    uint8_t sum[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof sum + 1];
    struct utsname system = {0};
    uname(&system);
    crypto_hash_sha256(sum, program.data, program.size);
    return mem_format("exec sh -c '%s' sh '" EXPLORE_RELEASE "' '%s %s' %zu %s", bootstrap,
                      system.sysname, system.machine, program.size,
                      sodium_bin2hex(hex, sizeof hex, sum, sizeof sum));
}

/* A host's settings could take away the session's input, its command or its process. An ssh before
 * OpenSSH 8.7 has no such settings and refuses their names, and IgnoreUnknown would replace the
 * user's own list. So ssh is asked: -V ends it before it reads a file or connects. */
static void add_session_options(struct strings *words)
{
    char *options[] = {"-oStdinNull=no", "-oSessionType=default", "-oForkAfterAuthentication=no",
                       NULL};
    struct strings list = strings_borrow(options);
    struct buf ignored = {0};
    bool are_known = !tool_run("exec ssh \"$@\" -V", &list, &ignored, NULL);
    for (size_t i = 0; are_known && i < list.count; i++)
        strings_add(words, options[i]);
    buf_free(&ignored);
}

/* ssh takes the first value that it is given for an option, so the user's come first. */
static void build_command(const struct escort *escort, struct strings *words)
{
    static const char *const own[] = {"-T",
                                      "-x",
                                      "-a",
                                      "-oClearAllForwardings=yes",
                                      "-oRemoteCommand=none",
                                      "-oPermitLocalCommand=no"};
    const struct expedition *expedition = escort->expedition;
    strings_add(words, "ssh");
    for (size_t i = 0; i < expedition->options.count; i++)
        strings_add(words, expedition->options.items[i]);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        strings_add(words, own[i]);
    add_session_options(words);
    if (!expedition->may_prompt)
        strings_add(words, "-oBatchMode=yes");
    strings_add(words, "--");
    strings_add(words, escort->host);
    strings_adopt(words, remote_command(expedition->program));
}

static int spawn(struct login *login, struct err *err)
{
    int data[2], errors[2];
    struct strings words = {0};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, data) || pipe2(errors, O_CLOEXEC))
        return err_system(err, "cannot start ssh");
    build_command(login->escort, &words);
    login->pid = tool_spawn(words.items, (int[]){data[1], data[1], errors[1]}, err);
    strings_free(&words);
    close(data[1]);
    close(errors[1]);
    login->fd = data[0];
    login->errors_fd = errors[0];
    fcntl(login->fd, F_SETFL, O_NONBLOCK);
    fcntl(login->errors_fd, F_SETFL, O_NONBLOCK);
    return login->pid < 0 ? -1 : 0;
}

static void read_errors(struct login *login)
{
    if (!login->has_hung_up && !tool_read(login->errors_fd, &login->errors))
        login->has_hung_up = true;
}

/* Waits until the session is ready for `events`. */
static int await(struct login *login, short events, struct err *err)
{
    const struct escort *escort = login->escort;
    int patience = escort->expedition->may_prompt ? PROMPT_PATIENCE_MS : PATIENCE_MS;
    for (uint64_t deadline = clock_ms() + (uint64_t)patience; clock_ms() < deadline;) {
        struct pollfd all[] = {{login->fd, events, 0},
                               {login->has_hung_up ? -1 : login->errors_fd, POLLIN, 0},
                               {escort->node_fd, POLLIN, 0},
                               {escort->news_fd, 0, 0}};
        poll(all, COUNT_OF(all), TETHER_BEAT_MS);
        if (all[1].revents)
            read_errors(login);
        if (all[2].revents || all[3].revents)
            return err_set(err, "called off before it was up");
        if (all[0].revents)
            return 0;
    }
    return err_set(err, "timed out: no answer in %d seconds", patience / 1000);
}

static int lose(struct login *login, struct err *err)
{
    login->escort->has_lost_far = true;
    return err_set(err, "ssh ended before the node started");
}

static int send_all(struct login *login, struct span bytes, struct err *err)
{
    for (size_t done = 0; done < bytes.size;) {
        if (await(login, POLLOUT, err))
            return -1;
        ssize_t sent = send(login->fd, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return lose(login, err);
        done += (size_t)MAX_OF(sent, 0);
    }
    return 0;
}

/* Skips whatever the login's own scripts print. */
static int converse(struct login *login, struct err *err)
{
    char line[64];
    size_t length = 0;
    for (size_t heard = 0; heard < MOST_CHATTER; heard++) {
        if (await(login, POLLIN, err))
            return -1;
        if (recv(login->fd, line + length, 1, 0) != 1)
            return lose(login, err);
        if (line[length] != '\n') {
            length += length < sizeof line - 1;
            continue;
        }
        line[length] = '\0';
        length = 0;
        if (!strcmp(line, FAR_PREFIX "ready"))
            return 0;
        if (!strcmp(line, FAR_PREFIX "send") &&
            send_all(login, login->escort->expedition->program, err))
            return -1;
    }
    return err_set(err, "the login prints and prints, but does not start the node");
}

static int start_outpost(struct login *login, struct err *err)
{
    struct buf orders = {0};
    orders_write(&login->escort->orders, &orders);
    int status = converse(login, err) ? -1 : send_all(login, buf_span(&orders), err);
    buf_free(&orders);
    return status;
}

static void on_errors(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct login *login = poll->data;
    read_errors(login);
    if (status < 0 || login->has_hung_up)
        uv_poll_stop(poll);
}

static void carry(struct login *login)
{
    struct escort *escort = login->escort;
    escort_open_loop(escort);
    escort_take_far(escort, channel_adopt(&escort->loop, dup(login->fd), TETHER_FRAME_LIMIT));
    login->errors_poll.data = login;
    if (!uv_poll_init(&escort->loop, &login->errors_poll, login->errors_fd))
        uv_poll_start(&login->errors_poll, UV_READABLE, on_errors);
    escort_run(escort);
}

/* The end of its input stops the outpost, and ssh ends once that has cleaned up. */
static void hang_up(struct login *login, bool has_started)
{
    uint64_t deadline = clock_ms() + (has_started || login->escort->has_lost_far ? GOODBYE_MS : 0);
    shutdown(login->fd, SHUT_WR);
    while (!tool_has_ended(login->pid) && clock_ms() < deadline) {
        struct buf ignored = {0};
        poll(NULL, 0, 10);
        read_errors(login);
        tool_read(login->fd, &ignored);
        buf_free(&ignored);
    }
    read_errors(login);
    tool_end(login->pid);
}

static void explain(struct login *login)
{
    struct escort *escort = login->escort;
    char cause[LIMIT_REASON];
    const char *errors = buf_text(&login->errors), *kind = "", *hint = "";
    if (escort->is_up) {
        kind = "lost: ";
    } else if (strstr(errors, "Host key verification failed")) {
        hint = " Its key is unknown or has changed; check it by logging in with ssh.";
    } else if (!strstr(errors, FAR_ERROR) && strstr(errors, "Permission denied (")) {
        kind = "authentication failed: ";
    }
    escort_find_cause(buf_text(&login->errors), cause);
    if (cause[0])
        err_set(&escort->failure, "%s%s%s", kind, cause, hint);
}

void ssh_escort(struct escort *escort)
{
    struct login login = {.escort = escort};
    /* ssh stays with the terminal, where it may have to ask for a passphrase. */
    if (spawn(&login, &escort->failure))
        return;
    escort_detach(escort, login.fd, login.errors_fd);
    bool has_started = !chdir("/") && !start_outpost(&login, &escort->failure);
    if (has_started)
        carry(&login);
    hang_up(&login, has_started);
    if (escort->has_lost_far)
        explain(&login);
    buf_free(&login.errors);
}
