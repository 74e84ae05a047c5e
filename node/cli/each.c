/* mesh each: one task on every peer that lends. */

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/frame.h"
#include "node/cli/commands.h"
#include "node/control/payload.h"
#include "node/control/status.h"
#include "node/preload/environment.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/submit.h"
#include "node/wrapper/trust_prompt.h"
#include "toolchain/action/result.h"

#define DEFAULT_SECONDS 60
#define MOST_SECONDS (7 * 24 * 3600)

static const char usage[] =
    "usage: mesh each [--json] [--timeout DURATION] [--] COMMAND...\n"
    "\n"
    "Runs a command on every peer that lends, and labels each line of output with the\n"
    "peer's name. It is no remote shell: the command runs in the sandbox, sees this\n"
    "PC's files and has no input, and its changes are thrown away. Fails if any of\n"
    "those peers does.\n"
    "\n"
    "  --json     print a list with an object for each peer\n"
    "  --timeout  give up on peers that have not finished by then (default: 60s)\n"
    "\n"
    "Example:\n"
    "  mesh each uname -nr\n";

struct each_result {
    const char *node;
    enum {
        EACH_FAILED,
        EACH_SKIPPED,
        EACH_RAN
    } state;
    struct err why; /* it did not run */
    uint32_t status;
    struct buf out, errors;
};

/* A NUL becomes a byte that is not UTF-8, and is then treated as those are. */
static char *as_text(struct buf *bytes)
{
    for (size_t i = 0; i < bytes->size; i++)
        if (!bytes->data[i])
            bytes->data[i] = 0xff;
    return buf_text(bytes);
}

static void print_labelled(FILE *stream, const char *node, struct buf *bytes)
{
    for (char *rest = as_text(bytes); rest && *rest;) {
        fprintf(stream, "%s: ", node);
        for (char *line = strsep(&rest, "\n"); line;) {
            char *cell = strsep(&line, "\t");
            text_make_printable(cell);
            fprintf(stream, "%s%c", cell, line ? '\t' : '\n');
        }
    }
    fflush(stream);
}

/* No byte of a peer's reaches a terminal as a control. */
static void print_result(struct each_result *run)
{
    if (run->state != EACH_RAN) {
        cli_complain(0, "%s %s: %s", run->node,
                     run->state == EACH_SKIPPED ? "is skipped" : "could not run it", run->why.text);
        return;
    }
    print_labelled(stdout, run->node, &run->out);
    print_labelled(stderr, run->node, &run->errors);
    if (run->status)
        cli_complain(0, "%s: exit status %u", run->node, run->status);
}

static void put_result(json_t *list, struct each_result *run)
{
    json_t *json = json_put(list, NULL, json_object());
    bool ran = run->state == EACH_RAN;
    const char *result = ran && !run->status ? "ok" : "failed";
    json_put_text(json, "node", run->node);
    json_put_text(json, "result", run->state == EACH_SKIPPED ? "skipped" : result);
    json_put(json, "status", ran ? json_integer(run->status) : json_null());
    json_put_text(json, "reason", ran ? "" : run->why.text);
    json_put_text(json, "stdout", as_text(&run->out));
    json_put_text(json, "stderr", as_text(&run->errors));
}

/* Each peer's task takes a connection. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* Returns the connection on which the answer will come; or -1, and `run` says why. */
static int submit(const struct member *peer, const char *program, char **argv,
                  struct each_result *run)
{
    struct run_options options = {.peer = span_of(&peer->id, sizeof peer->id)};
    struct buf request = {0};
    run->node = peer->status.name;
    if (!status_member_is_live(peer) || !peer->status.slots) {
        run->state = EACH_SKIPPED;
        return err_set(&run->why, "%s",
                       status_member_is_live(peer)  ? "it is paused, or lends no cores now"
                       : peer->state == MEMBER_LEFT ? "it has left"
                                                    : "it was lost");
    }
    if (!trust_suffices(peer->trust)) {
        run->state = EACH_SKIPPED;
        return err_set(&run->why, "you have not accepted it; run `mesh trust`");
    }
    int status = submit_write_request(program, argv, &options, NULL, &request, &run->why);
    int fd = status ? -1 : control_connect(&run->why);
    if (fd >= 0 && frame_send(fd, buf_span(&request), &run->why)) {
        close(fd);
        fd = -1;
    }
    buf_free(&request);
    return fd;
}

static int unpack(struct span block, struct buf *out, struct err *err)
{
    return block.size ? decompress_block(block, LIMIT_RESULT, out, err) : 0;
}

