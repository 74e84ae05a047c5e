#include "toolchain/cache/basedir.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/cache/relocate.h"

/* PATH and HOME only say where to look, for the assembler and for terminfo. */
static const char never_keyed[] = "PATH PWD HOME";
static const char for_display_alone[] = "TERM* COLORTERM COLUMNS NO_COLOR GCC_COLORS GCC_URLS";
/* Known to bring no path into a result but those that they spell. */
static const char portable_variables[] =
    "SOURCE_DATE_EPOCH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH "
    "OBJCPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH LANG LANGUAGE LC_* LOCPATH LOCALE_ARCHIVE* "
    "NLSPATH TZ TZDIR POSIXLY_CORRECT CLANG_NO_DEFAULT_CONFIG";

/* The compiler searches these unasked, and a map of any start of them would rename its headers. */
static const char *const system_dirs[] = {"/usr/include/", "/usr/local/include/", "/usr/lib/",
                                          "/usr/lib64/", "/usr/bin/"};

static bool variable_is_in(const char *list, const char *entry)
{
    return word_part_is_in(entry, strcspn(entry, "="), list);
}

bool basedir_is_for_display(const char *entry)
{
    return variable_is_in(for_display_alone, entry);
}

bool basedir_is_keyed(const char *entry)
{
    return !variable_is_in(never_keyed, entry) && !basedir_is_for_display(entry);
}

bool basedir_has_unknown_variable(const struct task *task)
{
    for (size_t i = 0; i < task->env.count; i++)
        if (basedir_is_keyed(task->env.items[i]) &&
            !variable_is_in(portable_variables, task->env.items[i]))
            return true;
    return false;
}

/* Whether ".." takes a path above the directory that it starts from. */
static bool climbs_out(const char *path)
{
    for (size_t depth = 0, length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && text_starts_with(path, "..")) {
            if (!depth--)
                return true;
        } else if (length != 1 || *path != '.') {
            depth++;
        }
    }
    return false;
}

/* What follows the root in a path that lies inside it and names it once; else NULL. */
static const char *past_root(const char *path, const char *root)
{
    if (!text_starts_with(path, root))
        return NULL;
    const char *rest = path + strlen(root);
    return (!*rest || *rest == '/') && !climbs_out(rest) && !strstr(rest, root) ? rest : NULL;
}

bool basedir_root_is_plain(const struct basedir *basedir)
{
    return relocate_can_spell(basedir->params->root);
}

static void judge_text(struct basedir *basedir, const char *text)
{
    basedir->is_tied |= strstr(text, basedir->params->root) != NULL;
}

bool basedir_judge_path(struct basedir *basedir, const char *path)
{
    if (basedir->has_map && past_root(path, basedir->params->root) &&
        basedir_root_is_plain(basedir)) {
        basedir->names_root = true;
        return true;
    }
    judge_text(basedir, path);
    return false;
}

/* gcc and clang split a map at different equals signs, so there must be one only. */
static char *mapped_dir(const struct cache_arg *arg)
{
    const char *equals = strchr(arg->value, '=');
    if (!equals || strchr(equals + 1, '='))
        return NULL;
    return mem_copy_bytes(arg->value, (size_t)(equals - arg->value));
}

static bool is_root_map(const struct cache_arg *arg, const char *root)
{
    if (arg->kind != ARG_MAP || strcmp(arg->name, "-ffile-prefix-map=") != 0)
        return false;
    char *old = mapped_dir(arg);
    bool is_root = old && !strcmp(old, root);
    free(old);
    return is_root;
}

static void judge_map(struct basedir *basedir, const struct cache_arg *arg)
{
    const char *root = basedir->params->root;
    char *old = mapped_dir(arg);
    if (old && basedir->has_map && past_root(old, root))
        judge_text(basedir, arg->value + strlen(old));
    else if (old && !text_starts_with(root, old))
        judge_text(basedir, arg->value);
    else
        basedir->is_tied = true;
    free(old);
}

/* gcc respells a system header's path as the real one if that is shorter, which depends on the
 * root's length unless both spellings hold the root or neither does. */
static void judge_system_dir(struct basedir *basedir, const char *dir)
{
    basedir->is_tied |= basedir->params->family != COMPILER_CLANG && dir[0] != '/';
}

