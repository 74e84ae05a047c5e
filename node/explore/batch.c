/* Starts a remote node as a batch job, which calls back over TCP. The job's files lie in a private
 * directory that the compute nodes share; the script that the scheduler stores only names it. */
#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "gossip/update.h"
#include "node/explore/launcher.h"
#include "node/explore/protocol.h"
#include "node/explore/subprocess.h"
#include "node/io/fd_watch.h"
#include "node/io/interfaces.h"
#include "node/io/udp.h"

#define MOST_CONNS 8
/* The scheduler is asked ever more rarely: its controller serves everybody. */
#define FIRST_ASK_MS 500
#define RAREST_ASK_MS 60000
#define GOODBYE_MS 3000
#define STEP_MS 20

static const char script_end[] =
    "exec 2>>\"$d/log\" >&2\n"
    "trap : TERM\n"
    "m=mesh\n"
    "runs() { [ \"$(\"$m\" explore " EXPLORE_IDENTIFY " 2>/dev/null)\" = '" EXPLORE_RELEASE
    "' ]; }\n"
    "runs || m=$d/mesh\n"
    "if runs; then\n"
    "    \"$m\" explore " EXPLORE_REMOTE_NODE " \"$d/params\"\n"
    "else\n"
    "    echo \"" REMOTE_ERROR
    "this build of mesh does not run on $(uname -n), which is $(uname -sm):"
    " $(\"$m\" --version 2>&1)\"\n"
    "fi\n"
    "echo '" REMOTE_ENDED "'\n";

struct batch_conn {
    struct batch *batch;
    struct channel *channel; /* NULL if the place is free */
};

struct batch {
    struct launcher *launcher;
    char dir[LIMIT_PATH];
    struct identity identity;
    struct fd_watch *listener;
    struct batch_conn conns[MOST_CONNS];
    size_t calls;
    uint64_t ask_at, ask_pause_ms;
};

/* Being called back */

static void drop_conns(struct batch *batch)
{
    fd_watch_stop(&batch->listener);
    for (size_t i = 0; i < MOST_CONNS; i++) {
        if (batch->conns[i].channel)
            channel_close(batch->conns[i].channel);
        batch->conns[i].channel = NULL;
    }
}

static void on_conn_closed(void *context, const char *why)
{
    (void)why;
    struct batch_conn *conn = context;
    conn->channel = NULL;
}

static void on_conn_opened(void *context)
{
    struct batch_conn *conn = context;
    struct channel *channel = conn->channel;
    conn->channel = NULL;
    drop_conns(conn->batch);
    launcher_attach_remote(conn->batch->launcher, channel);
}

static void on_call(void *context, int listener_fd)
{
    static const struct channel_callbacks callbacks = {.opened = on_conn_opened,
                                                       .closed = on_conn_closed};
    struct batch *batch = context;
    struct channel_credentials credentials = {
        .key = &batch->launcher->params.key, .identity = &batch->identity, .name = "origin"};
    int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    /* The oldest makes way, so strangers who only connect cannot keep the job out. */
    struct batch_conn *conn = &batch->conns[batch->calls++ % MOST_CONNS];
    if (conn->channel)
        channel_close(conn->channel);
    *conn = (struct batch_conn){batch, channel_accept(&batch->launcher->loop, fd, &credentials)};
    channel_listen(conn->channel, &callbacks, conn);
}

static void add_addresses(struct bootstrap_params *params, const struct interfaces *interfaces,
                          bool v4, uint16_t port)
{
    for (size_t i = 0; i < interfaces->all.count; i++) {
        const struct net_interface *interface = &interfaces->all.items[i];
        for (size_t j = 0; !interface->is_loopback && j < interface->address_count; j++) {
            struct address address = interface->addresses[j].address;
            address.port = port;
            if (address_is_v4(&address) == v4 && !address_needs_scope(&address) &&
                params->address_count < BOOTSTRAP_ADDRESSES)
                params->addresses[params->address_count++] = address;
        }
    }
}