static void take_answer(const wire_value *answer, int file_fd, struct each_result *run)
{
    struct wire_doc doc;
    struct result result = {0};
    if (wire_type(answer) != CONTROL_DONE) {
        span_to_text(WIRE_READ(control_error, answer).reason, run->why.text, sizeof run->why.text);
        return;
    }
    struct payload payload;
    if (payload_open(&payload, WIRE_READ(control_done, answer).result, file_fd, &run->why) ||
        wire_parse(&doc, payload.bytes, &run->why)) {
        payload_close(&payload);
        return;
    }
    if (!result_read(&result, &doc.root, &run->why) && !unpack(result.out, &run->out, &run->why) &&
        !unpack(result.errors, &run->errors, &run->why)) {
        run->state = EACH_RAN;
        run->status = result.exit_status;
    }
    result_free(&result);
    wire_doc_free(&doc);
    payload_close(&payload);
}

static int await_bytes(int fd, uint64_t deadline_ms, struct err *err)
{
    int ready;
    do {
        uint64_t now = clock_ms();
        ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                     (int)(deadline_ms - MIN_OF(now, deadline_ms)));
    } while (ready < 0 && errno == EINTR);
    return ready > 0 ? 0 : err_set(err, "it did not finish in time; see --timeout");
}

static void collect(int fd, uint64_t deadline_ms, struct each_result *run)
{
    struct buf bytes = {0};
    struct wire_doc answer;
    int file_fd = -1;
    for (bool is_waiting = true; is_waiting && !await_bytes(fd, deadline_ms, &run->why);) {
        if (frame_receive_with_fd(fd, CONTROL_REPLY_LIMIT, &bytes, &file_fd, &run->why) ||
            wire_parse(&answer, buf_span(&bytes), &run->why)) {
            err_wrap(&run->why, "lost this PC's node");
            break;
        }
        is_waiting = wire_type(&answer.root) == CONTROL_WAIT;
        if (!is_waiting)
            take_answer(&answer.root, file_fd, run);
        wire_doc_free(&answer);
    }
    buf_free(&bytes);
    if (file_fd >= 0)
        close(file_fd);
    close(fd);
}

static int run_on_all(const struct status_report *report, const char *program, char **argv,
                      uint32_t seconds, bool wants_json)
{
    json_t *json = wants_json ? json_array() : NULL;
    size_t count = report->peers.count, tried = 0, failed = 0;
    struct each_result *runs = mem_new(count * sizeof *runs);
    int *fds = mem_new(count * sizeof *fds);
    uint64_t deadline_ms = clock_ms() + 1000 * (uint64_t)seconds;
    for (size_t i = 0; i < count; i++)
        fds[i] = submit(&report->peers.items[i], program, argv, &runs[i]);
    for (size_t i = 0; i < count; i++) {
        struct each_result *run = &runs[i];
        if (fds[i] >= 0)
            collect(fds[i], deadline_ms, run);
        if (json)
            put_result(json, run);
        else
            print_result(run);
        tried += run->state != EACH_SKIPPED;
        failed += run->state == EACH_FAILED || run->status;
        buf_free(&run->out);
        buf_free(&run->errors);
    }
    if (json)
        cli_print_json(json);
    free(fds);
    free(runs);
    if (fflush(stdout) || ferror(stdout))
        return cli_complain(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    if (!tried)
        return cli_complain(EXIT_FAILURE, "no peer is lending; see `mesh status`");
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_each(int argc, char **argv)
{
    bool wants_json = false, wants_help = false;
    uint32_t seconds = DEFAULT_SECONDS;
    const struct flag flags[] = {
        {"json", .is_given = &wants_json},
        {"timeout", NULL, "DURATION", .parse = units_parse_seconds, 1, MOST_SECONDS, &seconds},
        {"help", .is_given = &wants_help},
        {"h", .is_given = &wants_help},
        {0}};
    if (cli_parse(argc, argv, flags, FLAGS_THEN_COMMAND) < 0)
        return EXIT_USAGE;
    if (wants_help) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (!argv[1])
        return cli_complain(EXIT_USAGE, "name a command, as in: mesh each uname -nr");
    struct program program;
    struct status_report report;
    struct err err;
    environment_leave_build();
    int error = program_find(argv[1], &program);
    if (error)
        return program_report_error(argv[1], error);
    trust_prompt_if_needed();
    guest_node_prepare(true);
    if (status_fetch(&report, &err))
        return cli_request_failed(&err);
    if (report.peers.count)
        qsort(report.peers.items, report.peers.count, sizeof(struct member), status_compare_names);
    allow_many_descriptors();
    int status = run_on_all(&report, program.path, argv + 1, seconds, wants_json);
    status_free(&report);
    return status;
}
