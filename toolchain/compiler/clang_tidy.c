#include "toolchain/compiler/clang_tidy.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/action/result.h"
#include "toolchain/compiler/compile_database.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/response_file.h"
#include "toolchain/policy/realpath.h"

/* Any other option makes it run locally. */
#define SWITCHES                                                                                   \
    "quiet system-headers use-color allow-no-checks allow-enabling-analyzer-alpha-checkers"
#define WITH_VALUE                                                                                 \
    "p checks config config-file export-fixes extra-arg extra-arg-before format-style "            \
    "header-filter exclude-header-filter line-filter warnings-as-errors"
#define QUERIES "h help* version list-checks dump-config explain-config verify-config"
#define MOST_SOURCES 256

static const char *const settings_names[] = {".clang-tidy", ".clang-format", "_clang-format"};

/* The plain pointers borrow from `words`, and are NULL if not given. */
struct tidy_command {
    struct strings words, sources, extra_args;
    const char *build_dir, *config_file, *fixes_file;
    char **compile; /* what follows "--" */
};

static void take_value(struct tidy_command *tidy, const char *name, size_t length,
                       const char *value)
{
    if (word_part_is_in(name, length, "p"))
        tidy->build_dir = value;
    else if (word_part_is_in(name, length, "config-file"))
        tidy->config_file = value;
    else if (word_part_is_in(name, length, "export-fixes"))
        tidy->fixes_file = value;
    else if (word_part_is_in(name, length, "extra-arg*"))
        strings_add(&tidy->extra_args, value);
}

/* Returns the option's last word. One dash is as good as two. */
static char **take_option(struct tidy_command *tidy, char **word, struct plan *plan)
{
    const char *name = *word + 1 + (word[0][1] == '-');
    size_t length = strcspn(name, "=");
    if (word_part_is_in(name, length, WITH_VALUE) && (name[length] || word[1]))
        take_value(tidy, name, length, name[length] ? name + length + 1 : *++word);
    else if (word_part_is_in(name, length, QUERIES))
        plan_run_locally(plan, PLACE_LOCAL_NOW, "%s is a query", *word);
    else if (word_part_is_in(name, length, "fix*"))
        plan_run_locally(plan, PLACE_LOCAL, "%s changes sources and headers in place", *word);
    else if (!word_part_is_in(name, length, SWITCHES))
        plan_run_locally(plan, PLACE_LOCAL, "mesh does not know what clang-tidy's %s needs", *word);
    return word;
}

static void parse(struct tidy_command *tidy, const struct task *task, struct plan *plan)
{
    for (size_t i = 1; i < task->argv.count; i++)
        response_expand(task->cwd, task->argv.items[i], &tidy->words, plan);
    for (char **word = tidy->words.items; word && *word && !tidy->compile; word++) {
        if (!strcmp(*word, "--"))
            tidy->compile = word + 1;
        else if (word[0][0] == '-' && word[0][1])
            word = take_option(tidy, word, plan);
        else
            strings_add(&tidy->sources, *word);
    }
}

static void judge_sources(const char *cwd, const struct strings *sources, struct plan *plan)
{
    if (!sources->count)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "no input files");
    else if (sources->count > MOST_SOURCES)
        plan_run_locally(plan, PLACE_LOCAL, "it checks more than %d sources", MOST_SOURCES);
    for (size_t i = 0; i < MIN_OF(sources->count, MOST_SOURCES); i++) {
        const char *path = sources->items[i];
        enum file_kind kind = strcmp(path, "-") ? realpath_kind(cwd, path) : FILE_STREAM;
        if (kind != FILE_REGULAR)
            plan_run_locally(plan, kind == FILE_STREAM ? PLACE_LOCAL_NOW : PLACE_LOCAL,
                             "%s is missing or not a regular file", path);
        else if (language_of_file(path)->role == LANGUAGE_FOREIGN)
            plan_run_locally(plan, PLACE_LOCAL, "%s is not C, C++ or Objective-C", path);
    }
}

