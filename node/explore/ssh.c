/* Starts a remote node through the user's ssh. The binary, the parameters and the tunnel all pass
 * through one session's stdin and stdout, so the server need forward nothing. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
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
static const char login_script[] =
    "umask 077; fail() { echo \"" REMOTE_ERROR "$*\" >&2; exit 1; }; echo; "
    "if [ \"$(mesh explore " EXPLORE_IDENTIFY " 2>/dev/null </dev/null)\" = \"$1\" ]; then "
    "exec mesh explore " EXPLORE_REMOTE_NODE "; fi; "
    "[ \"$(uname -sm)\" = \"$2\" ] || fail \"wrong architecture: the host is $(uname -sm) and this "
    "mesh is for $2; install the same release of mesh there\"; "
    "d=; leave() { rm -rf \"$d\"; }; trap leave EXIT; trap exit HUP INT TERM PIPE; "
    "for p in \"${TMPDIR:-/var/tmp}\" /var/tmp /tmp \"$HOME\"; do "
    "d=$(mktemp -d \"$p/mesh-program-XXXXXX\" 2>/dev/null) || continue; "
    ": >\"$d/mesh\" && chmod 700 \"$d/mesh\" && env test -x \"$d/mesh\" && break; "
    "rm -rf \"$d\"; d=; done; "
    "[ -n \"$d\" ] || fail \"no writable directory there allows programs to run\"; "
    "echo \"" REMOTE_PREFIX "send\"; "
    "head -c \"$3\" >\"$d/mesh\" || fail \"cannot write the copy of mesh in $d\"; "
    "s=$(sha256sum <\"$d/mesh\") || fail \"sha256sum is needed to check the copy of mesh\"; "
    "[ \"${s%% *}\" = \"$4\" ] || fail \"the copy of mesh arrived damaged\"; "
    "s=$(\"$d/mesh\" explore " EXPLORE_IDENTIFY " 2>&1 </dev/null); "
    "[ \"$s\" = \"$1\" ] || fail \"this build of mesh does not run there: $s\"; "
    "\"$d/mesh\" explore " EXPLORE_REMOTE_NODE;

struct ssh_session {
    struct launcher *launcher;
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
    return mem_format("exec sh -c '%s' sh '" EXPLORE_RELEASE "' '%s %s' %zu %s", login_script,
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
    bool are_known = !subprocess_run_shell("exec ssh \"$@\" -V", &list, &ignored, NULL);
    for (size_t i = 0; are_known && i < list.count; i++)
        strings_add(words, options[i]);
    buf_free(&ignored);
}

/* ssh takes the first value that it is given for an option, so the user's come first. */
static void build_command(const struct launcher *launcher, struct strings *words)
{
    static const char *const own[] = {"-T",
                                      "-x",
                                      "-a",
                                      "-oClearAllForwardings=yes",
                                      "-oRemoteCommand=none",
                                      "-oPermitLocalCommand=no"};
    const struct launch_options *launch = launcher->launch;
    strings_add(words, "ssh");
    for (size_t i = 0; i < launch->options.count; i++)
        strings_add(words, launch->options.items[i]);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        strings_add(words, own[i]);
    add_session_options(words);
    if (!launch->may_prompt)
        strings_add(words, "-oBatchMode=yes");
    strings_add(words, "--");
    strings_add(words, launcher->host);
    strings_adopt(words, remote_command(launch->program));
}

static int spawn(struct ssh_session *ssh, struct err *err)
{
    int data[2], errors[2];
    struct strings words = {0};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, data) || pipe2(errors, O_CLOEXEC))
        return err_system(err, "cannot start ssh");
    build_command(ssh->launcher, &words);
    ssh->pid = subprocess_spawn(words.items, (int[]){data[1], data[1], errors[1]}, err);
    strings_free(&words);
    close(data[1]);
    close(errors[1]);
    ssh->fd = data[0];
    ssh->errors_fd = errors[0];
    fcntl(ssh->fd, F_SETFL, O_NONBLOCK);
    fcntl(ssh->errors_fd, F_SETFL, O_NONBLOCK);
    return ssh->pid < 0 ? -1 : 0;
}

static void read_errors(struct ssh_session *ssh)
{
    if (!ssh->has_hung_up && !subprocess_read(ssh->errors_fd, &ssh->errors))
        ssh->has_hung_up = true;
}

/* Waits until the session is ready for `events`. */
static int await(struct ssh_session *ssh, short events, struct err *err)
{
    const struct launcher *launcher = ssh->launcher;
    int patience = launcher->launch->may_prompt ? PROMPT_PATIENCE_MS : PATIENCE_MS;
    for (uint64_t deadline = clock_ms() + (uint64_t)patience; clock_ms() < deadline;) {
        struct pollfd all[] = {{ssh->fd, events, 0},
                               {ssh->has_hung_up ? -1 : ssh->errors_fd, POLLIN, 0},
                               {launcher->node_fd, POLLIN, 0},
                               {launcher->event_fd, 0, 0}};
        poll(all, COUNT_OF(all), TUNNEL_HEARTBEAT_MS);
        if (all[1].revents)
            read_errors(ssh);
        if (all[2].revents || all[3].revents)
            return err_set(err, "called off before it was up");
        if (all[0].revents)
            return 0;
    }
    return err_set(err, "timed out: no answer in %d seconds", patience / 1000);
}

