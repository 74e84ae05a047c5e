#include "node/predict/words.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "node/predict/libtool.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/proto/invocation.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/reproducible.h"
#include "toolchain/compiler/compiler.h"

bool words_is_assignment(const char *text)
{
    const char *at = text;
    while (*at == '_' || isalpha((unsigned char)*at) || (at > text && isdigit((unsigned char)*at)))
        at++;
    return at > text && *at == '=';
}

static bool is_named(const char *word, const char *names)
{
    return word && name_is_among(path_name(word), strlen(path_name(word)), names);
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
    if (!words[0] || !(is_wrapped || name_is_compiler(path_name(words[0]))) ||
        !command_source(words))
        return;
    if (program_find(words[0], &program))
        program = (struct program){0};
    if (program.is_ccache)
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

void words_predict(char **words, const char *cwd, int fd)
{
    struct invocation invocation = {.cwd = (char *)cwd};
    for (; *words && (words_is_assignment(*words) || is_named(*words, "env exec time nice"));
         words++)
        if (words_is_assignment(*words) && changes_value(*words, &invocation.assignments))
            strings_add(&invocation.assignments, *words);
    if (is_named(*words, "sh bash dash") && is_named(words[1], "libtool"))
        words++;
    bool is_off = strings_contain(&invocation.assignments, "MESH=off");
    if (!is_off && is_named(*words, "libtool"))
        predict_libtool(words, &invocation, fd);
    else if (!is_off)
        predict_compile(words, &invocation, fd);
    strings_free(&invocation.assignments);
}
