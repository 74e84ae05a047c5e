#include "node/predict/predictor.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "base/hashmap.h"
#include "node/control/client.h"
#include "node/host/daemonize.h"
#include "node/predict/ancestry.h"
#include "node/predict/dry_run.h"
#include "node/predict/sources.h"

#define RECONNECT_MS 250
#define BATCH_MS 100
#define RUN_LIMIT_MS 120000
#define STOP_LIMIT_MS 2000
/* A make that has been asked is asked again only when this many compiles have gone unpredicted. */
#define MISSES_BEFORE_REPEAT 8
/* Between fruitless runs, the build has the PC to itself for this many times as long. */
#define REST_FACTOR 8
#define MISSES_WORTH_ADVICE 4
/* A parallel build that has asked for this many is not just after one file. */
#define MISSES_BEFORE_SIBLINGS 8

/* In the order in which they are tried. */
enum prediction_source {
    SOURCE_OUTER_TOOL,
    SOURCE_INNER_TOOL,
    SOURCE_LAST_BUILD,
    SOURCE_DATABASE,
    SOURCE_COUNT,
    SOURCE_SIBLINGS, /* by itself, for a build that fills the mesh */
};

/* An attempt to predict what follows one compile, from one source after another. */
struct prediction_attempt {
    bool is_open;
    struct invocation trigger;
    enum staleness staleness; /* the trigger's, before it ran */
    struct build_tool tools[ANCESTRY_TOOLS];
    enum prediction_source source;
    uint32_t cores;
    uint64_t began_at, since_ms;

    pid_t pid; /* of the process that reads the source; 0 once that has ended */
    int fd;
    uint64_t ends_at, sends_at;
    struct buf frames; /* that have not been sent on */
};

struct predictor_state {
    const char *mark;
    pid_t build_pid;
    uint64_t started_ms; /* by CLOCK_BOOTTIME */
    int stop_fd, node_fd;
    bool is_refused;
    struct buf compiles; /* of this build, for the next */
    struct prediction_attempt attempt;

    size_t misses, serial_misses, predicted;
    unsigned fruitless; /* attempts in a row */
    size_t next_miss;
    uint64_t rests_until;
    struct hashmap asked; /* by a tool's pid, the number of misses when it was */
};

static void connect_to_node(struct predictor_state *state)
{
    struct buf message = {0};
    state->node_fd = control_connect(NULL);
    if (state->node_fd < 0)
        return;
    CONTROL_BEGIN(&message, control_look_ahead, .mark = span_of_text(state->mark));
    frame_send(state->node_fd, buf_span(&message), NULL);
    buf_free(&message);
}

static void send_predictions(struct predictor_state *state, bool is_last)
{
    struct prediction_attempt *attempt = &state->attempt;
    struct buf message = {0};
    struct wire_out out = WIRE_BEGIN(&message, control_predictions, .since_ms = attempt->since_ms,
                                     .last = is_last, .urgent = attempt->source == SOURCE_SIBLINGS);
    struct wire_out compiles = wire_put_array(&out, WIRE_KEY(control_predictions, compiles));
    struct span rest = buf_span(&attempt->frames);
    for (struct invocation invocation; invocation_take(&rest, &invocation);) {
        struct wire_out compile = wire_put_map(&compiles, NULL);
        invocation_write(&invocation, &compile);
        invocation_free(&invocation);
    }
    buf_drop_front(&attempt->frames,
                   is_last ? attempt->frames.size : attempt->frames.size - rest.size);
    attempt->sends_at = clock_ms() + BATCH_MS;
    frame_send(state->node_fd, buf_span(&message), NULL);
    buf_free(&message);
}

static void end_source(struct prediction_attempt *attempt)
{
    if (!attempt->pid)
        return;
    kill(attempt->pid, SIGKILL);
    waitpid(attempt->pid, NULL, 0);
    close(attempt->fd);
    attempt->pid = 0;
}

static void close_attempt(struct prediction_attempt *attempt)
{
    end_source(attempt);
    invocation_free(&attempt->trigger);
    for (size_t i = 0; i < ANCESTRY_TOOLS; i++)
        build_tool_free(&attempt->tools[i]);
    buf_free(&attempt->frames);
    *attempt = (struct prediction_attempt){0};
}

