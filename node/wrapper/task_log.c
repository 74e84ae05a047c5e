#include "node/wrapper/task_log.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/frame.h"
#include "base/json.h"
#include "node/preload/environment.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/compiler/plan.h"

/* One write, so that records never mix. A pipe with no reader or a file over RLIMIT_FSIZE raises a
 * signal, which must not reach the compile. */
static void write_record(int fd, const struct buf *bytes)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &raised, &before);
    if (write(fd, bytes->data, bytes->size) < 0)
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void append_record(const char *path, int flags, const struct buf *bytes)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags, 0666);
    if (fd < 0)
        return;
    write_record(fd, bytes);
    close(fd);
}

const char *task_log_path(void)
{
    const char *path = getenv("MESH_LOG");
    return path && path[0] ? path : NULL;
}

void task_log_write(const struct task_log_entry *record)
{
    const char *path = task_log_path();
    if (!path)
        return;
    const char *source = command_source(record->argv);
    struct buf line = {0};
    json_t *json = json_object();
    json_put_text(json, "where", where_name(record->event.where));
    json_put_text(json, "node", record->event.node);
    json_put_text(json, "reason", record->event.reason);
    json_put_uint(json, "ms", record->event.ms);
    json_put_int(json, "status", record->event.status);
    json_put_text(json, "program", record->argv[0]);
    json_put_text(json, "file", source ? source : "");
    json_put_text(json, "output", command_output(record->argv));
    json_finish(json, &line);
    append_record(path, O_CREAT, &line);
    buf_free(&line);
}

void task_log_format_report(const struct task_event *event, struct strings withheld,
                            struct buf *out)
{
    struct buf message = {0};
    struct wire_out map = wire_begin(&message);
    WIRE_WRITE(&map, task_event, event);
    WIRE_PUT(&map, task_report, .withheld = withheld);
    frame_append(out, buf_span(&message));
    buf_free(&message);
}

void task_log_describe_withheld(const struct strings *names, struct buf *out)
{
    if (!names->count)
        return;
    buf_printf(out, "mesh: withheld from peers as %s: ",
               names->count == 1 ? "a possible secret" : "possible secrets");
    for (size_t i = 0; i < names->count; i++)
        buf_printf(out, "%s%s", i ? ", " : "", names->items[i]);
    buf_printf(out, " (MESH_PASS=NAME,... sends them)\n");
}

void task_log_report(const struct task_log_entry *record)
{
    const struct task_event *event = &record->event;
    const char *path = getenv(ENV_BUILD_REPORT);
    struct strings env = strings_borrow(environ), withheld = {0};
    struct buf warning = {0}, frame = {0};
    /* A local command has all its variables. */
    if ((record->is_generic || event->is_recipe) && event->where != WHERE_LOCAL)
        env_secrets_withheld(&env, &withheld);
    for (size_t i = 0; i < withheld.count; i++)
        text_make_printable(withheld.items[i]);
    if (withheld.count && !event->is_recipe) {
        task_log_describe_withheld(&withheld, &warning);
        write_record(STDERR_FILENO, &warning);
    }
    if (path &&
        (event->where != WHERE_LOCAL || event->is_recipe || command_compiles(record->argv))) {
        task_log_format_report(event, withheld, &frame);
        append_record(path, 0, &frame);
    }
    buf_free(&frame);
    buf_free(&warning);
    strings_free(&withheld);
}