/* Keeps to the node's interface, if it has one. */
static int listen_for_job(struct batch *batch, struct err *err)
{
    static const struct address any6, any4 = {.ip = {[10] = 0xff, 0xff}};
    struct address loopback = {.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}}, bound;
    struct launcher *launcher = batch->launcher;
    struct sockaddr_storage name = {0};
    struct interfaces interfaces = {0};
    bool is_local = !strcmp(launcher->interface, "lo");
    int fd = is_local ? socket_bind(SOCK_STREAM, &loopback, "")
                      : socket_bind(SOCK_STREAM, &any6, launcher->interface);
    if (fd < 0 && !is_local)
        fd = socket_bind(SOCK_STREAM, &any4, launcher->interface);
    if (!(batch->listener = fd_watch_start(&launcher->loop, fd, on_call, batch)))
        return err_system(err, "cannot listen for the job");
    getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    address_from_socket(&bound, (struct sockaddr *)&name);
    interfaces_scan(&interfaces, launcher->interface[0] ? launcher->interface : NULL);
    add_addresses(&launcher->params, &interfaces, true, bound.port);
    add_addresses(&launcher->params, &interfaces, false, bound.port);
    loopback.port = bound.port;
    if (!launcher->params.address_count)
        launcher->params.addresses[launcher->params.address_count++] = loopback;
    free(interfaces.all.items);
    return 0;
}

/* The job's directory */

static int put_file(const struct batch *batch, const char *name, struct span bytes, mode_t mode,
                    struct err *err)
{
    char *path = path_join(batch->dir, name);
    int status = file_replace(path, bytes, mode, err);
    free(path);
    return status;
}

static int fill_dir(struct batch *batch, struct err *err)
{
    const struct launch_options *launch = batch->launcher->launch;
    struct buf script = {0}, params = {0};
    char *program = path_join(batch->dir, "mesh");
    buf_printf(&script, "#!/bin/sh\nd='");
    for (const char *at = batch->dir; *at; at++)
        buf_printf(&script, *at == '\'' ? "'\\'%c" : "%c", *at);
    buf_printf(&script, "'\n%s", script_end);
    bootstrap_params_write(&batch->launcher->params, &params);
    int status = link(launch->program_copy, program)
                     ? put_file(batch, "mesh", launch->program, 0700, err)
                     : 0;
    if (!status)
        status = put_file(batch, "job", buf_span(&script), 0700, err);
    if (!status)
        status = put_file(batch, "params", buf_span(&params), 0600, err);
    free(program);
    buf_free(&script);
    buf_free(&params);
    return status;
}

/* Returns whether the job's script has come to its end. */
static bool read_log(const struct batch *batch, char cause[LIMIT_REASON])
{
    struct buf tail = {0};
    char *path = path_join(batch->dir, "log");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        lseek(fd, -(off_t)(4 * KIB), SEEK_END);
        subprocess_read(fd, &tail);
        close(fd);
    }
    bool has_ended = strstr(buf_text(&tail), REMOTE_ENDED);
    launcher_find_cause(buf_text(&tail), cause);
    buf_free(&tail);
    free(path);
    return has_ended;
}

/* The scheduler */

/* The first word of the last line: "12.0" of "12.0 - 12.0", or both parts of Slurm's "12;cluster".
 */
static bool find_job_id(char *output, char id[LIMIT_NAME], char cluster[LIMIT_REASON])
{
    char line[LIMIT_REASON];
    launcher_find_cause(output, line);
    char *rest = line + strspn(line, " \t");
    rest[strcspn(rest, " \t")] = '\0';
    const char *word = strsep(&rest, ";");
    text_copy(cluster, LIMIT_REASON, rest ? rest : "");
    return isalnum((unsigned char)word[0]) && text_copy(id, LIMIT_NAME, word);
}

