#include "tests/unit/toolchain/plan_fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "tests/unit/unit.h"

static char *root;
static struct planner *planner;
static struct plan plan;

int plan_fixture_setup(void **state)
{
    (void)state;
    char scratch[] = "/tmp/mesh-plan-XXXXXX";
    if (!mkdtemp(scratch))
        return -1;
    root = realpath(scratch, NULL);
    planner = planner_new();
    plan_fixture_shell("mkdir home && put work/a.c");
    return 0;
}

int plan_fixture_teardown(void **state)
{
    (void)state;
    plan_free(&plan);
    planner_free(planner);
    file_remove_tree(AT_FDCWD, root);
    free(root);
    return 0;
}

void plan_fixture_shell(const char *script)
{
    char *whole = mem_format("set -e; cd %s; put() { for f; do mkdir -p \"$(dirname \"$f\")\"; "
                             "echo >\"$f\"; done; }; %s",
                             root, script);
    int status = system(whole);
    free(whole);
    assert_int_equal(status, 0);
}

static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return mem_copy_text(name);
    const char *search = getenv("PATH");
    char *dirs = mem_copy_text(search ? search : "/usr/bin"), *rest = dirs, *path = NULL;
    for (const char *dir; !path && (dir = strsep(&rest, ":"));) {
        path = path_join(dir, name);
        if (strstr(dir, "ccache") || access(path, X_OK)) {
            free(path);
            path = NULL;
        }
    }
    free(dirs);
    return path;
}

void plan_fixture_need(const char *program)
{
    char *path = find_program(program);
    if (!path) {
        print_message("skipped: %s is not installed\n", program);
        skip();
    }
    free(path);
}

const char *plan_fixture_path(const char *path)
{
    static char whole[LIMIT_PATH];
    if (path[0] == '/')
        return path;
    text_format(whole, sizeof whole, "%s/%s", root, path);
    return whole;
}

const struct plan *plan_fixture_in(const char *cwd, const char *line)
{
    struct buf text = {0};
    for (; *line; line++)
        buf_append(&text, *line == '%' ? root : line, *line == '%' ? strlen(root) : 1);
    struct task task = {.cwd = mem_copy_text(plan_fixture_path(cwd))};
    char *rest = buf_text(&text);
    for (const char *word; (word = strsep(&rest, " "));)
        strings_add(!task.argv.count && strchr(word, '=') ? &task.env : &task.argv, word);
    strings_adopt(&task.env, mem_format("HOME=%s/home", root));
    task.program = find_program(task.argv.count ? task.argv.items[0] : "gcc");
    assert_non_null(task.program);
    plan_free(&plan);
    plan_make(planner, &task, &plan);
    task_free(&task);
    buf_free(&text);
    return &plan;
}

const struct plan *plan_fixture_plan(const char *line)
{
    return plan_fixture_in("work", line);
}

const struct plan *plan_fixture_script(const char *cwd, const char *variable, const char *script)
{
    struct task task = {.program = mem_copy_text("/bin/sh"),
                        .cwd = mem_copy_text(plan_fixture_path(cwd)),
                        .is_generic = true};
    strings_add(&task.argv, "sh");
    strings_add(&task.argv, "-c");
    strings_add(&task.argv, script);
    strings_adopt(&task.env, mem_format("HOME=%s/home", root));
    if (variable)
        strings_add(&task.env, variable);
    plan_free(&plan);
    plan_make(planner, &task, &plan);
    task_free(&task);
    return &plan;
}

const struct plan *plan_fixture_remote(const char *cwd, const char *line)
{
    if (plan_fixture_in(cwd, line)->placement != PLACE_ANYWHERE)
        fail_msg("`%s` runs locally: %s", line, plan.reason);
    return &plan;
}

enum disclosure plan_fixture_disclosure(const char *path)
{
    struct stat status;
    path = plan_fixture_path(path);
    assert_int_equal(lstat(path, &status), 0);
    return access_disclosure(plan.policy, path, &status);
}

bool plan_fixture_serves(const char *path)
{
    return plan_fixture_disclosure(path) == DISCLOSE_CONTENT;
}

bool plan_fixture_may_change(const char *path)
{
    return access_may_change(plan.policy, plan_fixture_path(path));
}
