#include "tests/unit/toolchain/cache_key_fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "tests/unit/unit.h"
#include "toolchain/cache/relocate.h"

void trial_shell(const char *script)
{
    char *whole =
        mem_format("for p in " NEAR " " FAR "; do mkdir -p $p; (cd $p; %s\n); done", script);
    plan_fixture_shell(whole);
    free(whole);
}

static char *expand(const char *word, const char *root)
{
    struct buf text = {0};
    for (; *word; word++) {
        if (*word == '%')
            buf_append(&text, root, strlen(root));
        else
            buf_append(&text, *word == '\t' ? " " : word, 1);
    }
    return buf_text(&text);
}

void trial_start(struct trial *trial, const char *project, const char *line)
{
    plan_fixture_need(strstr(line, "clang") ? "clang" : "g++");
    const char *root = plan_fixture_path(project);
    *trial = (struct trial){.task.cwd = mem_copy_text(root), .params.root = mem_copy_text(root)};
    struct task *task = &trial->task;
    char *copy = mem_copy_text(line), *rest = copy;
    for (const char *word; (word = strsep(&rest, " "));)
        if (*word)
            strings_adopt(!task->argv.count && strchr(word, '=') ? &task->env : &task->argv,
                          expand(word, root));
    free(copy);
    strings_add(&task->env, "PATH=/usr/bin:/bin");
    task->program = path_join("/usr/bin", task->argv.count ? task->argv.items[0] : "gcc");
    trial->params.family = strstr(task->program, "clang") ? COMPILER_CLANG : COMPILER_GCC;
    trial->params.tries_cpp_key = true;
}

void trial_free(struct trial *trial)
{
    task_free(&trial->task);
    cache_params_free(&trial->params);
    buf_free(&trial->out);
    buf_free(&trial->errors);
}

void trial_take(const struct trial *trial, const char *name, struct buf *out)
{
    char *path = path_join(trial->task.cwd, name);
    out->size = 0;
    if (!file_read(path, 64 * MIB, out, NULL))
        unlink(path);
    free(path);
}

static bool redirect(int fd, const char *name)
{
    return dup2(open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), fd) == fd;
}

void trial_run(struct trial *trial, const struct strings *argv)
{
    int status = -1;
    pid_t child = fork();
    if (!child) {
        if (!chdir(trial->task.cwd) && redirect(1, "stdout") && redirect(2, "stderr"))
            execve(trial->task.program, argv->items, trial->task.env.items);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    trial_take(trial, "stdout", &trial->out);
    trial_take(trial, "stderr", &trial->errors);
    if (status)
        fail_msg("%s failed: %s", argv->items[0], buf_text(&trial->errors));
}

static bool dependencies_agree(const struct trial *first, const struct trial *second,
                               const struct buf texts[2])
{
    struct buf moved = {0};
    bool agree = (!texts[0].size ||
                  relocate_dependencies(buf_span(&texts[0]), first->params.family,
                                        first->params.root, second->params.root, &moved)) &&
                 span_equal(buf_span(&moved), buf_span(&texts[1]));
    buf_free(&moved);
    return agree;
}

bool trial_stands_for(struct trial *first, struct trial *second)
{
    struct trial *trials[] = {first, second};
    struct buf objects[2] = {0}, dependencies[2] = {0}, moved = {0};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        trial_run(trials[i], &trials[i]->task.argv);
        trial_take(trials[i], "o.o", &objects[i]);
        trial_take(trials[i], "o.d", &dependencies[i]);
        assert_true(objects[i].size);
    }
    bool stands = span_equal(buf_span(&objects[0]), buf_span(&objects[1])) &&
                  dependencies_agree(first, second, dependencies) &&
                  relocate_messages(buf_span(&first->errors), first->params.root,
                                    second->params.root, &moved) &&
                  span_equal(buf_span(&moved), buf_span(&second->errors));
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        buf_free(&objects[i]);
        buf_free(&dependencies[i]);
    }
    buf_free(&moved);
    return stands;
}

bool trial_clang_maps_more(void)
{
    return !system("[ $(clang -dumpversion | cut -d. -f1) -gt 14 ]");
}