void basedir_judge_arg(struct basedir *basedir, const struct cache_arg *arg)
{
    if (arg->kind == ARG_UNKNOWN) {
        basedir->is_tied = true;
    } else if (arg->kind == ARG_MAP) {
        judge_map(basedir, arg);
    } else if (arg_is_path(arg)) {
        bool is_inside = basedir_judge_path(basedir, arg->value);
        /* The object names its .dwo file, unmapped. */
        if (arg->kind == ARG_OBJECT && is_inside)
            basedir->is_tied |= args_have(&basedir->args, ARG_DEBUG, "-gsplit-dwarf");
    } else {
        judge_text(basedir, arg->name);
        judge_text(basedir, arg->value);
    }
    if (arg->kind == ARG_SYSROOT || !strcmp(arg->name, "-isystem") ||
        !strcmp(arg->name, "-idirafter"))
        judge_system_dir(basedir, arg->value);
}

static void judge_variable(struct basedir *basedir, const char *entry)
{
    const char *value = strchr(entry, '=');
    basedir->is_tied |= !value || !variable_is_in(portable_variables, entry);
    judge_text(basedir, entry);
    if (!value || !value[1] ||
        !memmem(entry, (size_t)(value - entry), "INCLUDE", strlen("INCLUDE")))
        return;
    for (; value; value = strchr(value + 1, ':'))
        judge_system_dir(basedir, value + 1);
}

/* PWD, if the result may name the working directory and PWD may be another name for it. A directory
 * above it, as `make -C` leaves behind, cannot be one. */
static const char *telling_pwd(const struct basedir *basedir)
{
    const struct cache_args *args = &basedir->args;
    const char *pwd = strings_value(&basedir->task->env, "PWD");
    if (!pwd || pwd[0] != '/' || (path_is_clean(pwd) && path_is_within(basedir->task->cwd, pwd)))
        return NULL;
    bool may_show = args->has_assembly || args_have(args, ARG_DEBUG, NULL) ||
                    args_have(args, ARG_UNKNOWN, NULL) ||
                    basedir_has_unknown_variable(basedir->task);
    return may_show ? pwd : NULL;
}

static void judge_dirs(struct basedir *basedir)
{
    const char *root = basedir->params->root, *cwd = basedir->task->cwd;
    if (!path_is_within(cwd, root))
        judge_text(basedir, cwd);
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        basedir->is_tied |=
            text_starts_with(system_dirs[i], root) || text_starts_with(root, system_dirs[i]);
    basedir->pwd = telling_pwd(basedir);
    basedir->is_tied |= basedir->pwd != NULL;
}

/* In a dependency file one target with a space in it looks like two, but is never broken. */
static bool has_unclear_targets(const struct basedir *basedir)
{
    bool has_space = false, has_root = false;
    for (size_t i = 0; i < basedir->args.list.count; i++) {
        const struct cache_arg *arg = &basedir->args.list.items[i];
        if (arg->kind == ARG_TARGET) {
            has_space |= strpbrk(arg->value, " \t\n") != NULL;
            has_root |= strstr(arg->value, basedir->params->root) != NULL;
        }
    }
    return has_space && has_root;
}

void basedir_start(struct basedir *basedir, const struct task *task,
                   const struct cache_params *params)
{
    *basedir = (struct basedir){.task = task, .params = params};
    struct cache_args *args = &basedir->args;
    compiler_ops_of(params->family)->classify_args(&task->argv, args);
    for (size_t i = 0; i < args->list.count; i++)
        basedir->has_map |= is_root_map(&args->list.items[i], params->root);
    /* clang's assembler and older gcc's ignore the map. */
    if (args_have(args, ARG_DEBUG, NULL) && (!basedir->has_map || args->has_assembly))
        basedir->is_tied = true;
    basedir->is_tied |= params->family == COMPILER_UNKNOWN || has_unclear_targets(basedir);
    judge_dirs(basedir);
    basedir_judge_path(basedir, task->program);
    if (task->argv.count)
        basedir_judge_path(basedir, task->argv.items[0]);
    for (size_t i = 0; i < task->env.count; i++)
        if (basedir_is_keyed(task->env.items[i]))
            judge_variable(basedir, task->env.items[i]);
}

void basedir_free(struct basedir *basedir)
{
    args_free(&basedir->args);
}

bool basedir_may_name_lambdas(const struct basedir *basedir)
{
    return basedir->params->family == COMPILER_CLANG && basedir->args.has_cxx &&
           basedir->names_root;
}

bool basedir_sanitizer_names_root(const struct basedir *basedir)
{
    return basedir->names_root && args_have(&basedir->args, ARG_SANITIZER, NULL);
}
