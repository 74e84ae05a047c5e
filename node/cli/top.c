/* mesh top: the terminal, and the loop that redraws it. */
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "node/cli/commands.h"
#include "node/top/draw.h"

#define REFRESH_MS 1000
#define LIVE_WAIT_MS 700 /* for a node that does not answer; keys wait as long */
#define SNAPSHOT_WIDTH 120

struct top_screen {
    struct termios before;
    bool has_keyboard;
    int signal_fd;
    struct snapshot snapshot;
    struct err trouble; /* why the snapshot is empty */
};

static int fetch(struct stats_replies *replies, uint32_t wait_ms, struct err *err)
{
    struct buf request = {0};
    CONTROL_BEGIN(&request, control_top, .wait_ms = wait_ms);
    int status = replies_fetch(replies, cli_connect(err), buf_span(&request), err);
    buf_free(&request);
    return status;
}

static int print_snapshot(bool as_json)
{
    struct stats_replies replies;
    struct snapshot snapshot = {0};
    struct buf text = {0};
    struct err err;
    if (fetch(&replies, 0, &err))
        return cli_request_failed(&err);
    snapshot_read(&snapshot, &replies);
    if (as_json)
        snapshot_format_json(&snapshot, &replies, &text);
    else
        draw_snapshot(&(struct canvas){.out = &text, .width = SNAPSHOT_WIDTH, .height = INT_MAX},
                      &snapshot);
    cli_print(&text);
    snapshot_free(&snapshot);
    replies_free(&replies);
    return EXIT_SUCCESS;
}

static void emit(const char *text)
{
    file_write_fd(STDOUT_FILENO, span_of_text(text), NULL);
}

static void take_terminal(struct top_screen *screen)
{
    screen->has_keyboard = !tcgetattr(STDIN_FILENO, &screen->before);
    struct termios keys = screen->before;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    if (screen->has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    emit("\033[?1049h\033[?25l");
}

static void restore_terminal(const struct top_screen *screen)
{
    emit("\033[?25h\033[?1049l");
    if (screen->has_keyboard)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->before);
}

static void paint(const struct top_screen *screen)
{
    struct winsize size = {0};
    struct buf text = {0};
    const char *no_colour = getenv("NO_COLOR");
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    struct canvas canvas = {.out = &text,
                            .width = size.ws_col ? size.ws_col : 80,
                            .height = size.ws_row ? size.ws_row : 24,
                            .has_colour = !no_colour || !no_colour[0],
                            .is_live = true};
    buf_printf(&text, "\033[H");
    if (screen->snapshot.pcs.count) {
        draw_snapshot(&canvas, &screen->snapshot);
    } else {
        canvas_put(&canvas, STYLE_RED, 0, "Waiting for the node (q quits): %s",
                   screen->trouble.text);
        canvas_end_line(&canvas);
    }
    if (canvas.y < canvas.height)
        buf_printf(&text, "\033[J");
    emit(buf_text(&text));
    buf_free(&text);
}

static int refresh(struct top_screen *screen)
{
    struct stats_replies replies;
    snapshot_free(&screen->snapshot);
    if (fetch(&replies, LIVE_WAIT_MS, &screen->trouble))
        return -1;
    snapshot_read(&screen->snapshot, &replies);
    replies_free(&replies);
    return 0;
}

/* These three return whether to go on. */

static bool handle_signal(struct top_screen *screen)
{
    struct signalfd_siginfo info;
    if (read(screen->signal_fd, &info, sizeof info) != sizeof info)
        return false;
    if (info.ssi_signo == SIGTSTP) {
        restore_terminal(screen);
        raise(SIGSTOP);
        take_terminal(screen);
    }
    return info.ssi_signo == SIGTSTP || info.ssi_signo == SIGWINCH;
}

static bool handle_keys(void)
{
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    return count > 0 && !memchr(keys, 'q', (size_t)count) && !memchr(keys, 'Q', (size_t)count);
}

static bool show_until(struct top_screen *screen, uint64_t end)
{
    do {
        struct pollfd fds[] = {{.fd = screen->signal_fd, .events = POLLIN},
                               {.fd = screen->has_keyboard ? STDIN_FILENO : -1, .events = POLLIN}};
        paint(screen);
        uint64_t now = clock_ms();
        poll(fds, COUNT_OF(fds), (int)(end - MIN_OF(end, now)));
        if (fds[0].revents && !handle_signal(screen))
            return false;
        if (fds[1].revents && !handle_keys())
            return false;
    } while (clock_ms() < end);
    return true;
}

static int open_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int watch(void)
{
    struct top_screen screen = {0};
    if (refresh(&screen))
        return cli_request_failed(&screen.trouble);
    screen.signal_fd = open_signals();
    if (screen.signal_fd < 0) {
        snapshot_free(&screen.snapshot);
        return cli_complain(EXIT_FAILURE, "cannot watch for signals");
    }
    take_terminal(&screen);
    while (show_until(&screen, clock_ms() + REFRESH_MS))
        refresh(&screen);
    restore_terminal(&screen);
    snapshot_free(&screen.snapshot);
    close(screen.signal_fd);
    return EXIT_SUCCESS;
}

int command_top(int argc, char **argv)
{
    const char *terminal = getenv("TERM");
    bool wants_json = false;
    if (cli_parse(argc, argv, (struct flag[]){{"json", .is_given = &wants_json}, {0}}, 0) < 0)
        return EXIT_USAGE;
    setlocale(LC_CTYPE, "");
    if (wants_json || !isatty(STDOUT_FILENO) || (terminal && !strcmp(terminal, "dumb")))
        return print_snapshot(wants_json);
    return watch();
}