static void find_compiles(const char *cwd, const struct tidy_command *tidy,
                          struct database_commands *compiles, struct plan *plan)
{
    if (tidy->compile) {
        struct strings *argv = database_add_command(compiles, cwd);
        /* CMake gives the compiler too. */
        if (!tidy->compile[0] || tidy->compile[0][0] == '-')
            strings_add(argv, "clang");
        for (char **word = tidy->compile; *word; word++)
            strings_add(argv, *word);
        return;
    }
    char *dir = tidy->build_dir && *tidy->build_dir ? path_join(cwd, tidy->build_dir) : NULL;
    for (size_t i = 0; plan->placement == PLACE_ANYWHERE && i < tidy->sources.count; i++) {
        char *source = path_join(cwd, tidy->sources.items[i]);
        dir = dir ? dir : path_parent(source);
        /* clang-tidy would borrow the options of some other source. */
        if (!database_find_commands(dir, source, compiles))
            plan_run_locally(plan, PLACE_LOCAL, "%s is not in the compilation database",
                             tidy->sources.items[i]);
        free(source);
    }
    free(dir);
}

static void add_paths(struct strings *list, const char *dir, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        char *path = path_join(dir, paths->items[i]);
        if (strings_contain(list, path))
            free(path);
        else
            strings_adopt(list, path);
    }
}

/* clang looks for headers beside it. A driver's prefix may hold anything, and is not served. */
static bool is_compiler(const char *path)
{
    static struct compiler_cache cache;
    return path[0] == '/' && compiler_identify(&cache, path).family != COMPILER_UNKNOWN;
}

/* Adds what one compile reads to `all`. Each has a directory of its own. */
static void merge_compile(struct gcc_command *all, struct database_command *compile,
                          const struct strings *extra_args, struct plan *plan)
{
    struct gcc_command one;
    for (size_t i = 0; i < extra_args->count; i++)
        strings_add(&compile->argv, extra_args->items[i]);
    gcc_parse(&one, &(struct task){.cwd = compile->dir, .argv = compile->argv}, plan);
    all->flags |= one.flags;
    /* clang ignores gcc's specs. */
    for (size_t i = 0; i < one.settings.count; i++)
        all->flags |= text_ends_with(one.settings.items[i], ".specs") ? 0 : CC_OTHER_CODE;
    all->asks_for_native_cpu |= one.asks_for_native_cpu;
    if (compile->argv.count && is_compiler(compile->argv.items[0]))
        all->scanned_compiler = compile->argv.items[0];
    strings_add(&all->input_dirs, compile->dir);
    for (size_t rank = 0; rank < INCLUDE_RANK_COUNT; rank++)
        add_paths(&all->includes[rank], compile->dir, &one.includes[rank]);
    add_paths(&all->dirs, compile->dir, &one.dirs);
    add_paths(&all->input_dirs, compile->dir, &one.input_dirs);
    add_paths(&all->inputs, compile->dir, &one.inputs);
    add_paths(&all->inputs, compile->dir, &one.settings);
    for (size_t i = 0; i < one.forced_headers.count; i++) {
        const char *name = one.forced_headers.items[i];
        bool is_beside = realpath_kind(compile->dir, name) == FILE_REGULAR;
        strings_adopt(&all->forced_headers,
                      is_beside ? path_join(compile->dir, name) : mem_copy_text(name));
    }
    gcc_command_free(&one);
}

/* Settings can add options. A .clang-tidy that it finds by itself is judged with the result. */
static bool asks_for_native_cpu(const char *cwd, const struct tidy_command *tidy)
{
    struct buf text = {0};
    char *path = tidy->config_file ? path_join(cwd, tidy->config_file) : NULL;
    bool found =
        path && realpath_kind(cwd, path) == FILE_REGULAR &&
        (file_read(path, LIMIT_COMMAND, &text, NULL) || strstr(buf_text(&text), "=native"));
    for (size_t i = 0; i < tidy->words.count; i++)
        found |= strstr(tidy->words.items[i], "=native") != NULL;
    free(path);
    buf_free(&text);
    return found;
}

/* Some checks go by the settings of the file that declares a name. */
static void serve_settings(struct plan *plan)
{
    plan->policy->reads_tidy_settings = true;
    for (size_t i = 0; i < plan->sources.count; i++) {
        char *dir = mem_copy_text(plan->sources.items[i]);
        for (char *slash; (slash = strrchr(dir, '/'));) {
            *slash = '\0';
            for (size_t name = 0; name < COUNT_OF(settings_names); name++) {
                char *path = mem_format("%s/%s", dir, settings_names[name]);
                if (realpath_kind("/", path) == FILE_REGULAR)
                    free(gcc_allow_input(plan->policy, "/", path));
                free(path);
            }
        }
        free(dir);
    }
}