/* In a process of its own, so that a source which hangs or crashes costs nothing else. */
static bool start_source(struct predictor_state *state)
{
    struct prediction_attempt *attempt = &state->attempt;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return false;
    pid_t parent = getpid(), pid = fork();
    if (!pid) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent ||
            daemon_close_inherited(&ends[1], 1, NULL))
            _exit(0);
        if (attempt->source == SOURCE_LAST_BUILD)
            last_build_predict(&attempt->trigger, attempt->staleness, ends[1]);
        else if (attempt->source == SOURCE_DATABASE)
            database_predict(&attempt->trigger, attempt->staleness, ends[1]);
        else if (attempt->source == SOURCE_SIBLINGS)
            siblings_predict(&attempt->trigger, attempt->cores, ends[1]);
        else
            dry_run_predict(&attempt->tools[attempt->source], ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    attempt->pid = pid;
    attempt->fd = ends[0];
    attempt->ends_at = clock_ms() + RUN_LIMIT_MS;
    attempt->sends_at = 0;
    return true;
}

static bool is_worth_asking(struct predictor_state *state, const struct build_tool *tool)
{
    struct span key = span_of(&tool->pid, sizeof tool->pid);
    size_t *asked_at = hashmap_get(&state->asked, key);
    if (!tool->pid ||
        (asked_at && state->misses < MAX_OF(2 * *asked_at, *asked_at + MISSES_BEFORE_REPEAT)))
        return false;
    if (!asked_at)
        hashmap_put(&state->asked, key, asked_at = mem_new(sizeof *asked_at));
    *asked_at = state->misses;
    return true;
}

static void try_sources_from(struct predictor_state *state, enum prediction_source first)
{
    struct prediction_attempt *attempt = &state->attempt;
    for (attempt->source = first; attempt->source < SOURCE_COUNT; attempt->source++) {
        const struct build_tool *tool =
            attempt->source < ANCESTRY_TOOLS ? &attempt->tools[attempt->source] : NULL;
        attempt->since_ms = tool ? tool->started_ms : state->started_ms;
        if ((!tool || is_worth_asking(state, tool)) && start_source(state))
            return;
    }
    uint64_t now = clock_ms();
    state->next_miss = state->misses + ((size_t)1 << MIN_OF(state->fruitless, 16));
    state->rests_until = now + REST_FACTOR * (now - attempt->began_at);
    state->fruitless++;
    close_attempt(attempt);
}

static void on_accepted(struct predictor_state *state, uint64_t count)
{
    state->predicted += count;
    if (!count && state->attempt.source != SOURCE_SIBLINGS) {
        try_sources_from(state, state->attempt.source + 1);
        return;
    }
    state->fruitless = 0;
    close_attempt(&state->attempt);
}

/* A build that fills the mesh alone gains only by starting its longest compiles sooner. */
static void try_siblings(struct predictor_state *state)
{
    struct prediction_attempt *attempt = &state->attempt;
    state->next_miss = 2 * state->misses;
    attempt->source = SOURCE_SIBLINGS;
    attempt->since_ms = state->started_ms;
    if (state->misses < MISSES_BEFORE_SIBLINGS || attempt->staleness != STALENESS_UNBUILT ||
        !start_source(state))
        close_attempt(attempt);
}

static void on_unpredicted(struct predictor_state *state, const wire_value *message)
{
    struct prediction_attempt *attempt = &state->attempt;
    struct control_compile compile = WIRE_READ(control_compile, message);
    state->misses++;
    if (!compile.cores || attempt->is_open || state->misses < state->next_miss ||
        clock_ms() < state->rests_until)
        return;
    if (!invocation_read(&attempt->trigger, message))
        return;
    attempt->is_open = true;
    attempt->staleness = staleness_of(&attempt->trigger);
    attempt->began_at = clock_ms();
    ancestry_find_tools((pid_t)compile.pid, state->build_pid, attempt->tools);
    attempt->cores = compile.cores;
    if (attempt->tools[0].jobs > compile.cores) {
        try_siblings(state);
    } else if (state->misses == 1 && attempt->staleness == STALENESS_EDITED) {
        close_attempt(attempt); /* the build is over at once */
    } else {
        state->serial_misses = attempt->tools[0].jobs > 1 ? 0 : state->misses;
        try_sources_from(state, SOURCE_OUTER_TOOL);
    }
}

