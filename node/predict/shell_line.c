#include "node/predict/shell_line.h"

#include <ctype.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "node/predict/driver_compiles.h"
#include "node/predict/libtool.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/proto/invocation.h"
#include "node/wrapper/driver.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/reproducible.h"
#include "toolchain/compiler/compiler.h"

#define DEEPEST 32
#define OPERATORS ";&|()\n"
#define KEYWORDS "if then else elif fi do done { } !"
/* Any other command is taken to succeed. A while loop so loses its start, and is never run. */
#define KEPT_COMMANDS "cd mkdir test [ for case esac export set false exit continue break"
/* Prints the directory, a newline and the number of words, then the words, each ended by a NUL. */
#define PRELUDE                                                                                    \
    "for mesh_v; do export \"$mesh_v\"; done; set --\n"                                            \
    "mesh_emit() {\n"                                                                              \
    "    for mesh_v in " SHELL_LINE_VARIABLES "; do\n"                                             \
    "        eval \"set -- \\\"$mesh_v=\\${$mesh_v-}\\\" \\\"\\$@\\\"\"\n"                         \
    "    done\n"                                                                                   \
    "    pwd -P >&3; printf '%s\\0' $# \"$@\" >&3\n"                                               \
    "}\n"

static const char *skip_piece(const char *at, int depth);

static const char *skip_until(const char *at, char closer, int depth)
{
    while (*at && *at != closer) {
        if (closer == '`')
            at += *at == '\\' && at[1] ? 2 : 1;
        else if (closer == ')' && *at == '(' && depth < DEEPEST)
            at = skip_until(at + 1, ')', depth + 1);
        else
            at = closer == '"' && *at == '\'' ? at + 1 : skip_piece(at, depth + 1);
    }
    return *at ? at + 1 : at;
}

/* One character of a word, or all of a quotation or substitution. */
static const char *skip_piece(const char *at, int depth)
{
    if (depth >= DEEPEST)
        return at + 1;
    if (*at == '\'') {
        at = strchrnul(at + 1, '\'');
        return *at ? at + 1 : at;
    }
    if (*at == '"' || *at == '`')
        return skip_until(at + 1, *at, depth);
    if (*at == '$' && (at[1] == '(' || at[1] == '{'))
        return skip_until(at + 2, at[1] == '(' ? ')' : '}', depth);
    bool is_pair = *at == '\\' ? at[1] : strchr("<>", *at) && at[1] == '&';
    return at + (is_pair ? 2 : 1);
}

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t' || text_starts_with(at, "\\\n"))
        at += *at == '\\' ? 2 : 1;
    return *at == '#' ? strchrnul(at, '\n') : at;
}

static const char *skip_word(const char *at)
{
    while (*at && !strchr(" \t" OPERATORS, *at))
        at = skip_piece(at, 0);
    return at;
}

static bool is_assignment(const char *text)
{
    const char *at = text;
    while (*at == '_' || isalpha((unsigned char)*at) || (at > text && isdigit((unsigned char)*at)))
        at++;
    return at > text && *at == '=';
}

static bool names_compiler(const char *start, const char *end)
{
    char name[LIMIT_NAME];
    size_t length = 0;
    for (const char *at = start; at < end; at++) {
        if (*at == '/')
            length = 0;
        else if (!strchr("'\"", *at) && length < sizeof name - 1)
            name[length++] = *at;
    }
    name[length] = '\0';
    return name_is_compiler(name) || !strcmp(name, "mesh");
}

/* Copies the simple command at `*at`, or what stands in for it. True if it may be a compile. */
static bool reduce_command(const char **at, struct buf *script)
{
    const char *start = *at, *end = start, *name = NULL;
    bool is_kept = true, may_compile = false, has_stage = false, has_output = false;
    for (; **at && !strchr(OPERATORS, **at); *at = skip_blanks(end)) {
        end = skip_word(*at);
        if (!name && !is_assignment(*at)) {
            name = *at;
            is_kept = word_part_is_in(name, (size_t)(end - name), KEPT_COMMANDS);
        }
        has_stage |= word_part_is_in(*at, (size_t)(end - *at), "-c");
        has_output |= word_part_is_in(*at, (size_t)(end - *at), "-o");
        may_compile |= !is_kept && (names_compiler(*at, end) || (has_stage && has_output));
    }
    if (is_kept || may_compile)
        buf_printf(script, " %s%.*s ", is_kept ? "" : "mesh_emit ", (int)(end - start), start);
    else
        buf_printf(script, " : ");
    return may_compile;
}

