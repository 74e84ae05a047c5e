/* Runs the command of `mesh build`, shows its progress and prints the summary. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "node/build/build.h"
#include "node/build/summary.h"
#include "node/control/status.h"
#include "node/predict/predictor.h"
#include "node/preload/environment.h"
#include "node/wrapper/child.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/trust_prompt.h"

#define REDRAW_MS 200
#define MOST_FILES_SHOWN 20

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
/* Down and up again: scrolls if the cursor is on the last row, and keeps its column. */
#define FREE_LAST_ROW "\033D\033M"
#define SCROLL_DOWN_TO_ROW "\033[1;%ur"
#define SCROLL_EVERYTHING "\033[r"
#define GO_TO_ROW "\033[%u;1H"
#define ERASE_ROW "\033[2K"
#define ERASE_BELOW "\033[J"
#define PLAIN "\033[0m"
#define INVERSE "\033[7m"

#define FEWEST_ROWS 4
#define FEWEST_COLUMNS 10

/* On the last row of stderr's terminal. The rows above it are made the scrolling region, so the
 * command keeps the terminal and writes to it directly, unaware of the line. */
struct progress_line {
    unsigned rows, columns; /* of the terminal while a row is taken, else 0 */
};

struct build_monitor {
    struct child child;
    uint64_t started_ms;
    char report_path[LIMIT_PATH];
    int report_fd; /* -1 if no file could be made: the build then goes uncounted */
    struct build_summary summary;
};