static void receive_from_node(struct predictor_state *state)
{
    struct buf bytes = {0};
    struct wire_doc doc;
    if (frame_receive(state->node_fd, LIMIT_FRAME, &bytes, NULL) ||
        wire_parse(&doc, buf_span(&bytes), NULL)) {
        close(state->node_fd);
        state->node_fd = -1;
        close_attempt(&state->attempt);
        hashmap_free(&state->asked, free);
        buf_free(&bytes);
        return;
    }
    uint64_t type = wire_type(&doc.root);
    if (type == CONTROL_COMPILING)
        last_build_add(&state->compiles, &doc.root);
    else if (type == CONTROL_UNPREDICTED)
        on_unpredicted(state, &doc.root);
    else if (type == CONTROL_ACCEPTED && state->attempt.is_open && !state->attempt.pid)
        on_accepted(state, WIRE_READ(control_accepted, &doc.root).count);
    state->is_refused |= type == CONTROL_ERROR;
    wire_doc_free(&doc);
    buf_free(&bytes);
}

static void receive_from_source(struct predictor_state *state, bool is_readable)
{
    struct prediction_attempt *attempt = &state->attempt;
    bool has_ended = clock_ms() >= attempt->ends_at;
    if (is_readable) {
        ssize_t size = read(attempt->fd, buf_reserve(&attempt->frames, LIMIT_CHUNK), LIMIT_CHUNK);
        attempt->frames.size += size > 0 ? (size_t)size : 0;
        has_ended |= size <= 0 || attempt->frames.size > LIMIT_FRAME / 2;
    }
    if (has_ended)
        end_source(attempt);
    if (has_ended || attempt->frames.size > MIB ||
        (attempt->frames.size && clock_ms() >= attempt->sends_at))
        send_predictions(state, has_ended);
}

static void serve(struct predictor_state *state)
{
    while (!state->is_refused) {
        struct prediction_attempt *attempt = &state->attempt;
        struct pollfd watched[] = {{.fd = state->node_fd, .events = POLLIN},
                                   {.fd = attempt->pid ? attempt->fd : -1, .events = POLLIN},
                                   {.fd = state->stop_fd, .events = POLLIN}};
        poll(watched, COUNT_OF(watched),
             state->node_fd < 0 ? RECONNECT_MS
             : attempt->pid     ? BATCH_MS
                                : -1);
        /* The record needs what the node said before the build ended. */
        if (watched[2].revents && !watched[0].revents)
            return;
        if (attempt->pid)
            receive_from_source(state, watched[1].revents);
        if (watched[0].revents)
            receive_from_node(state);
        else if (state->node_fd < 0)
            connect_to_node(state);
    }
}

static void run(struct predictor_state *state)
{
    int kept[] = {state->stop_fd, state->node_fd};
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "mesh-predictor");
    if (daemon_detach(kept, state->node_fd < 0 ? 1 : 2, NULL) || crypto_start(NULL))
        return;
    serve(state);
    close(state->node_fd);
    close_attempt(&state->attempt);
    last_build_save(buf_span(&state->compiles));
    bool was_unpredictable =
        !state->predicted && state->serial_misses && state->misses >= MISSES_WORTH_ADVICE;
    send(state->stop_fd, &was_unpredictable, sizeof was_unpredictable, MSG_NOSIGNAL);
}

void predictor_start(struct predictor *predictor, const char *mark)
{
    int ends[2];
    *predictor = (struct predictor){0};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return;
    struct predictor_state state = {
        .mark = mark, .build_pid = getpid(), .started_ms = clock_boot_ms(), .stop_fd = ends[1]};
    /* Before the build starts, so that the node knows it at its first compile. */
    connect_to_node(&state);
    pid_t pid = fork();
    if (!pid) {
        close(ends[0]);
        run(&state);
        _exit(0);
    }
    if (state.node_fd >= 0)
        close(state.node_fd);
    close(ends[1]);
    if (pid > 0)
        *predictor = (struct predictor){pid, ends[0]};
    else
        close(ends[0]);
}

bool predictor_stop(struct predictor *predictor)
{
    uint8_t was_unpredictable = 0;
    if (!predictor->pid)
        return false;
    shutdown(predictor->fd, SHUT_WR);
    if (poll(&(struct pollfd){.fd = predictor->fd, .events = POLLIN}, 1, STOP_LIMIT_MS) != 1)
        kill(predictor->pid, SIGKILL);
    else
        recv(predictor->fd, &was_unpredictable, sizeof was_unpredictable, 0);
    waitpid(predictor->pid, NULL, 0);
    close(predictor->fd);
    return was_unpredictable;
}
