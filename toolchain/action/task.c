#include "toolchain/action/task.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/path.h"

void task_describe_caller(struct task *task)
{
    struct credentials *credentials = &task->credentials;
    int count = getgroups(LIMIT_GROUPS, credentials->groups);
    credentials->group_count = count < 0 ? 0 : (uint32_t)count;
    credentials->uid = geteuid();
    credentials->gid = getegid();
    gethostname(credentials->host, sizeof credentials->host);
}

static void write_generic(const struct task *task, struct wire_out *message)
{
    inheritance_write(&task->inheritance, message);
    wire_put_bool(message, "streams", task->streams_output);
    wire_put_bool(message, "throughout", task->must_hold_throughout);
    wire_put_bool(message, "shows_lender_name", task->shows_lender_name);
    wire_put_bool(message, "processor_differs", task->processor_differs);
    wire_put_uint(message, "uid", task->credentials.uid);
    wire_put_uint(message, "gid", task->credentials.gid);
    wire_put_text(message, "host", task->credentials.host);
    struct wire_out groups = wire_put_array(message, "groups");
    for (size_t i = 0; i < task->credentials.group_count; i++)
        wire_put_uint(&groups, NULL, task->credentials.groups[i]);
}

static void read_generic(struct task *task, const wire_value *message)
{
    struct credentials *credentials = &task->credentials;
    const wire_value *groups = wire_get(message, "groups");
    task->streams_output = wire_bool(message, "streams");
    task->must_hold_throughout = wire_bool(message, "throughout");
    task->shows_lender_name = wire_bool(message, "shows_lender_name");
    task->processor_differs = wire_bool(message, "processor_differs");
    credentials->uid = wire_u32(message, "uid");
    credentials->gid = wire_u32(message, "gid");
    wire_text(message, "host", credentials->host, sizeof credentials->host);
    credentials->group_count = (uint32_t)MIN_OF(wire_count(groups), LIMIT_GROUPS);
    for (size_t i = 0; i < credentials->group_count; i++)
        credentials->groups[i] = (uint32_t)wire_as_uint(wire_at(groups, i));
}

void task_write(const struct task *task, struct wire_out *message)
{
    wire_put_text(message, "program", task->program);
    wire_put_text(message, "cwd", task->cwd);
    wire_put_strings(message, "argv", &task->argv);
    wire_put_strings(message, "env", &task->env);
    wire_put_uint(message, "umask", task->umask);
    wire_put_bool(message, "merged", task->output_is_merged);
    wire_put_bool(message, "general", task->is_generic);
    if (task->assumed_dirs.count)
        wire_put_strings(message, "assumed_folders", &task->assumed_dirs);
    if (task->is_generic)
        write_generic(task, message);
    struct wire_out terminals = wire_put_array(message, "terminals");
    for (size_t fd = 0; fd < COUNT_OF(task->terminals); fd++) {
        struct wire_out terminal = wire_put_map(&terminals, NULL);
        if (!task->terminals[fd].is_terminal)
            continue;
        wire_put_uint(&terminal, "columns", task->terminals[fd].columns);
        wire_put_uint(&terminal, "rows", task->terminals[fd].rows);
    }
}

static size_t total_size(const struct strings *list)
{
    size_t size = 0;
    for (size_t i = 0; i < list->count; i++)
        size += span_of_text(list->items[i]).size + 1;
    return size;
}

int task_read(struct task *task, const wire_value *message, struct err *err)
{
    char program[LIMIT_PATH], cwd[LIMIT_PATH];
    *task = (struct task){.umask = wire_u32(message, "umask") & 0777,
                          .is_generic = wire_bool(message, "general"),
                          .output_is_merged = wire_bool(message, "merged")};
    if (!wire_text(message, "program", program, sizeof program) || !program[0] ||
        !wire_text(message, "cwd", cwd, sizeof cwd) || !path_is_clean(cwd))
        return err_set(err, "the task's program or working directory is malformed");
    if (task->is_generic && !inheritance_read(&task->inheritance, message))
        return err_set(err, "what the task inherits is malformed, or of another architecture");
    if (!wire_strings(message, "argv", &task->argv, LIMIT_ARGUMENTS) || !task->argv.count ||
        !wire_strings(message, "env", &task->env, LIMIT_ARGUMENTS) ||
        total_size(&task->argv) + total_size(&task->env) > LIMIT_COMMAND) {
        task_free(task);
        return err_set(err, "the task's command is empty, malformed or too long");
    }
    read_generic(task, message);
    wire_strings(message, "assumed_folders", &task->assumed_dirs, LIMIT_ASSUMED_DIRS);
    task->program = mem_copy_text(program);
    task->cwd = mem_copy_text(cwd);
    for (size_t fd = 0; fd < COUNT_OF(task->terminals); fd++) {
        const wire_value *terminal = wire_at(wire_get(message, "terminals"), fd);
        task->terminals[fd] = (struct task_terminal){wire_get(terminal, "columns") != NULL,
                                                     (uint16_t)wire_uint(terminal, "columns"),
                                                     (uint16_t)wire_uint(terminal, "rows")};
    }
    return 0;
}

void task_free(struct task *task)
{
    free(task->program);
    free(task->cwd);
    strings_free(&task->argv);
    strings_free(&task->env);
    strings_free(&task->assumed_dirs);
    *task = (struct task){0};
}