bool shell_line_reduce(const char *line, struct buf *script)
{
    bool may_compile = false;
    buf_append(script, PRELUDE, strlen(PRELUDE));
    for (const char *at = skip_blanks(line); *at; at = skip_blanks(at)) {
        size_t length = (size_t)(skip_word(at) - at);
        if (length && !word_part_is_in(at, length, KEYWORDS)) {
            may_compile |= reduce_command(&at, script);
            continue;
        }
        buf_printf(script, length ? " %.*s " : "%.*s", length ? (int)length : 1, at);
        at += length ? length : 1;
    }
    return may_compile;
}

static void run_script(const char *script, const struct strings *variables, struct buf *output)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC))
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 3);
    struct strings argv = {0};
    for (const char *const *word = (const char *[]){"sh", "-c", script, "sh", NULL}; *word; word++)
        strings_add(&argv, *word);
    for (size_t i = 0; i < variables->count; i++)
        strings_add(&argv, variables->items[i]);
    int error = posix_spawn(&pid, "/bin/sh", &actions, NULL, argv.items, environ);
    strings_free(&argv);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    file_read_fd(ends[0], LIMIT_PREDICTED_BYTES, output, NULL);
    close(ends[0]);
    if (!error)
        waitpid(pid, NULL, 0);
}

static bool changes_value(const char *assignment, const struct strings *earlier)
{
    char *name = mem_copy_bytes(assignment, strcspn(assignment, "="));
    const char *inherited = getenv(name), *value = assignment + strlen(name) + 1;
    bool changes = strings_value(earlier, name) || strcmp(inherited ? inherited : "", value) != 0;
    free(name);
    return changes;
}

/* As the wrapper does before it sends a command. */
static void predict_compile(char **words, struct invocation *invocation, int fd)
{
    struct program program = {0};
    bool is_wrapped = words[0] && program_is_mesh_itself(words[0]);
    words += is_wrapped;
    if (!words[0] || !command_source(words))
        return;
    bool is_named = is_wrapped || name_is_compiler(path_name(words[0]));
    if (!is_named && !driver_has_compile_arguments(words))
        return;
    if (program_find(words[0], &program))
        program = (struct program){0};
    if (program.is_ccache ||
        driver_compiles_predict(program.path, words, is_named, invocation, fd) || !is_named)
        return;
    char *typed = words[0], **argv = words;
    if (program.was_behind_wrapper)
        words[0] = program.path;
    if (environment_is_reproducible())
        argv = reproducible_apply(program.path, argv);
    invocation->program = program.path;
    invocation->argv = strings_borrow(argv);
    invocation_send(invocation, fd);
    invocation->program = NULL;
    words[0] = typed;
}

static void predict_libtool(char **words, struct invocation *invocation, int fd)
{
    struct libtool_compile compiles[LIBTOOL_MOST_COMPILES] = {0};
    size_t count = libtool_expand(words, &invocation->assignments, compiles);
    for (size_t i = 0; i < count; i++) {
        invocation->is_silenced = compiles[i].is_silenced;
        predict_compile(compiles[i].argv.items, invocation, fd);
        strings_free(&compiles[i].argv);
    }
}

/* Sends what wrappers would for a simple command. The process must be in `cwd`. */
static void predict_command(char **words, const char *cwd, int fd)
{
    struct invocation invocation = {.cwd = (char *)cwd};
    for (; *words && (is_assignment(*words) || program_is_named(*words, "env exec time nice"));
         words++)
        if (is_assignment(*words) && changes_value(*words, &invocation.assignments))
            strings_add(&invocation.assignments, *words);
    if (program_is_named(*words, "sh bash dash") && program_is_named(words[1], "libtool"))
        words++;
    bool is_off = strings_contain(&invocation.assignments, "MESH=off");
    if (!is_off && program_is_named(*words, "libtool"))
        predict_libtool(words, &invocation, fd);
    else if (!is_off)
        predict_compile(words, &invocation, fd);
    strings_free(&invocation.assignments);
}

static void predict_emitted(struct buf *output, int fd)
{
    char *at = buf_text(output), *end = at + output->size, *newline;
    while (at < end && (newline = strrchr(at, '\n'))) {
        struct strings words = {0};
        const char *cwd = at;
        *newline = '\0';
        at = strchr(newline + 1, '\0') + 1;
        for (unsigned long count = strtoul(newline + 1, NULL, 10); count && at < end; count--) {
            strings_add(&words, at);
            at += strlen(at) + 1;
        }
        if (words.count && !chdir(cwd))
            predict_command(words.items, cwd, fd);
        strings_free(&words);
    }
}

void shell_line_predict(const char *line, const char *cwd, const struct strings *variables, int fd)
{
    struct buf script = {0}, output = {0};
    if (shell_line_reduce(line, &script) && !chdir(cwd)) {
        run_script(buf_text(&script), variables, &output);
        predict_emitted(&output, fd);
    }
    buf_free(&script);
    buf_free(&output);
}