static int lose(struct ssh_session *ssh, struct err *err)
{
    ssh->launcher->has_lost_remote = true;
    return err_set(err, "ssh ended before the node started");
}

static int send_all(struct ssh_session *ssh, struct span bytes, struct err *err)
{
    for (size_t done = 0; done < bytes.size;) {
        if (await(ssh, POLLOUT, err))
            return -1;
        ssize_t sent = send(ssh->fd, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return lose(ssh, err);
        done += (size_t)MAX_OF(sent, 0);
    }
    return 0;
}

/* Skips whatever the login's own scripts print. */
static int converse(struct ssh_session *ssh, struct err *err)
{
    char line[64];
    size_t length = 0;
    for (size_t heard = 0; heard < MOST_CHATTER; heard++) {
        if (await(ssh, POLLIN, err))
            return -1;
        if (recv(ssh->fd, line + length, 1, 0) != 1)
            return lose(ssh, err);
        if (line[length] != '\n') {
            length += length < sizeof line - 1;
            continue;
        }
        line[length] = '\0';
        length = 0;
        if (!strcmp(line, REMOTE_PREFIX "ready"))
            return 0;
        if (!strcmp(line, REMOTE_PREFIX "send") &&
            send_all(ssh, ssh->launcher->launch->program, err))
            return -1;
    }
    return err_set(err, "the login prints and prints, but does not start the node");
}

static void on_errors(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct ssh_session *ssh = poll->data;
    read_errors(ssh);
    if (status < 0 || ssh->has_hung_up)
        uv_poll_stop(poll);
}

static void carry(struct ssh_session *ssh)
{
    struct launcher *launcher = ssh->launcher;
    launcher_open_loop(launcher);
    launcher_attach_remote(launcher,
                           channel_adopt(&launcher->loop, dup(ssh->fd), TUNNEL_FRAME_LIMIT));
    ssh->errors_poll.data = ssh;
    if (!uv_poll_init(&launcher->loop, &ssh->errors_poll, ssh->errors_fd))
        uv_poll_start(&ssh->errors_poll, UV_READABLE, on_errors);
    launcher_run(launcher);
}

/* The end of its input stops the remote node, and ssh ends once that has cleaned up. */
static void hang_up(struct ssh_session *ssh, bool has_started)
{
    uint64_t deadline =
        clock_ms() + (has_started || ssh->launcher->has_lost_remote ? GOODBYE_MS : 0);
    shutdown(ssh->fd, SHUT_WR);
    while (!subprocess_has_ended(ssh->pid) && clock_ms() < deadline) {
        struct buf ignored = {0};
        poll(NULL, 0, 10);
        read_errors(ssh);
        subprocess_read(ssh->fd, &ignored);
        buf_free(&ignored);
    }
    read_errors(ssh);
    subprocess_end(ssh->pid);
}

static void explain(struct ssh_session *ssh)
{
    struct launcher *launcher = ssh->launcher;
    char cause[LIMIT_REASON];
    const char *errors = buf_text(&ssh->errors), *kind = "", *hint = "";
    if (launcher->is_up) {
        kind = "lost: ";
    } else if (strstr(errors, "Host key verification failed")) {
        hint = " Its key is unknown or has changed; check it by logging in with ssh.";
    } else if (!strstr(errors, REMOTE_ERROR) && strstr(errors, "Permission denied (")) {
        kind = "authentication failed: ";
    }
    launcher_find_cause(buf_text(&ssh->errors), cause);
    if (cause[0])
        err_set(&launcher->failure, "%s%s%s", kind, cause, hint);
}

void ssh_launch(struct launcher *launcher)
{
    struct ssh_session ssh = {.launcher = launcher};
    /* ssh stays with the terminal, where it may have to ask for a passphrase. */
    if (spawn(&ssh, &launcher->failure))
        return;
    launcher_detach(launcher, ssh.fd, ssh.errors_fd);
    struct buf params = {0};
    bootstrap_params_write(&launcher->params, &params);
    bool is_ready = !chdir("/") && !converse(&ssh, &launcher->failure);
    bool has_started = is_ready && !send_all(&ssh, buf_span(&params), &launcher->failure);
    buf_free(&params);
    if (has_started)
        carry(&ssh);
    hang_up(&ssh, has_started);
    if (launcher->has_lost_remote)
        explain(&ssh);
    buf_free(&ssh.errors);
}
