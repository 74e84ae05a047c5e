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

static int open_file(const struct compiler_probe *probe, enum test_compile_file file, int flags)
{
    char *path = test_compile_path(&probe->spec, file);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void close_process(struct compiler_probe *probe)
{
    uv_close((uv_handle_t *)probe->process, on_closed);
    probe->process = NULL;
}

/* Frees `argv`. */
static int spawn(struct compiler_probe *probe, struct strings *argv, const struct strings *env)
{
    int messages = open_file(probe, TEST_MESSAGES, O_WRONLY | O_CREAT | O_TRUNC);
    uv_stdio_container_t output = {.flags = UV_INHERIT_FD, .data.fd = messages};
    uv_stdio_container_t streams[] = {{.flags = UV_IGNORE}, output, output};
    uv_process_options_t options = {.exit_cb = on_exited,
                                    .file = probe->program,
                                    .args = argv->items,
                                    .env = env->count ? env->items : (char *[]){NULL},
                                    .cwd = "/",
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = COUNT_OF(streams),
                                    .stdio = streams};
    probe->process = mem_new(sizeof *probe->process);
    probe->process->data = probe;
    int error = uv_spawn(probe->loop, probe->process, &options);
    if (messages >= 0)
        close(messages);
    strings_free(argv);
    if (!error)
        return 0;
    close_process(probe);
    return err_set(&probe->failure, "cannot run %s: %s", probe->program, uv_strerror(error));
}

static int ask(struct compiler_probe *probe)
{
    const struct cross_spec *spec = &probe->spec;
    const char *words[] = {probe->name, "-v", "-c", "-x", spec->is_cxx ? "c++" : "c",
                           "/dev/null", "-o"};
    struct strings argv = {0}, env = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(&argv, words[i]);
    strings_adopt(&argv, test_compile_path(spec, TEST_OBJECT));
    strings_add(&env, "LC_ALL=C");
    for (size_t i = 0; i < spec->test_env.count; i++)
        if (!text_starts_with(spec->test_env.items[i], "LC_ALL="))
            strings_add(&env, spec->test_env.items[i]);
    int status = spawn(probe, &argv, &env);
    strings_free(&env);
    return status;
}

static int start_compile(struct compiler_probe *probe)
{
    struct buf text = {0};
    struct strings argv = {0};
    char *path = test_compile_path(&probe->spec, TEST_MESSAGES);
    int status = file_read(path, MIB, &text, &probe->failure);
    if (!status)
        status =
            compiler_info_read(buf_text(&text), &probe->spec, &probe->watched, &probe->failure);
    free(path);
    buf_free(&text);
    probe->stamp = compiler_info_stamp(&probe->watched);
    if (status)
        return -1;
    test_compile_command(&probe->spec, probe->name, &argv);
    return spawn(probe, &argv, &probe->spec.test_env);
}

/* Lenders must make the outputs themselves, so only the source stays. */
static int take_digest(struct compiler_probe *probe)
{
    int fds[TEST_FILE_COUNT] = {0};
    for (enum test_compile_file file = TEST_OBJECT; file < TEST_FILE_COUNT; file++) {
        char *path = test_compile_path(&probe->spec, file);
        fds[file] = open(path, O_RDONLY | O_CLOEXEC);
        unlink(path);
        free(path);
    }
    return test_compile_digest(fds, &probe->spec.test_compile_digest, &probe->failure);
}

static void on_exited(uv_process_t *process, int64_t status, int signal_number)
{
    struct compiler_probe *probe = process->data;
    close_process(probe);
    if (status || signal_number) {
        err_set(&probe->failure, "%s cannot compile the probe", probe->program);
        probe->state = COMPILER_PROBE_FAILED;
    } else if (probe->state == COMPILER_PROBE_ASKING) {
        probe->state = start_compile(probe) ? COMPILER_PROBE_FAILED : COMPILER_PROBE_COMPILING;
    } else {
        probe->state = take_digest(probe) ? COMPILER_PROBE_FAILED : COMPILER_PROBE_PASSED;
    }
    if (probe->state != COMPILER_PROBE_COMPILING)
        probe->ended(probe->context);
}

/* Not in the node's own directory, from which nothing is ever served. */
static int write_source(struct compiler_probe *probe)
{
    char pattern[] = "/tmp/mesh-probe-XXXXXX";
    if (!mkdtemp(pattern) || !realpath(pattern, probe->spec.test_dir))
        return err_system(&probe->failure, "cannot make a directory for the probe");
    strings_adopt(&probe->watched, test_compile_path(&probe->spec, TEST_SOURCE));
    int fd = open_file(probe, TEST_SOURCE, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return err_system(&probe->failure, "cannot write the probe");
    int status = file_write_fd(fd, span_of_text(test_compile_source), &probe->failure);
    close(fd);
    return status;
}

struct compiler_probe *compiler_probe_start(uv_loop_t *loop, const char *program, const char *name,
                                            const struct cross_spec *spec,
                                            void (*ended)(void *context), void *context)
{
    struct compiler_probe *probe = mem_new(sizeof *probe);
    *probe = (struct compiler_probe){.spec = *spec,
                                     .loop = loop,
                                     .program = mem_copy_text(program),
                                     .name = mem_copy_text(name),
                                     .ended = ended,
                                     .context = context};
    struct plan plan = {.env = spec->test_env, .family = spec->family, .is_cxx = spec->is_cxx};
    prefetch_toolchain_guess(program, &plan, &probe->watched);
    strings_add(&probe->watched, program);
    if (write_source(probe) || ask(probe))
        probe->state = COMPILER_PROBE_FAILED;
    probe->stamp = compiler_info_stamp(&probe->watched);
    return probe;
}

bool compiler_probe_holds(const struct compiler_probe *probe)
{
    struct hash stamp = compiler_info_stamp(&probe->watched);
    return hash_equal(&stamp, &probe->stamp);
}

void compiler_probe_add_accesses(const struct compiler_probe *probe, struct access_log *accesses)
{
    for (size_t i = 0; i < probe->watched.count; i++) {
        struct stat status;
        const char *path = probe->watched.items[i];
        bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
        if (!path_is_within(path, probe->spec.test_dir))
            access_log_add(accesses, path,
                           is_file                     ? ACCESS_READ
                           : text_ends_with(path, "/") ? ACCESS_LIST
                                                       : ACCESS_STAT);
    }
}

void compiler_probe_free(struct compiler_probe *probe)
{
    if (!probe)
        return;
    if (probe->process) {
        kill(-probe->process->pid, SIGKILL);
        waitpid(probe->process->pid, NULL, 0);
        close_process(probe);
    }
    if (probe->spec.test_dir[0])
        file_remove_tree(AT_FDCWD, probe->spec.test_dir);
    cross_spec_free(&probe->spec);
    strings_free(&probe->watched);
    free(probe->program);
    free(probe->name);
    free(probe);
}
