/* Runs a generic command locally after a run on a peer has shown output or taken input. */
#include "node/wrapper/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Nothing tells when the command has emptied its input. */
#define PAUSE_MS 5

struct rerun {
    struct streams *streams;
    int own[3], its[3]; /* the two ends for each stream; -1 if it has the real one */
    uint64_t given;     /* of the input */
};

bool rerun_is_needed(const struct streams *streams)
{
    return streams->input.size || streams->outputs[STDOUT_FILENO].size ||
           streams->outputs[STDERR_FILENO].size;
}

/* It must buffer and colour its output as it did on the peer. */
static int open_terminal(int fd, int ends[2])
{
    struct termios settings;
    struct winsize size;
    if (tcgetattr(fd, &settings) || ioctl(fd, TIOCGWINSZ, &size))
        return -1;
    settings.c_oflag &= ~(tcflag_t)OPOST;
    return openpty(&ends[0], &ends[1], NULL, &settings, &size) ||
           fcntl(ends[0], F_SETFD, FD_CLOEXEC) || fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

static int open_ends(struct rerun *rerun, struct err *err)
{
    const struct streams *streams = rerun->streams;
    for (int fd = 0; fd < 3; fd++) {
        int ends[2];
        if (!(fd ? streams->outputs[fd].size : streams->input.size))
            continue;
        if (streams->outputs[fd].kind == STREAM_TERMINAL ? open_terminal(fd, ends)
                                                         : pipe2(ends, O_CLOEXEC))
            return err_system(err, "cannot relay its streams");
        rerun->own[fd] = ends[!fd];
        rerun->its[fd] = ends[!!fd];
        fcntl(rerun->own[fd], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static bool take_ends(void *context)
{
    const struct rerun *rerun = context;
    for (int fd = 0; fd < 3; fd++) {
        bool is_merged = fd == STDOUT_FILENO && rerun->streams->output_is_merged;
        int end = rerun->its[is_merged ? STDERR_FILENO : fd];
        if (end >= 0 && dup2(end, fd) < 0)
            return false;
    }
    return true;
}

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static uint64_t input_read(const struct rerun *rerun)
{
    int left = 0;
    ioctl(rerun->its[0], FIONREAD, &left);
    return rerun->given - (uint64_t)left;
}

static void refill(struct rerun *rerun)
{
    struct stdin_replay *input = &rerun->streams->input;
    struct buf data = {0};
    if (rerun->own[0] < 0 || input_read(rerun) < rerun->given)
        return;
    /* If another reader was quicker, the command gets what is left, as it would anyway. */
    if (stdin_replay_take(input, rerun->given, NULL))
        input->size = rerun->given;
    int status = stdin_replay_peek(input, rerun->given, &data, NULL);
    ssize_t size = data.size ? write(rerun->own[0], data.data, data.size) : 0;
    rerun->given += size > 0 ? (uint64_t)size : 0;
    if (status)
        close_end(&rerun->own[0]);
    buf_free(&data);
}

static bool await_reader(void *context, int fd)
{
    (void)context;
    poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    return true;
}

/* Returns whether there was anything. */
static bool copy_output(struct rerun *rerun, int fd)
{
    uint8_t bytes[64 * KIB];
    struct stdout_replay *output = &rerun->streams->outputs[fd];
    if (rerun->own[fd] < 0)
        return false;
    ssize_t size = read(rerun->own[fd], bytes, sizeof bytes);
    if (size > 0)
        stdout_replay_write(output, span_of(bytes, (size_t)size), await_reader, NULL);
    bool has_caught_up = output->repeated == output->size;
    if (!size || (size < 0 && errno != EAGAIN) || output->error ||
        (output->is_closed && has_caught_up))
        close_end(&rerun->own[fd]);
    return size > 0;
}

static void relay(struct rerun *rerun, int timeout_ms)
{
    struct pollfd watched[] = {{.fd = rerun->own[1], .events = POLLIN},
                               {.fd = rerun->own[2], .events = POLLIN}};
    poll(watched, COUNT_OF(watched), timeout_ms);
    copy_output(rerun, STDOUT_FILENO);
    copy_output(rerun, STDERR_FILENO);
}

static void finish(struct rerun *rerun)
{
    if (rerun->its[0] >= 0)
        stdin_replay_take(&rerun->streams->input, input_read(rerun), NULL);
    close_end(&rerun->own[0]);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        /* A process that it has left running may never stop writing. */
        for (int round = 0; round < 64 && copy_output(rerun, fd); round++)
            continue;
        stdout_replay_finish(&rerun->streams->outputs[fd]);
    }
    if ((rerun->own[1] < 0 && rerun->own[2] < 0) || fork())
        return;
    closefrom(MAX_OF(rerun->own[1], rerun->own[2]) + 1);
    while (rerun->own[1] >= 0 || rerun->own[2] >= 0)
        relay(rerun, -1);
    _exit(0);
}

int rerun_run(struct streams *streams, const char *path, char **argv, struct child *child,
              struct err *err)
{
    struct rerun rerun = {streams, {-1, -1, -1}, {-1, -1, -1}, 0};
    streams->input.is_last_run = true;
    if (open_ends(&rerun, err))
        return -1;
    if (child_start(child, path, argv, true, take_ends, &rerun, err))
        return -1;
    void (*before)(int) = signal(SIGPIPE, SIG_IGN);
    close_end(&rerun.its[1]);
    close_end(&rerun.its[2]);
    while (!child->has_ended) {
        refill(&rerun);
        relay(&rerun, PAUSE_MS);
        if (child_wait(child, 0) == SIGTSTP)
            child_suspend(child);
    }
    finish(&rerun);
    signal(SIGPIPE, before);
    return 0;
}
