#include "node/origin/compiler_probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/cross/compiler_info.h"
#include "toolchain/cross/test_compile.h"
#include "toolchain/inputs/prefetch_toolchain.h"

static void on_exited(uv_process_t *process, int64_t status, int signal_number);

static int open_file(const struct compiler_test *test, enum test_compile_file file, int flags)
{
    char *path = test_compile_path(&test->spec, file);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void let_go(struct compiler_test *test)
{
    uv_close((uv_handle_t *)test->process, on_closed);
    test->process = NULL;
}

/* Frees `argv`. */
static int spawn(struct compiler_test *test, struct strings *argv, const struct strings *env)
{
    int messages = open_file(test, TEST_MESSAGES, O_WRONLY | O_CREAT | O_TRUNC);
    uv_stdio_container_t output = {.flags = UV_INHERIT_FD, .data.fd = messages};
    uv_stdio_container_t streams[] = {{.flags = UV_IGNORE}, output, output};
    uv_process_options_t options = {.exit_cb = on_exited,
                                    .file = test->program,
                                    .args = argv->items,
                                    .env = env->count ? env->items : (char *[]){NULL},
                                    .cwd = "/",
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = COUNT_OF(streams),
                                    .stdio = streams};
    test->process = mem_new(sizeof *test->process);
    test->process->data = test;
    int error = uv_spawn(test->loop, test->process, &options);
    if (messages >= 0)
        close(messages);
    strings_free(argv);
    if (!error)
        return 0;
    let_go(test);
    return err_set(&test->failure, "cannot run %s: %s", test->program, uv_strerror(error));
}

static int ask(struct compiler_test *test)
{
    const struct cross_spec *spec = &test->spec;
    const char *words[] = {test->name,  "-v", "-c", "-x", spec->is_cxx ? "c++" : "c",
                           "/dev/null", "-o"};
    struct strings argv = {0}, env = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(&argv, words[i]);
    strings_adopt(&argv, test_compile_path(spec, TEST_OBJECT));
    strings_add(&env, "LC_ALL=C");
    for (size_t i = 0; i < spec->test_env.count; i++)
        if (!text_starts_with(spec->test_env.items[i], "LC_ALL="))
            strings_add(&env, spec->test_env.items[i]);
    int status = spawn(test, &argv, &env);
    strings_free(&env);
    return status;
}

static int start_compile(struct compiler_test *test)
{
    struct buf text = {0};
    struct strings argv = {0};
    char *path = test_compile_path(&test->spec, TEST_MESSAGES);
    bool failed = file_read(path, MIB, &text, &test->failure) ||
                  compiler_info_read(buf_text(&text), &test->spec, &test->watched, &test->failure);
    free(path);
    buf_free(&text);
    test->stamp = compiler_info_stamp(&test->watched);
    if (failed)
        return -1;
    test_compile_command(&test->spec, test->name, &argv);
    return spawn(test, &argv, &test->spec.test_env);
}

/* Lenders must make the outputs themselves, so only the source stays. */
static int take_digest(struct compiler_test *test)
{
    int fds[TEST_FILE_COUNT] = {0};
    for (enum test_compile_file file = TEST_OBJECT; file < TEST_FILE_COUNT; file++) {
        char *path = test_compile_path(&test->spec, file);
        fds[file] = open(path, O_RDONLY | O_CLOEXEC);
        unlink(path);
        free(path);
    }
    return test_compile_digest(fds, &test->spec.test_compile_digest, &test->failure);
}

static void on_exited(uv_process_t *process, int64_t status, int signal_number)
{
    struct compiler_test *test = process->data;
    let_go(test);
    if (status || signal_number) {
        err_set(&test->failure, "%s cannot compile the probe", test->program);
        test->state = COMPILER_TEST_FAILED;
    } else if (test->state == COMPILER_TEST_ASKING) {
        test->state = start_compile(test) ? COMPILER_TEST_FAILED : COMPILER_TEST_COMPILING;
    } else {
        test->state = take_digest(test) ? COMPILER_TEST_FAILED : COMPILER_TEST_PASSED;
    }
    if (test->state != COMPILER_TEST_COMPILING)
        test->ended(test->context);
}

/* Not in the node's own directory, from which nothing is ever served. */
static int write_source(struct compiler_test *test)
{
    char pattern[] = "/tmp/mesh-probe-XXXXXX";
    if (!mkdtemp(pattern) || !realpath(pattern, test->spec.test_dir))
        return err_system(&test->failure, "cannot make a directory for the probe");
    strings_adopt(&test->watched, test_compile_path(&test->spec, TEST_SOURCE));
    int fd = open_file(test, TEST_SOURCE, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return err_system(&test->failure, "cannot write the probe");
    int status = file_write_fd(fd, span_of_text(test_compile_source), &test->failure);
    close(fd);
    return status;
}

struct compiler_test *compiler_test_start(uv_loop_t *loop, const char *program, const char *name,
                                          const struct cross_spec *spec,
                                          void (*ended)(void *context), void *context)
{
    struct compiler_test *test = mem_new(sizeof *test);
    *test = (struct compiler_test){.spec = *spec,
                                   .loop = loop,
                                   .program = mem_copy_text(program),
                                   .name = mem_copy_text(name),
                                   .ended = ended,
                                   .context = context};
    struct plan plan = {.env = spec->test_env, .family = spec->family, .is_cxx = spec->is_cxx};
    prefetch_toolchain_guess(program, &plan, &test->watched);
    strings_add(&test->watched, program);
    if (write_source(test) || ask(test))
        test->state = COMPILER_TEST_FAILED;
    test->stamp = compiler_info_stamp(&test->watched);
    return test;
}

bool compiler_test_holds(const struct compiler_test *test)
{
    struct hash stamp = compiler_info_stamp(&test->watched);
    return hash_equal(&stamp, &test->stamp);
}

void compiler_test_add_accesses(const struct compiler_test *test, struct access_log *accesses)
{
    for (size_t i = 0; i < test->watched.count; i++) {
        struct stat status;
        const char *path = test->watched.items[i];
        bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
        if (!path_is_within(path, test->spec.test_dir))
            access_log_add(accesses, path,
                           is_file                     ? ACCESS_READ
                           : text_ends_with(path, "/") ? ACCESS_LIST
                                                       : ACCESS_STAT);
    }
}

void compiler_test_free(struct compiler_test *test)
{
    if (!test)
        return;
    if (test->process) {
        kill(-test->process->pid, SIGKILL);
        waitpid(test->process->pid, NULL, 0);
        let_go(test);
    }
    if (test->spec.test_dir[0])
        file_remove_tree(AT_FDCWD, test->spec.test_dir);
    cross_spec_free(&test->spec);
    strings_free(&test->watched);
    free(test->program);
    free(test->name);
    free(test);
}