/* A check puts the user's name in its fixes, and the findings are coloured on stdout. */
static void send_own_variables(const struct task *task, struct plan *plan)
{
    struct strings withheld = {0};
    for (size_t i = 0; i < plan->withheld.count; i++) {
        const char *name = plan->withheld.items[i];
        if (word_is_in(name, "USER USERNAME HOME"))
            strings_adopt(&plan->env, mem_format("%s=%s", name, strings_value(&task->env, name)));
        else
            strings_add(&withheld, name);
    }
    strings_free(&plan->withheld);
    plan->withheld = withheld;
}

static void plan_files(struct project_cache *projects, const struct task *task,
                       const struct tidy_command *tidy, struct gcc_command *all, struct plan *plan)
{
    for (size_t i = 0; i < tidy->sources.count; i++) {
        struct cc_operand source = {tidy->sources.items[i],
                                    language_of_file(tidy->sources.items[i])};
        VEC_PUSH(all->operands, source);
        plan->is_cxx |= source.language->is_cxx;
    }
    if (tidy->config_file)
        strings_add(&all->inputs, tidy->config_file);
    plan->policy = project_new_policy(projects, task);
    gcc_plan_inputs(projects, task, all, plan);
    serve_settings(plan);
    /* It drops the compile's own outputs. */
    if (tidy->fixes_file && *tidy->fixes_file)
        gcc_plan_one_output(task->cwd, tidy->fixes_file, plan);
}

static void plan_checks(struct project_cache *projects, const struct task *task,
                        struct compiler compiler, const struct tidy_command *tidy,
                        struct plan *plan)
{
    struct database_commands compiles = {0};
    struct gcc_command all = {0};
    find_compiles(task->cwd, tidy, &compiles, plan);
    for (size_t i = 0; i < compiles.list.count; i++)
        merge_compile(&all, &compiles.list.items[i], &tidy->extra_args, plan);
    add_paths(&all.inputs, "/", &compiles.files);
    gcc_sort_environment(task, &all, plan);
    send_own_variables(task, plan);
    gcc_judge_clock(&compiler, &all, plan);
    if (all.flags & CC_MODULES)
        plan_run_locally(plan, PLACE_LOCAL, "-fmodules keeps a cache that other commands share");
    plan->family = COMPILER_CLANG_TIDY;
    plan->runs_other_code = all.flags & CC_OTHER_CODE;
    plan->is_repeatable = !plan->runs_other_code;
    plan->needs_same_cpu = all.asks_for_native_cpu || asks_for_native_cpu(task->cwd, tidy);
    if (plan->placement == PLACE_ANYWHERE)
        plan_files(projects, task, tidy, &all, plan);
    gcc_command_free(&all);
    database_commands_free(&compiles);
}

static void plan_command(struct project_cache *projects, const struct task *task,
                         struct compiler compiler, struct plan *plan)
{
    struct tidy_command tidy = {0};
    parse(&tidy, task, plan);
    judge_sources(task->cwd, &tidy.sources, plan);
    if (plan->placement == PLACE_ANYWHERE)
        plan_checks(projects, task, compiler, &tidy, plan);
    strings_free(&tidy.words);
    strings_free(&tidy.sources);
    strings_free(&tidy.extra_args);
}

/* Its findings name absolute paths, so nothing is shared between directories. */
static void classify_args(const struct strings *argv, struct cache_args *args)
{
    *args = (struct cache_args){0};
    for (size_t i = 1; i < argv->count; i++)
        VEC_PUSH(args->list, ((struct cache_arg){ARG_UNKNOWN, argv->items[i], "", i, i}));
}

static bool stamps_time(const struct strings *argv)
{
    (void)argv;
    return false;
}

/* WarningsAsErrors fails it after every source has been parsed, which no shortage imitates. */
static bool fails_by_findings(const struct result *result)
{
    struct buf text = {0};
    const struct span blocks[] = {result->out, result->errors};
    bool is_read = result->exit_status == 1 && !crash_sign(result);
    for (size_t i = 0; is_read && i < COUNT_OF(blocks); i++)
        is_read = !blocks[i].size || !decompress_block(blocks[i], LIMIT_CACHED, &text, NULL);
    struct span messages = buf_span(&text);
    bool found = is_read && span_holds(messages, ",-warnings-as-errors]") &&
                 !span_holds(messages, "[clang-diagnostic-error") &&
                 !span_holds(messages, "Error while") && !span_holds(messages, "LLVM ERROR");
    buf_free(&text);
    return found;
}

/* gcc_identify recognises it. */
const struct compiler_ops clang_tidy_ops = {
    .plan = plan_command,
    .classify_args = classify_args,
    .stamps_time = stamps_time,
    .fails_by_findings = fails_by_findings,
};
