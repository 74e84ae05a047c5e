#include "node/wrapper/find_program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/str.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"

/* An ELF note by which any copy of mesh knows any other, whatever its name and version. Linkers
 * put notes right after the program headers. */
#define MARK "mesh-compiler-wrapper"
#define MARK_WITHIN 2048
#define IDENTITY_SIZE 40
__asm__(".pushsection .note.mesh, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 0, 1\n"
        "1: .asciz \"" MARK "\"\n"
        "2: .balign 4\n"
        ".popsection");

static bool is_running_binary(const char *path)
{
    struct stat own, other;
    return !stat("/proc/self/exe", &own) && !stat(path, &other) && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

static bool is_mesh(const char *path)
{
    char head[MARK_WITHIN];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return is_running_binary(path);
    ssize_t size = read(fd, head, sizeof head);
    close(fd);
    return size > 0 && memmem(head, (size_t)size, MARK, sizeof MARK);
}

/* Follows symlinks in the last component only: realpath would cost a call for every directory. */
static bool leads_to(const char *path, const char *names)
{
    char current[LIMIT_PATH], target[LIMIT_PATH];
    text_copy(current, sizeof current, path);
    for (int hops = 0; hops < LIMIT_SYMLINK_HOPS; hops++) {
        ssize_t size = readlink(current, target, sizeof target - 1);
        if (size <= 0)
            break;
        target[size] = '\0';
        size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(current) - current);
        text_copy(current + kept, sizeof current - kept, target);
    }
    return program_is_named(current, names);
}

static bool identify(const char *path, char out[IDENTITY_SIZE])
{
    struct stat status;
    return !stat(path, &status) && text_format(out, IDENTITY_SIZE, "[%jx:%jx]",
                                               (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

void program_note_caller(const char *path)
{
    char identity[IDENTITY_SIZE];
    const char *callers = getenv(ENV_CALLERS);
    if (!identify(path, identity))
        return;
    char *list = mem_format("%s%s", identity, callers ? callers : "");
    setenv(ENV_CALLERS, list, 1);
    free(list);
}

static unsigned times_called(const char *path)
{
    char identity[IDENTITY_SIZE];
    const char *callers = getenv(ENV_CALLERS);
    unsigned times = 0;
    if (callers && identify(path, identity))
        for (const char *at = callers; (at = strstr(at, identity)); at++)
            times++;
    return times;
}

static bool is_wrapper_symlink(const char *path)
{
    return is_mesh(path) ||
           (name_is_compiler(path_name(path)) && leads_to(path, "ccache sccache distcc icecc"));
}

static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return errno;
    return S_ISREG(status.st_mode) && !access(path, X_OK) ? 0 : EACCES;
}

const char *program_search_path(void)
{
    const char *path = getenv("PATH");
    return path ? path : DEFAULT_SEARCH_PATH;
}

static int search_among(const char *name, unsigned most_calls, struct program *program)
{
    int failure = ENOENT;
    /* A program that was about to be run is meant, even by itself. */
    bool is_meant = !strcmp(program_invocation_short_name, WRAPPER_FROM_HOOK);
    for (const char *rest = program_search_path(), *end; name[0] && rest;
         rest = *end ? end + 1 : NULL) {
        end = strchrnul(rest, ':');
        int length = (int)(end - rest);
        if (!text_format(program->path, sizeof program->path, "%.*s/%s", length ? length : 1,
                         length ? rest : ".", name))
            continue;
        int error = check_executable(program->path);
        if (!error && !is_wrapper_symlink(program->path) &&
            ((is_meant && !program->was_behind_wrapper) ||
             times_called(program->path) <= most_calls))
            return 0;
        if (!error)
            program->was_behind_wrapper = true;
        /* A directory that cannot be searched is no sign that the program exists. */
        else if (error == EACCES && !access(program->path, F_OK))
            failure = EACCES;
    }
    return failure;
}

/* With nothing behind it, a caller is the real compiler, whose assembler or linker wants it too. */
static int search(const char *name, struct program *program)
{
    return search_among(name, 0, program) ? search_among(name, 1, program) : 0;
}

int program_find(const char *command, struct program *program)
{
    const char *name = path_name(command);
    program->was_behind_wrapper = false;
    program->is_ccache = !strcmp(name, "ccache");
    if (name == command)
        return search(name, program);
    int error = check_executable(command);
    if (error)
        return error;
    if (is_mesh(command)) {
        program->was_behind_wrapper = true;
        return search(name, program);
    }
    program->is_ccache = program->is_ccache || leads_to(command, "ccache");
    return text_copy(program->path, sizeof program->path, command) ? 0 : ENAMETOOLONG;
}

bool program_is_mesh_itself(const char *command)
{
    const char *name = path_name(command);
    return !strcmp(name, "mesh") ||
           (name != command && text_starts_with(name, "mesh") && is_mesh(command));
}

bool program_own_path(char out[LIMIT_PATH])
{
    return realpath("/proc/self/exe", out) != NULL;
}

int program_report_error(const char *command, int error)
{
    bool was_searched = error == ENOENT && !strchr(command, '/');
    fprintf(stderr, "mesh: %s: %s\n", command,
            was_searched ? "command not found" : strerror(error));
    return error == ENOENT || error == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

int program_exec(const char *path, char **argv)
{
    /* With a slash in `path` this searches nothing, and gives a script with no #! to sh. */
    execvp(path, argv);
    return program_report_error(path, errno);
}