static int submit(struct batch *batch, struct err *err)
{
    struct launcher *launcher = batch->launcher;
    struct buf output = {0};
    char cluster[LIMIT_REASON] = "";
    char *script = path_join(batch->dir, "job");
    setenv("MESH_JOB", script, 1);
    free(script);
    int status =
        subprocess_run_shell(launcher->launch->submit, &launcher->launch->options, &output, err);
    if (status)
        err_wrap(err, "rejected");
    else if (!find_job_id(buf_text(&output), launcher->job, cluster))
        status = err_set(err, "the submit command did not print the job's id on its last line");
    setenv("MESH_JOB_ID", launcher->job, 1);
    setenv("MESH_JOB_CLUSTER", cluster, 1);
    buf_free(&output);
    return status;
}

/* Returns whether the scheduler has done with the job. One that cannot say is asked again. */
static bool ask_scheduler(struct batch *batch)
{
    struct launcher *launcher = batch->launcher;
    struct buf output = {0};
    char state[LIMIT_REASON];
    batch->ask_pause_ms = MIN_OF(2 * batch->ask_pause_ms, RAREST_ASK_MS);
    batch->ask_at = uv_now(&launcher->loop) + batch->ask_pause_ms;
    bool has_answered = !subprocess_run_shell(launcher->launch->status, NULL, &output, NULL);
    launcher_find_cause(buf_text(&output), state);
    buf_free(&output);
    uv_update_time(&launcher->loop);
    if (has_answered && state[0])
        launcher_report_pending(launcher, state);
    return has_answered && !state[0];
}

static void on_tick(void *context)
{
    struct batch *batch = context;
    struct launcher *launcher = batch->launcher;
    char cause[LIMIT_REASON];
    bool is_gone = launcher->launch->status && uv_now(&launcher->loop) >= batch->ask_at &&
                   ask_scheduler(batch);
    if (!read_log(batch, cause) && !is_gone)
        return;
    if (!cause[0])
        text_format(cause, sizeof cause,
                    "the job ended without a word: it was cancelled, or its host does not share %s",
                    batch->dir);
    launcher_fail(launcher, cause);
}

/* A job that is running gets the time to clean up before it is cancelled. */
static void end_job(struct batch *batch)
{
    struct launcher *launcher = batch->launcher;
    struct buf ignored = {0};
    char cause[LIMIT_REASON];
    bool was_running = launcher->to_remote || launcher->has_lost_remote;
    drop_conns(batch);
    if (launcher->to_remote)
        channel_close(launcher->to_remote);
    launcher->to_remote = NULL;
    for (int waited = 0; was_running && waited < GOODBYE_MS && !read_log(batch, cause);
         waited += STEP_MS) {
        uv_run(&launcher->loop, UV_RUN_NOWAIT);
        poll(NULL, 0, STEP_MS);
    }
    bool has_ended = read_log(batch, cause);
    if (launcher->has_lost_remote && cause[0])
        err_set(&launcher->failure, "lost: %s", cause);
    struct err err;
    if (subprocess_run_shell(launcher->launch->cancel, NULL, &ignored, &err) && !has_ended &&
        !launcher->failure.text[0])
        err_set(&launcher->failure, "the job could not be cancelled: %s", err.text);
    buf_free(&ignored);
}

void batch_launch(struct launcher *launcher)
{
    struct batch batch = {.launcher = launcher, .ask_pause_ms = FIRST_ASK_MS};
    struct err *err = &launcher->failure;
    launcher_detach(launcher, -1, -1);
    launcher_open_loop(launcher);
    identity_generate(&batch.identity);
    text_format(batch.dir, sizeof batch.dir, "%s-XXXXXX", launcher->launch->program_copy);
    if (!mkdtemp(batch.dir)) {
        err_system(err, "cannot create %s", batch.dir);
        return;
    }
    int status = listen_for_job(&batch, err);
    if (!status)
        status = fill_dir(&batch, err);
    if (!status)
        status = submit(&batch, err);
    if (!status) {
        launcher->tick = on_tick;
        launcher->tick_context = &batch;
        launcher_report_pending(launcher, "submitted");
        launcher_run(launcher);
        end_job(&batch);
    }
    file_remove_tree(AT_FDCWD, batch.dir);
    unlink(launcher->launch->program_copy); /* in case the command was interrupted */
}