/* A file rather than a pipe: a wrapper never waits for us, even while we are stopped. */
static void open_report(struct build_monitor *build)
{
    const char *dirs[] = {getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
    build->report_fd = -1;
    for (size_t i = 0; build->report_fd < 0 && i < COUNT_OF(dirs); i++)
        if (dirs[i] && dirs[i][0] == '/' &&
            text_format(build->report_path, LIMIT_PATH, "%s/mesh-build-XXXXXX", dirs[i]))
            build->report_fd = mkostemp(build->report_path, O_CLOEXEC);
    if (build->report_fd >= 0)
        setenv(ENV_BUILD_REPORT, build->report_path, 1);
}

static void read_report(struct build_monitor *build)
{
    uint8_t bytes[4096];
    for (ssize_t size; (size = read(build->report_fd, bytes, sizeof bytes)) > 0;)
        build_summary_feed(&build->summary, span_of(bytes, (size_t)size));
}

static void progress_hide(struct progress_line *progress)
{
    /* Not by its row: after a resize the line may be anywhere below the cursor. */
    if (progress->rows)
        file_write_fd(STDERR_FILENO,
                      span_of_text(SAVE_CURSOR SCROLL_EVERYTHING RESTORE_CURSOR ERASE_BELOW), NULL);
    *progress = (struct progress_line){0};
}

/* `text` is ASCII. Draws nothing while the build is a background job. */
static void progress_show(struct progress_line *progress, const char *text)
{
    struct winsize size;
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
        return;
    if (size.ws_row != progress->rows || size.ws_col != progress->columns)
        progress_hide(progress);
    if (size.ws_row < FEWEST_ROWS || size.ws_col < FEWEST_COLUMNS)
        return;

    /* One write, so that the command's output cannot land in the middle. */
    struct buf out = {0};
    if (!progress->rows)
        buf_printf(&out, FREE_LAST_ROW SAVE_CURSOR SCROLL_DOWN_TO_ROW RESTORE_CURSOR,
                   size.ws_row - 1U);
    *progress = (struct progress_line){size.ws_row, size.ws_col};
    buf_printf(&out, SAVE_CURSOR GO_TO_ROW PLAIN ERASE_ROW INVERSE " %.*s " PLAIN RESTORE_CURSOR,
               progress->rows, size.ws_col - 3, text);
    file_write_fd(STDERR_FILENO, buf_span(&out), NULL);
    buf_free(&out);
}

static void redraw(struct build_monitor *build, struct progress_line *progress)
{
    read_report(build);
    /* Until something compiles, the command may be a menu that wants the whole screen. */
    if (!build_summary_total(&build->summary))
        return;
    struct buf line = {0};
    build_summary_describe(&build->summary, clock_ms() - build->started_ms, &line);
    progress_show(progress, buf_text(&line));
    buf_free(&line);
}

static void await_command(struct build_monitor *build, bool shows_progress)
{
    struct progress_line progress = {0};
    while (!build->child.has_ended) {
        if (shows_progress)
            redraw(build, &progress);
        if (child_wait(&build->child, shows_progress ? REDRAW_MS : -1) == SIGTSTP) {
            progress_hide(&progress);
            child_suspend(&build->child);
        }
    }
    progress_hide(&progress);
    read_report(build);
}

void build_describe_rebuild(const struct status_report *report, const char *prefix,
                            struct buf *text)
{
    size_t shown = MIN_OF(report->rebuild.count, MOST_FILES_SHOWN);
    if (shown)
        buf_printf(
            text,
            "%sa peer that gave a wrong result made these files; delete them and build again:\n",
            prefix);
    for (size_t i = 0; i < shown; i++)
        buf_printf(text, "  %s\n", report->rebuild.items[i]);
    if (shown && report->rebuild_count > shown)
        buf_printf(text, "  and %zu more; see `rebuild` in `mesh status --json`\n",
                   report->rebuild_count - shown);
}

static void add_peer_warnings(struct buf *text)
{
    struct status_report report;
    char note[LIMIT_REASON];
    if (environment_mesh_is_off() || status_fetch(&report, NULL))
        return;
    trust_prompt_describe_new(&report, note);
    if (note[0])
        buf_printf(text, "mesh: %s\n", note);
    build_describe_rebuild(&report, "mesh: warning: ", text);
    status_free(&report);
}

static void print_summary(struct build_monitor *build, bool was_unpredictable)
{
    struct buf text = {0};
    if (build_summary_total(&build->summary))
        build_summary_format(&build->summary, clock_ms() - build->started_ms, &text);
    else if (getenv(ENV_BUILD_RECIPES))
        buf_printf(&text, "mesh: no compile and no recipe of GNU make's was seen\n");
    else
        buf_printf(&text, "mesh: nothing was compiled\n");
    if (was_unpredictable)
        buf_printf(&text,
                   "mesh: the compiles could not be predicted, so they ran one at a time. If "
                   "the build is safe for that, add -j\"$(mesh jobs)\"\n");
    /* A stuck node must not hold up a build that was interrupted. */
    if (!WIFSIGNALED(build->child.wait_status))
        add_peer_warnings(&text);
    /* A reader of stderr that has gone must not change the exit status. */
    void (*before)(int) = signal(SIGPIPE, SIG_IGN);
    fputs(buf_text(&text), stderr);
    signal(SIGPIPE, before);
    buf_free(&text);
}

int build_run_monitored(const char *path, char **argv)
{
    struct build_monitor build = {.started_ms = clock_ms()};
    struct err err;
    const char *term = getenv("TERM");
    bool shows_progress = term && term[0] && strcmp(term, "dumb") != 0 && isatty(STDERR_FILENO);
    struct predictor predictor = {0};
    open_report(&build);
    if (build.report_fd >= 0 && !environment_mesh_is_off())
        predictor_start(&predictor, build.report_path);
    int failed = child_start(&build.child, path, argv, shows_progress, NULL, NULL, &err);
    if (!failed)
        await_command(&build, shows_progress);
    bool was_unpredictable = predictor_stop(&predictor);
    if (build.report_fd >= 0) {
        unlink(build.report_path);
        close(build.report_fd);
    }
    if (failed) {
        fprintf(stderr, "mesh: %s\n", err.text);
        return STATUS_NOT_EXECUTABLE;
    }
    /* A command that failed before its first compile has said why itself. */
    if (build_summary_total(&build.summary) ||
        (build.report_fd >= 0 && !child_status(&build.child)))
        print_summary(&build, was_unpredictable);
    build_summary_free(&build.summary);
    guest_node_release();
    return child_end_alike(&build.child);
}
