#include "node/predict/dry_run.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hashmap.h"
#include "base/limits.h"
#include "base/schema.h"
#include "node/host/paths.h"
#include "node/predict/overlay.h"
#include "node/predict/shell_line.h"
#include "node/preload/environment.h"
#include "node/wrapper/jobs_flag.h"
#include "toolchain/compiler/preloads.h"

/* Each make says where it is as it starts. Its own messages of that can be turned off, and what it
 * prints on stdout may be taken for the value of a $(shell). */
#define DIR_MARK "mesh-directory:"
#define ANNOUNCE_DIR "--eval=$(warning " DIR_MARK "$(CURDIR))"
/* A recursion that a recipe's effect would end has no end in a dry run. */
#define BOUND_RECURSION "--eval=$(if $(filter 32,$(MAKELEVEL)),$(error too deep))"
/* A makefile may keep one target from the mesh. make expands IFS for each line of a recipe, with
 * the target's own variables, just before it prints that. */
#define VARIABLE_MARK "mesh-variable:"
#define ANNOUNCE_VARIABLES                                                                         \
    "--eval=IFS=$(foreach v," SHELL_LINE_VARIABLES ",$(if $($v),$(warning " VARIABLE_MARK          \
    "$v=$($v))))"

RECORD(dry_run_request, (bool, ninja), (struct span, program), (struct span, cwd),
       (struct strings, argv, .max = SIZE_MAX), (struct strings, env, .max = SIZE_MAX), (int, fd));

/* The tool has changed its directory already. */
static void copy_options(const struct build_tool *tool, size_t *at, struct strings *argv)
{
    for (; *at < tool->argv.count && strcmp(tool->argv.items[*at], "--") != 0; ++*at) {
        const char *word = tool->argv.items[*at];
        size_t length = word[0] == '-' ? 1 + strspn(word + 1, SHORT_SWITCHES) : 0;
        bool is_short = length && word[length] == 'C', is_long = text_starts_with(word, "--dir");
        if (!is_short && !is_long) {
            strings_add(argv, word);
            continue;
        }
        strings_adopt(argv, mem_format("%.*sC.", is_short ? (int)length : 1, word));
        *at += is_short ? !word[length + 1] : !strchr(word, '=');
    }
}

static struct strings make_command(const struct build_tool *tool)
{
    /* A recursive make that fails for want of what was never made must not stop the rest. */
    static const char *const for_make[] = {
        "-n", "-k", "-i", "-j1", "-Onone", BOUND_RECURSION, ANNOUNCE_DIR, ANNOUNCE_VARIABLES, NULL};
    static const char *const for_ninja[] = {"-n", "-v", NULL};
    struct strings argv = {0};
    size_t at = 0;
    copy_options(tool, &at, &argv);
    for (const char *const *word = tool->is_ninja ? for_ninja : for_make; *word; word++)
        strings_add(&argv, *word);
    for (; at < tool->argv.count; at++)
        strings_add(&argv, tool->argv.items[at]);
    return argv;
}

static void take_environment(const struct build_tool *tool)
{
    clearenv();
    for (size_t i = 0; i < tool->env.count; i++)
        putenv(tool->env.items[i]);
    environment_leave_build();
    struct strings env = strings_borrow(environ);
    /* fakeroot's daemon is out of reach, and the library would wait for it for ever. */
    if (preloads_judge(&env, tool->cwd) == PRELOADS_FAKE_ROOT)
        unsetenv("LD_PRELOAD");
    unsetenv(ENV_BUILD_REPORT);
    unsetenv("MESH_LOG");
    /* A makefile's own test compiles of `mesh cc` become the compiler at once. */
    setenv(ENV_INSIDE, "1", 1);
    setenv("NINJA_STATUS", "", 1);
}

/* Its output goes to a socket, which tells who wrote each piece. Returns that, or -1. */
static int start(const struct build_tool *tool)
{
    struct strings argv = make_command(tool);
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)))
        return -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int error = posix_spawn(&pid, tool->program, &actions, NULL, argv.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    strings_free(&argv);
    close(ends[1]);
    return error ? -1 : ends[0];
}

struct dry_run_reader {
    const struct build_tool *tool;
    int out_fd;
    pid_t writer;
    struct buf text;          /* of that process, from the start of a line */
    struct hashmap dirs;      /* by the pid of a make */
    struct strings variables; /* of the next line */
};

