#include "node/predict/ancestry.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "node/host/usage.h"
#include "node/preload/program_names.h"
#include "node/wrapper/jobs_flag.h"

#define MOST_ANCESTORS 128

static const char *proc_path(pid_t pid, const char *name, char path[64])
{
    text_format(path, 64, "/proc/%d/%s", pid, name);
    return path;
}

static void read_list(pid_t pid, const char *name, struct strings *list)
{
    char path[64];
    struct buf bytes = {0};
    if (!file_read(proc_path(pid, name, path), LIMIT_COMMAND, &bytes, NULL))
        for (const char *text = buf_text(&bytes), *at = text; at < text + bytes.size;
             at += strlen(at) + 1)
            strings_add(list, at);
    buf_free(&bytes);
}

static char *read_symlink(pid_t pid, const char *name)
{
    char path[64], target[LIMIT_PATH];
    ssize_t size = readlink(proc_path(pid, name, path), target, sizeof target);
    return mem_copy_bytes(target, size > 0 ? (size_t)size : 0);
}

static void describe(pid_t pid, struct build_tool *tool)
{
    *tool = (struct build_tool){.pid = pid,
                                .program = read_symlink(pid, "exe"),
                                .cwd = read_symlink(pid, "cwd"),
                                .started_ms = usage_read_stat(pid).start_ticks * 1000 /
                                              (uint64_t)sysconf(_SC_CLK_TCK)};
    read_list(pid, "cmdline", &tool->argv);
    read_list(pid, "environ", &tool->env);
    tool->is_ninja = !program_is_named(tool->program, "make gmake");
    const char *flags = strings_value(&tool->env, "MAKEFLAGS");
    int64_t jobs = tool->is_ninja ? JOBS_NO_LIMIT : jobs_flag_read_makeflags(flags, 1);
    jobs = jobs_flag_read(tool->argv.items, jobs);
    tool->jobs = jobs > 0 ? (uint32_t)jobs : UINT32_MAX;
    if (!tool->argv.count || tool->cwd[0] != '/')
        build_tool_free(tool);
}

/* As opposed to a script, which a dry run would not start. */
static bool is_recipe_shell(pid_t pid, const char *program)
{
    struct strings argv = {0};
    read_list(pid, "cmdline", &argv);
    bool is_recipe = program_is_named(program, "sh dash bash ash busybox ksh zsh") &&
                     argv.count > 2 && argv.items[argv.count - 2][0] == '-' &&
                     text_ends_with(argv.items[argv.count - 2], "c");
    strings_free(&argv);
    return is_recipe;
}

void ancestry_find_tools(pid_t pid, pid_t top, struct build_tool tools[ANCESTRY_TOOLS])
{
    pid_t inner = 0, outer = 0;
    bool goes_on = true;
    for (int i = 0; goes_on && i < MOST_ANCESTORS; i++) {
        pid = usage_read_stat(pid).parent;
        if (pid <= 1 || pid == top)
            break;
        char *program = read_symlink(pid, "exe");
        if (program_is_named(program, "make gmake")) {
            inner = inner ? inner : pid;
            outer = pid;
        } else if (!inner && program_is_named(program, "ninja ninja-build")) {
            inner = outer = pid;
            goes_on = false;
        } else {
            goes_on = !inner || is_recipe_shell(pid, program);
        }
        free(program);
    }
    if (outer)
        describe(outer, &tools[0]);
    if (inner != outer)
        describe(inner, &tools[1]);
}

void build_tool_free(struct build_tool *tool)
{
    free(tool->program);
    free(tool->cwd);
    strings_free(&tool->argv);
    strings_free(&tool->env);
    *tool = (struct build_tool){0};
}
