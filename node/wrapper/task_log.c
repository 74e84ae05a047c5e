#include "node/wrapper/task_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/str.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "toolchain/compiler/env_secrets.h"

#define WITHHELD_MARK "withheld\t"

static const char *const where_names[] = {
    [WHERE_LOCAL] = "local", [WHERE_REMOTE] = "remote", [WHERE_CACHE] = "cache"};

static bool is_among(const char *text, const char *words)
{
    return name_is_among(text, strlen(text), words);
}

const char *task_log_source_of(char **argv)
{
    for (size_t i = 1; argv[i]; i++) {
        const char *dot = strrchr(argv[i], '.');
        if (dot && argv[i][0] != '-' && !is_among(argv[i - 1], "-o -include -MF -MT -MQ") &&
            is_among(dot + 1, "c cc cp cpp cxx c++ C CPP cppm i ii m mm s S sx"))
            return argv[i];
    }
    return NULL;
}

const char *task_log_output_of(char **argv)
{
    const char *output = "";
    for (size_t i = 1; argv[i]; i++)
        if (!strcmp(argv[i - 1], "-o"))
            output = argv[i];
    return output;
}

static bool is_compile(char **argv)
{
    bool compiles = task_log_source_of(argv) != NULL;
    for (size_t i = 1; argv[i]; i++) {
        if (is_among(argv[i], "-E -M -MM"))
            return false;
        compiles = compiles || is_among(argv[i], "-c -S");
    }
    return compiles;
}

/* One write, so that lines never mix. A pipe with no reader or a file over RLIMIT_FSIZE raises a
 * signal, which must not reach the compile. */
static void write_line(int fd, const struct buf *line)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &raised, &before);
    if (write(fd, line->data, line->size) < 0)
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void append_line(const char *path, int flags, const struct buf *line)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags, 0666);
    if (fd < 0)
        return;
    write_line(fd, line);
    close(fd);
}

static void append_field(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, ", \"%s\": ", key);
    text_append_json(out, value);
}

void task_log_format_json(const struct task_log_entry *record, struct buf *out)
{
    const char *source = task_log_source_of(record->argv);
    buf_printf(out, "{\"where\": \"%s\"", where_names[record->where]);
    append_field(out, "node", record->node);
    append_field(out, "reason", record->reason);
    buf_printf(out, ", \"ms\": %" PRIu64 ", \"status\": %d", record->ms, record->status);
    append_field(out, "program", record->argv[0]);
    append_field(out, "file", source ? source : "");
    append_field(out, "output", task_log_output_of(record->argv));
    buf_printf(out, "}\n");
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
    struct buf line = {0};
    task_log_format_json(record, &line);
    append_line(path, O_CREAT, &line);
    buf_free(&line);
}

void task_log_format_report(const struct task_log_entry *record, struct buf *out)
{
    struct task_log_entry printable = *record;
    text_make_printable(printable.node);
    text_make_printable(printable.reason);
    buf_printf(out, "%s\t%s\t%s%s\n", where_names[record->where], printable.node, printable.reason,
               record->is_recipe   ? "\trecipe"
               : record->was_ahead ? "\tahead"
                                   : "");
}

bool task_log_parse_report(char *line, struct task_log_entry *record)
{
    const char *where = strsep(&line, "\t");
    const char *node = strsep(&line, "\t");
    const char *reason = strsep(&line, "\t");
    const char *kind = strsep(&line, "\t");
    for (size_t i = 0; reason && i < COUNT_OF(where_names); i++) {
        if (strcmp(where, where_names[i]) != 0)
            continue;
        *record = (struct task_log_entry){.where = (enum where)i,
                                          .is_recipe = kind && !strcmp(kind, "recipe"),
                                          .was_ahead = kind && !strcmp(kind, "ahead")};
        text_copy(record->node, sizeof record->node, node);
        text_copy(record->reason, sizeof record->reason, reason);
        text_make_printable(record->node);
        text_make_printable(record->reason);
        return true;
    }
    return false;
}

const char *task_log_parse_withheld(char *line)
{
    if (!text_starts_with(line, WITHHELD_MARK))
        return NULL;
    char *name = line + strlen(WITHHELD_MARK);
    text_make_printable(name);
    return name;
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

/* At home a command has all its variables. */
static struct strings list_withheld(const struct task_log_entry *record)
{
    struct strings env = strings_borrow(environ), names = {0};
    if ((record->is_generic || record->is_recipe) && record->where != WHERE_LOCAL)
        env_secrets_withheld(&env, &names);
    for (size_t i = 0; i < names.count; i++)
        text_make_printable(names.items[i]);
    return names;
}

static void tell_user(const struct strings *withheld)
{
    struct buf line = {0};
    task_log_describe_withheld(withheld, &line);
    if (line.size)
        write_line(STDERR_FILENO, &line);
    buf_free(&line);
}

static void tell_build(const struct task_log_entry *record, const struct strings *withheld)
{
    const char *path = getenv(ENV_BUILD_REPORT);
    if (!path || (record->where == WHERE_LOCAL && !record->is_recipe && !is_compile(record->argv)))
        return;
    struct buf lines = {0};
    task_log_format_report(record, &lines);
    for (size_t i = 0; i < withheld->count; i++)
        buf_printf(&lines, WITHHELD_MARK "%s\n", withheld->items[i]);
    append_line(path, 0, &lines);
    buf_free(&lines);
}

void task_log_report(const struct task_log_entry *record)
{
    struct strings withheld = list_withheld(record);
    if (!record->is_recipe)
        tell_user(&withheld);
    tell_build(record, &withheld);
    strings_free(&withheld);
}
