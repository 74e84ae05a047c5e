#include "toolchain/action/task.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/path.h"
#include "base/schema.h"

SCHEMA(task, FIELD("argv", argv, .max = LIMIT_ARGUMENTS), FIELD("env", env, .max = LIMIT_ARGUMENTS),
       FIELD("umask", umask), FIELD("merged", output_is_merged), FIELD("generic", is_generic),
       FIELD("assumed_dirs", assumed_dirs, .max = LIMIT_ASSUMED_DIRS, .is_optional = true));
RECORD(task_parts, (struct span, program), (struct span, cwd), (const wire_value *, terminals));
/* An empty map stands for what is no terminal. */
RECORD(terminal_size, (const wire_value *, columns));
SCHEMA(task_terminal, FIELD("columns", columns), FIELD("rows", rows));
/* Only a generic task has these two. */
SCHEMA(credentials, FIELD("uid", uid), FIELD("gid", gid), FIELD("host", host));
RECORD(generic_parts, (struct span, inheritance), (bool, streams), (bool, throughout),
       (bool, shows_lender_name), (bool, processor_differs),
       (uint32_t, timeout_ms, .is_optional = true), (const wire_value *, groups));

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
    WIRE_WRITE(message, credentials, &task->credentials);
    WIRE_PUT(message, generic_parts,
             .inheritance = span_of(&task->inheritance, sizeof task->inheritance),
             .streams = task->streams_output, .throughout = task->must_hold_throughout,
             .shows_lender_name = task->shows_lender_name,
             .processor_differs = task->processor_differs, .timeout_ms = task->timeout_ms);
    struct wire_out groups = wire_put_array(message, WIRE_KEY(generic_parts, groups));
    for (size_t i = 0; i < task->credentials.group_count; i++)
        wire_put_uint(&groups, NULL, task->credentials.groups[i]);
}

static bool read_generic(struct task *task, const wire_value *message)
{
    struct generic_parts parts = WIRE_READ(generic_parts, message);
    task->streams_output = parts.streams;
    task->timeout_ms = parts.timeout_ms;
    task->must_hold_throughout = parts.throughout;
    task->shows_lender_name = parts.shows_lender_name;
    task->processor_differs = parts.processor_differs;
    task->credentials = WIRE_READ(credentials, message);
    task->credentials.group_count = (uint32_t)MIN_OF(wire_count(parts.groups), LIMIT_GROUPS);
    for (size_t i = 0; i < task->credentials.group_count; i++)
        task->credentials.groups[i] = (uint32_t)wire_as_uint(wire_at(parts.groups, i));
    return inheritance_read(&task->inheritance, parts.inheritance);
}

void task_write(const struct task *task, struct wire_out *message)
{
    WIRE_PUT(message, task_parts, .program = span_of_text(task->program),
             .cwd = span_of_text(task->cwd));
    WIRE_WRITE(message, task, task);
    if (task->is_generic)
        write_generic(task, message);
    struct wire_out terminals = wire_put_array(message, WIRE_KEY(task_parts, terminals));
    for (size_t fd = 0; fd < COUNT_OF(task->terminals); fd++) {
        struct wire_out terminal = wire_put_map(&terminals, NULL);
        if (task->terminals[fd].is_terminal)
            WIRE_WRITE(&terminal, task_terminal, &task->terminals[fd]);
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
    struct task_parts parts = WIRE_READ(task_parts, message);
    *task = (struct task){0};
    if (!span_to_text(parts.program, program, sizeof program) || !program[0] ||
        !span_to_text(parts.cwd, cwd, sizeof cwd) || !path_is_clean(cwd))
        return err_set(err, "the task's program or working directory is malformed");
    bool is_whole = WIRE_READ_INTO(task, message, task);
    if (!is_whole || !task->argv.count ||
        total_size(&task->argv) + total_size(&task->env) > LIMIT_COMMAND) {
        task_free(task);
        return err_set(err, "the task's command is empty, malformed or too long");
    }
    if (task->is_generic && !read_generic(task, message)) {
        task_free(task);
        return err_set(err, "what the task inherits is malformed, or of another architecture");
    }
    task->umask &= 0777;
    task->program = mem_copy_text(program);
    task->cwd = mem_copy_text(cwd);
    for (size_t fd = 0; fd < COUNT_OF(task->terminals); fd++) {
        const wire_value *terminal = wire_at(parts.terminals, fd);
        task->terminals[fd] = WIRE_READ(task_terminal, terminal);
        task->terminals[fd].is_terminal = WIRE_READ(terminal_size, terminal).columns != NULL;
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