static bool receive(struct dry_run_reader *reader, int fd)
{
    char bytes[64 * KIB];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct ucred writer;
    ssize_t size = recvmsg(fd, &message, 0);
    if (size <= 0 || !CMSG_FIRSTHDR(&message))
        return false;
    memcpy(&writer, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof writer);
    if (writer.pid != reader->writer || reader->text.size > LIMIT_COMMAND)
        reader->text.size = 0;
    reader->writer = writer.pid;
    buf_append(&reader->text, bytes, (size_t)size);
    return true;
}

static void take_line(struct dry_run_reader *reader, const char *line)
{
    struct span key = span_of(&reader->writer, sizeof reader->writer);
    const char *mark = strstr(line, ": " DIR_MARK "/");
    const char *dir = reader->tool->is_ninja ? reader->tool->cwd : hashmap_get(&reader->dirs, key);
    const char *variable = strstr(line, ": " VARIABLE_MARK);
    if (variable) {
        strings_add(&reader->variables, variable + strlen(": " VARIABLE_MARK));
        return;
    }
    if (mark)
        free(hashmap_put(&reader->dirs, key, mem_copy_text(mark + strlen(": " DIR_MARK))));
    else if (dir)
        shell_line_predict(line, dir, &reader->variables, reader->out_fd);
    strings_free(&reader->variables);
}

static void take_lines(struct dry_run_reader *reader)
{
    char *text = buf_text(&reader->text), *line = text;
    for (char *end = text; (end = memchr(end, '\n', reader->text.size - (size_t)(end - text)));
         end++) {
        if (end > line && end[-1] == '\\')
            continue;
        *end = '\0';
        take_line(reader, line);
        line = end + 1;
    }
    buf_drop_front(&reader->text, (size_t)(line - text));
}

static void predict(const struct build_tool *tool, int fd)
{
    struct dry_run_reader reader = {.tool = tool, .out_fd = fd};
    take_environment(tool);
    int output = overlay_enter(tool->cwd, NULL) ? -1 : start(tool);
    while (output >= 0 && receive(&reader, output))
        take_lines(&reader);
    buf_free(&reader.text);
    hashmap_free(&reader.dirs, free);
    strings_free(&reader.variables);
}

/* The request goes in a file: other users can read arguments, and the tool's environment must not
 * act on the helper. */
void dry_run_predict(const struct build_tool *tool, int fd)
{
    struct buf request = {0};
    struct wire_out out = wire_begin(&request);
    WIRE_PUT(&out, dry_run_request, .ninja = tool->is_ninja, .program = span_of_text(tool->program),
             .cwd = span_of_text(tool->cwd), .argv = tool->argv, .env = tool->env, .fd = fd);
    char *program = paths_sandbox_program();
    int file = memfd_create("dry-run", MFD_CLOEXEC);
    bool is_written =
        file >= 0 && !file_write_fd(file, buf_span(&request), NULL) && !lseek(file, 0, SEEK_SET);
    if (is_written && dup2(file, STDIN_FILENO) >= 0 && !fcntl(fd, F_SETFD, 0))
        execve(program, (char *[]){"mesh", DRY_RUN_ARGUMENT, NULL}, (char *[]){NULL});
    free(program);
    buf_free(&request);
}

_Noreturn void dry_run_main(void)
{
    char program[LIMIT_PATH], cwd[LIMIT_PATH];
    struct buf bytes = {0};
    struct wire_doc doc;
    struct dry_run_request request = {0};
    if (file_read_fd(STDIN_FILENO, GIB, &bytes, NULL) || wire_parse(&doc, buf_span(&bytes), NULL))
        _exit(EXIT_FAILURE);
    if (!WIRE_READ_INTO(dry_run_request, &doc.root, &request) ||
        !span_to_text(request.program, program, sizeof program) ||
        !span_to_text(request.cwd, cwd, sizeof cwd))
        _exit(EXIT_FAILURE);
    if (fcntl(request.fd, F_SETFD, FD_CLOEXEC) || !freopen("/dev/null", "r", stdin))
        _exit(EXIT_FAILURE);
    struct build_tool tool = {.is_ninja = request.ninja,
                              .program = program,
                              .cwd = cwd,
                              .argv = request.argv,
                              .env = request.env};
    predict(&tool, request.fd);
    _exit(EXIT_SUCCESS);
}
