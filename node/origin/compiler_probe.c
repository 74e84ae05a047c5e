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

static int open_file(const struct trial *trial, enum probe_file file, int flags)
{
    char *path = probe_path(&trial->mapping, file);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void let_go(struct trial *trial)
{
    uv_close((uv_handle_t *)trial->process, on_closed);
    trial->process = NULL;
}

/* Frees `argv`. */
static int spawn(struct trial *trial, struct strings *argv, const struct strings *env)
{
    int messages = open_file(trial, PROBE_MESSAGES, O_WRONLY | O_CREAT | O_TRUNC);
    uv_stdio_container_t output = {.flags = UV_INHERIT_FD, .data.fd = messages};
    uv_stdio_container_t streams[] = {{.flags = UV_IGNORE}, output, output};
    uv_process_options_t options = {.exit_cb = on_exited,
                                    .file = trial->program,
                                    .args = argv->items,
                                    .env = env->count ? env->items : (char *[]){NULL},
                                    .cwd = "/",
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = COUNT_OF(streams),
                                    .stdio = streams};
    trial->process = mem_new(sizeof *trial->process);
    trial->process->data = trial;
    int error = uv_spawn(trial->loop, trial->process, &options);
    if (messages >= 0)
        close(messages);
    strings_free(argv);
    if (!error)
        return 0;
    let_go(trial);
    return err_set(&trial->failure, "cannot run %s: %s", trial->program, uv_strerror(error));
}

static int ask(struct trial *trial)
{
    const struct mapping *mapping = &trial->mapping;
    const char *words[] = {trial->name, "-v", "-c", "-x", mapping->is_cxx ? "c++" : "c",
                           "/dev/null", "-o"};
    struct strings argv = {0}, env = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(&argv, words[i]);
    strings_adopt(&argv, probe_path(mapping, PROBE_OBJECT));
    strings_add(&env, "LC_ALL=C");
    for (size_t i = 0; i < mapping->probe_env.count; i++)
        if (!text_starts_with(mapping->probe_env.items[i], "LC_ALL="))
            strings_add(&env, mapping->probe_env.items[i]);
    int status = spawn(trial, &argv, &env);
    strings_free(&env);
    return status;
}

static int start_probe(struct trial *trial)
{
    struct buf text = {0};
    struct strings argv = {0};
    char *path = probe_path(&trial->mapping, PROBE_MESSAGES);
    bool failed = file_read(path, MIB, &text, &trial->failure) ||
                  portrait_read(buf_text(&text), &trial->mapping, &trial->watched, &trial->failure);
    free(path);
    buf_free(&text);
    trial->stamp = portrait_stamp(&trial->watched);
    if (failed)
        return -1;
    probe_command(&trial->mapping, trial->name, &argv);
    return spawn(trial, &argv, &trial->mapping.probe_env);
}

/* Lenders must make the outputs themselves, so only the source stays. */
static int take_digest(struct trial *trial)
{
    int fds[PROBE_FILE_COUNT] = {0};
    for (enum probe_file file = PROBE_OBJECT; file < PROBE_FILE_COUNT; file++) {
        char *path = probe_path(&trial->mapping, file);
        fds[file] = open(path, O_RDONLY | O_CLOEXEC);
        unlink(path);
        free(path);
    }
    return probe_digest(fds, &trial->mapping.probe_digest, &trial->failure);
}

static void on_exited(uv_process_t *process, int64_t status, int signal_number)
{
    struct trial *trial = process->data;
    let_go(trial);
    if (status || signal_number) {
        err_set(&trial->failure, "%s cannot compile the probe", trial->program);
        trial->state = TRIAL_FAILED;
    } else if (trial->state == TRIAL_ASKING) {
        trial->state = start_probe(trial) ? TRIAL_FAILED : TRIAL_PROBING;
    } else {
        trial->state = take_digest(trial) ? TRIAL_FAILED : TRIAL_PASSED;
    }
    if (trial->state != TRIAL_PROBING)
        trial->ended(trial->context);
}

/* Not in the node's own directory, from which nothing is ever served. */
static int write_source(struct trial *trial)
{
    char pattern[] = "/tmp/mesh-probe-XXXXXX";
    if (!mkdtemp(pattern) || !realpath(pattern, trial->mapping.probe_dir))
        return err_system(&trial->failure, "cannot make a directory for the probe");
    strings_adopt(&trial->watched, probe_path(&trial->mapping, PROBE_SOURCE));
    int fd = open_file(trial, PROBE_SOURCE, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return err_system(&trial->failure, "cannot write the probe");
    int status = file_write_fd(fd, span_of_text(probe_source), &trial->failure);
    close(fd);
    return status;
}

struct trial *trial_start(uv_loop_t *loop, const char *program, const char *name,
                          const struct mapping *mapping, void (*ended)(void *context),
                          void *context)
{
    struct trial *trial = mem_new(sizeof *trial);
    *trial = (struct trial){.mapping = *mapping,
                            .loop = loop,
                            .program = mem_copy_text(program),
                            .name = mem_copy_text(name),
                            .ended = ended,
                            .context = context};
    struct plan plan = {
        .env = mapping->probe_env, .family = mapping->family, .is_cxx = mapping->is_cxx};
    outfit_guess(program, &plan, &trial->watched);
    strings_add(&trial->watched, program);
    if (write_source(trial) || ask(trial))
        trial->state = TRIAL_FAILED;
    trial->stamp = portrait_stamp(&trial->watched);
    return trial;
}

bool trial_holds(const struct trial *trial)
{
    struct hash stamp = portrait_stamp(&trial->watched);
    return hash_equal(&stamp, &trial->stamp);
}

void trial_add_to_trace(const struct trial *trial, struct trace *trace)
{
    for (size_t i = 0; i < trial->watched.count; i++) {
        struct stat status;
        const char *path = trial->watched.items[i];
        bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
        if (!path_is_within(path, trial->mapping.probe_dir))
            trace_note(trace, path,
                       is_file                     ? PROBE_READ
                       : text_ends_with(path, "/") ? PROBE_LIST
                                                   : PROBE_STATUS);
    }
}

void trial_free(struct trial *trial)
{
    if (!trial)
        return;
    if (trial->process) {
        kill(-trial->process->pid, SIGKILL);
        waitpid(trial->process->pid, NULL, 0);
        let_go(trial);
    }
    if (trial->mapping.probe_dir[0])
        file_remove_tree(AT_FDCWD, trial->mapping.probe_dir);
    mapping_free(&trial->mapping);
    strings_free(&trial->watched);
    free(trial->program);
    free(trial->name);
    free(trial);
}
