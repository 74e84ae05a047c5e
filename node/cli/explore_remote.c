/* The process around a remote node: makes its directory, and outlives it to remove that. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/daemon/remote_node.h"
#include "node/explore/protocol.h"

static volatile sig_atomic_t node_pid;

static bool is_on_network(const char *path)
{
    /* NFS, CIFS, SMB2, Lustre, GPFS, BeeGFS, Ceph, AFS, PanFS, FUSE */
    static const uint32_t types[] = {0x6969,     0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653,
                                     0x19830326, 0x00c36400, 0x5346414f, 0xaad7aaea, 0x65735546};
    struct statfs about;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!statfs(path, &about) && (uint32_t)about.f_type == types[i])
            return true;
    return false;
}

/* A scheduler's scratch directory comes first, since it is cleared even if the job is killed. */
static int make_dir(char dir[LIMIT_PATH], struct err *err)
{
    const char *places[] = {getenv("SLURM_TMPDIR"), getenv("_CONDOR_SCRATCH_DIR"), getenv("TMPDIR"),
                            "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && places[i][0] == '/' && !is_on_network(places[i]) &&
            text_format(dir, LIMIT_PATH, "%s/mesh-remote-node-XXXXXX", places[i]) && mkdtemp(dir))
            return 0;
    return err_set(err,
                   "none of $TMPDIR, /var/tmp and /tmp is a writable directory on a local disk");
}

static int read_params(struct bootstrap_params *params, const char *path, struct err *err)
{
    if (!path) {
        puts(REMOTE_PREFIX "ready");
        fflush(stdout);
        return bootstrap_params_read(params, STDIN_FILENO, err);
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "cannot read %s", path);
    int status = bootstrap_params_read(params, fd, err);
    close(fd);
    unlink(path);
    return status;
}

/* sshd gives two pipes, and a channel needs one socket. */
static _Noreturn void relay(int node_fd)
{
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {node_fd, POLLIN, 0}};
    const int targets[] = {node_fd, STDOUT_FILENO};
    static uint8_t piece[TUNNEL_FRAME_LIMIT];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (poll(ends, COUNT_OF(ends), -1) >= 0) {
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            if (!ends[i].revents)
                continue;
            ssize_t got = read(ends[i].fd, piece, sizeof piece);
            if (got <= 0 || file_write_fd(targets[i], span_of(piece, (size_t)got), NULL))
                _exit(EXIT_SUCCESS);
        }
    }
    _exit(EXIT_SUCCESS);
}

static void pass_signal_on(int number)
{
    (void)number;
    if (node_pid > 0)
        kill(node_pid, SIGTERM);
}

static int complain(const struct err *err)
{
    fprintf(stderr, REMOTE_ERROR "%s\n", err->text);
    return EXIT_FAILURE;
}

static int run_node(const struct bootstrap_params *params, int tunnel_fd, const char *dir)
{
    struct err err;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int status = remote_node_run(params, tunnel_fd, dir, &err) ? complain(&err) : EXIT_SUCCESS;
    file_remove_tree(AT_FDCWD, dir);
    return status;
}

static int await_node(void)
{
    static const int stops[] = {SIGTERM, SIGINT, SIGHUP};
    int status = 0;
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        signal(stops[i], pass_signal_on);
    while (waitpid(node_pid, &status, 0) < 0 && errno == EINTR)
        continue;
    node_pid = 0;
    if (WIFSIGNALED(status))
        fprintf(stderr, REMOTE_ERROR "the node was ended: %s\n", strsignal(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int explore_remote_main(const char *params_path)
{
    struct bootstrap_params params;
    struct err err;
    char dir[LIMIT_PATH];
    int ends[2] = {-1, -1};
    signal(SIGPIPE, SIG_IGN);
    if (crypto_start(&err) || read_params(&params, params_path, &err))
        return complain(&err);
    if (make_dir(dir, &err))
        return complain(&err);
    bool is_ready = params_path || !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    node_pid = is_ready ? fork() : -1;
    if (node_pid < 0) {
        err_system(&err, "cannot start the node");
        rmdir(dir);
        return complain(&err);
    }
    if (!node_pid) {
        if (ends[0] >= 0)
            close(ends[0]);
        return run_node(&params, ends[1], dir);
    }
    sodium_memzero(&params, sizeof params);
    if (!params_path) {
        close(ends[1]);
        /* A relay in its own process can sit in a write for as long as the network is down, while
         * this one is free to clean up when the node gives up. */
        if (!fork())
            relay(ends[0]);
        close(ends[0]);
    }
    int status = await_node();
    file_remove_tree(AT_FDCWD, dir);
    return status;
}
