/* What a gcc or clang command line means: to a plan, the cache key, a cross compile and a log. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/response_file.h"
#include "toolchain/compiler/rustc.h"

struct gcc_parser {
    struct gcc_command *command;
    struct plan *plan;
    const char *cwd;
    const struct language *language; /* from -x, or NULL */
    const char *include_prefix;
};

static void forward_list(struct gcc_parser *parser, enum dialect dialect, const char *list)
{
    char *copy = mem_copy_text(list), *rest = *list ? copy : NULL;
    for (const char *word; (word = strsep(&rest, ","));)
        response_expand(parser->cwd, word, &parser->command->words[dialect], parser->plan);
    free(copy);
}

static void add_report(struct gcc_command *command, const char *value)
{
    const char *equals = strchr(value, '=');
    if (equals && equals[1] && strcmp(equals, "=stderr") != 0 && strcmp(equals, "=stdout") != 0)
        strings_add(&command->other_outputs, equals + 1);
}

static void add_includes(struct gcc_command *command, enum include_rank rank, const char *dir)
{
    /* -I- is no directory, and the others lie in the sysroot, which is named by itself. */
    if (strcmp(dir, "-") != 0 && dir[0] != '=' && !text_starts_with(dir, "$SYSROOT"))
        strings_add(&command->includes[rank], dir);
}

void gcc_add_dirs(struct strings *dirs, const char *list)
{
    while (*(list += strspn(list, ":"))) {
        size_t length = strcspn(list, ":");
        strings_adopt(dirs, mem_copy_bytes(list, length));
        list += length;
    }
}

/* By the value of -x. NULL leaves it to each file's suffix. */
static const struct language *chosen_language(const char *value)
{
    return strcmp(value, "none") != 0 ? language_named(value) : NULL;
}

static bool any_word_holds(const struct strings *words, const char *text)
{
    for (size_t i = 0; i < words->count; i++)
        if (strstr(words->items[i], text))
            return true;
    return false;
}

static void take_value(struct gcc_parser *parser, const struct gcc_option *option,
                       const char *value)
{
    struct gcc_command *command = parser->command;
    struct strings *const lists[OPTION_ACTION_COUNT] = {
        [OPTION_NAMES_INPUT] = &command->inputs,
        [OPTION_NAMES_SETTINGS] = &command->settings,
        [OPTION_NAMES_HEADER] = &command->forced_headers,
        [OPTION_NAMES_DIR] = &command->dirs,
        [OPTION_NAMES_INPUT_DIR] = &command->input_dirs,
        [OPTION_NAMES_OUTPUT] = &command->other_outputs,
        [OPTION_NAMES_LIBRARY] = &command->linking.libraries,
        [OPTION_NAMES_LIBRARY_DIR] = &command->linking.dirs,
        [OPTION_NAMES_LINK_INPUT] = &command->linking.files,
    };
    const char **const last_values[OPTION_ACTION_COUNT] = {
        [OPTION_NAMES_PREFIX] = &parser->include_prefix,
        [OPTION_NAMES_OBJECT] = &command->object,
        [OPTION_NAMES_DEPENDENCIES] = &command->dependencies,
        [OPTION_NAMES_DUMP_DIR] = &command->dump_dir,
        [OPTION_NAMES_DUMP_BASE] = &command->dump_base,
        [OPTION_NAMES_DUMP_SUFFIX] = &command->dump_suffix,
        [OPTION_SAVES_TEMPS] = &command->temps_place,
        [OPTION_NAMES_MODULE_OUTPUT] = &command->module_output,
        [OPTION_NAMES_MODULE_DIR] = &command->fortran_module_dir,
        [OPTION_NAMES_MAPPER] = &command->module_mapper,
        [OPTION_SETS_LINKER] = &command->linking.linker,
        [OPTION_SETS_LTO] = &command->linking.lto_jobs,
    };
    enum option_action action = option->action;
    if (lists[action])
        strings_add(lists[action], value);
    else if (last_values[action])
        *last_values[action] = value;
    else if (action == OPTION_SETS_LANGUAGE)
        parser->language = chosen_language(value);
    else if (action == OPTION_FORWARDS)
        response_expand(parser->cwd, value, &command->words[option->detail], parser->plan);
    else if (action == OPTION_NAMES_MODULE)
        strings_add(&command->inputs, strchr(value, '=') ? strchr(value, '=') + 1 : value);
    else if (action == OPTION_NAMES_INCLUDES)
        add_includes(command, option->detail, value);
    else if (action == OPTION_NAMES_PREFIXED_INCLUDES && parser->include_prefix)
        strings_adopt(&command->includes[option->detail],
                      mem_format("%s%s", parser->include_prefix, value));
    else if (action == OPTION_NAMES_REPORT)
        add_report(command, value);
    else if (action == OPTION_NAMES_RUN_PATH)
        gcc_add_dirs(&command->linking.run_paths, value);
}

static void take_option(struct gcc_parser *parser, enum dialect dialect, const struct gcc_arg *arg)
{
    const struct gcc_option *option = &arg->option;
    const char *word = arg->word;
    struct plan *plan = parser->plan;
    bool forwards = option->action == OPTION_FORWARDS || option->action == OPTION_FORWARDS_LIST;
    parser->command->flags |= option->flags;
    if (!arg->value && (option->form & VALUE_NEXT))
        plan_run_locally(plan, PLACE_LOCAL, "%s lacks its value", word);
    else if (option->action == OPTION_RUNS_LOCALLY)
        plan_run_locally(plan, PLACE_LOCAL, "%s %s", word, option->why);
    else if (option->action == OPTION_IS_QUERY)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "%s is a query", word);
    else if (forwards && option->detail <= dialect)
        plan_run_locally(plan, PLACE_LOCAL, "%s is nested in another such option", word);
    else if (option->action == OPTION_FORWARDS_LIST)
        forward_list(parser, option->detail, strchr(word, ',') + 1);
    else if (option->action == OPTION_PASSES && !option->flags && !(option->form & VALUE_NEXT))
        parser->command->asks_for_native_cpu |= strstr(word, "=native") != NULL;
    else if (arg->value && *arg->value)
        take_value(parser, option, arg->value);
}

static void take_operand(struct gcc_parser *parser, enum dialect dialect, const char *word)
{
    struct cc_operand operand = {word,
                                 parser->language ? parser->language : language_of_file(word)};
    if (dialect == DIALECT_DRIVER)
        VEC_PUSH(parser->command->operands, operand);
    else if (dialect == DIALECT_LINKER)
        strings_add(&parser->command->linking.files, word);
    else if (dialect == DIALECT_ASSEMBLER && !strcmp(word, "-"))
        plan_run_locally(parser->plan, PLACE_LOCAL_NOW, "the assembler reads standard input");
}

static void parse_words(struct gcc_parser *parser, enum dialect dialect)
{
    const struct strings *words = &parser->command->words[dialect];
    for (size_t i = 0; i < words->count; i++) {
        struct gcc_arg arg = gcc_read_arg(dialect, words->items, i);
        if (arg.is_operand)
            take_operand(parser, dialect, arg.word);
        else
            take_option(parser, dialect, &arg);
        i = arg.last;
    }
}

enum product gcc_product(const struct gcc_command *command)
{
    size_t headers = 0;
    for (size_t i = 0; i < command->operands.count; i++)
        headers += language_is_header(command->operands.items[i].language);
    if (command->scanned_compiler || (command->flags & CC_PREPROCESSED))
        return PRODUCT_SCAN;
    if ((command->flags & CC_PRECOMPILED) || headers)
        return PRODUCT_PRECOMPILED;
    if ((command->flags & CC_PARTITION) && (command->flags & CC_OBJECT))
        return PRODUCT_PARTITION;
    return command->flags & (CC_OBJECT | CC_ASSEMBLY) ? PRODUCT_OBJECT : PRODUCT_LINK;
}

/* CMake runs `clang-scan-deps -format=p1689 -- COMPILER ARGUMENTS`. Returns where the compiler's
 * arguments begin. */
static size_t skip_scanner(struct gcc_command *command, const struct strings *argv,
                           struct plan *plan)
{
    if (!argv->count || !text_starts_with(path_name(argv->items[0]), "clang-scan-deps"))
        return 1;
    size_t at = 1;
    while (at < argv->count && word_is_in(argv->items[at], "-format=* --format=*"))
        at++;
    if (at + 1 >= argv->count || strcmp(argv->items[at], "--") != 0) {
        plan_run_locally(plan, PLACE_LOCAL_NOW, "it is not a plain scan of one compile");
        return argv->count;
    }
    command->scanned_compiler = argv->items[at + 1];
    return at + 2;
}

void gcc_parse(struct gcc_command *command, const struct task *task, struct plan *plan)
{
    *command = (struct gcc_command){0};
    struct gcc_parser parser = {.command = command, .plan = plan, .cwd = task->cwd};
    for (size_t i = skip_scanner(command, &task->argv, plan); i < task->argv.count; i++)
        response_expand(task->cwd, task->argv.items[i], &command->words[DIALECT_DRIVER], plan);
    /* Words are only ever forwarded to a later dialect. */
    for (enum dialect dialect = 0; dialect < DIALECT_LINKER; dialect++)
        parse_words(&parser, dialect);
    command->product = gcc_product(command);
    if (command->product == PRODUCT_LINK)
        parse_words(&parser, DIALECT_LINKER);
}

void gcc_command_free(struct gcc_command *command)
{
    for (size_t i = 0; i < DIALECT_COUNT; i++)
        strings_free(&command->words[i]);
    for (size_t i = 0; i < INCLUDE_RANK_COUNT; i++)
        strings_free(&command->includes[i]);
    free(command->operands.items);
    strings_free(&command->other_outputs);
    strings_free(&command->inputs);
    strings_free(&command->settings);
    strings_free(&command->forced_headers);
    strings_free(&command->input_dirs);
    strings_free(&command->dirs);
    strings_free(&command->tool_dirs);
    strings_free(&command->linking.files);
    strings_free(&command->linking.libraries);
    strings_free(&command->linking.dirs);
    strings_free(&command->linking.run_paths);
}

/* For the cache key */

/* Drivers expand @FILE wherever it stands, and give a meaning of their own to "-". A joined value
 * that begins with a dash may be another option altogether, as -isystem-after is. */
static bool is_ordinary_value(const char *value)
{
    return *value && *value != '@' && *value != '-';
}

/* `values` has commas between. */
static bool are_all_in(const char *values, const char *list)
{
    for (size_t length;; values += length + 1) {
        length = strcspn(values, ",");
        if (!word_part_is_in(values, length, list))
            return false;
        if (!values[length])
            return true;
    }
}

/* Whether the option is of the kind that its row gives. */
static bool has_its_kind(const struct gcc_arg *arg)
{
    const struct gcc_option *option = &arg->option;
    bool is_list = option->action == OPTION_FORWARDS_LIST;
    if (option->form)
        return arg->value && is_ordinary_value(arg->value) && !(is_list && strchr(arg->value, ','));
    /* The ending that a '*' stands for may be a path. A compile ignores those for the linker. */
    if (strchr(arg->word, '/') && !(is_list && option->detail == DIALECT_LINKER))
        return false;
    return !option->key_values || are_all_in(strpbrk(arg->word, ",=") + 1, option->key_values);
}

static void classify_option(struct cache_arg *out, const struct gcc_arg *arg)
{
    if (arg->option.key_kind == ARG_UNKNOWN || !has_its_kind(arg))
        return;
    out->kind = arg->option.key_kind;
    if (arg->value) {
        out->name = arg->name;
        out->value = arg->value;
    }
    if (arg->option.key_name)
        out->name = arg->option.key_name;
}

static void classify_operand(struct cache_args *args, struct cache_arg *arg,
                             const struct language *chosen)
{
    const struct language *language = chosen ? chosen : language_of_file(arg->name);
    if (language->role != LANGUAGE_SOURCE || !is_ordinary_value(arg->name))
        return;
    *arg = (struct cache_arg){ARG_SOURCE, "", arg->name, arg->first, arg->last};
    args->source_count++;
    args->language = language;
    args->has_assembly |= text_starts_with(language->name, "assembler");
    args->has_cxx |= language->is_cxx;
    args->has_fortran |= language_is_fortran(language);
}

void gcc_classify_args(const struct strings *argv, struct cache_args *args)
{
    const struct language *chosen = NULL;
    *args = (struct cache_args){0};
    for (size_t i = 1; i < argv->count; i++) {
        struct gcc_arg arg = gcc_read_arg(DIALECT_DRIVER, argv->items, i);
        struct cache_arg out = {ARG_UNKNOWN, arg.word, "", i, arg.last};
        if (!arg.is_operand)
            classify_option(&out, &arg);
        else if (arg.word[0] == '@' && text_ends_with(arg.word, ".modmap"))
            out = (struct cache_arg){ARG_MODULES, "@", arg.word + 1, i, i};
        else
            classify_operand(args, &out, chosen);
        if (out.kind == ARG_LANGUAGE)
            chosen = chosen_language(out.value);
        VEC_PUSH(args->list, out);
        i = arg.last;
    }
    /* g++ and clang++ take a .c file for C++. */
    args->has_cxx |= argv->count && strstr(argv->items[0], "++");
}

/* Values count as options here, since they may be forwarded. */
bool gcc_stamps_time(const struct strings *argv)
{
    bool is_stamped = false;
    for (size_t i = 0; i < argv->count; i++)
        is_stamped |= gcc_read_arg(DIALECT_DRIVER, argv->items, i).option.stamps_time;
    return (is_stamped && !any_word_holds(argv, "-frandom-seed=")) ||
           any_word_holds(argv, "-ftime-trace") || any_word_holds(argv, "-windows-msvc");
}

/* For a lender of another architecture */

/* The sysroot and the built-in include path are not the lender's compiler's own. */
static bool may_cross(const struct gcc_arg *arg, bool is_apart)
{
    const struct gcc_option *option = &arg->option;
    const char *word = arg->word;
    if (strstr(is_apart ? arg->value : word, "$SYSROOT"))
        return false;
    if (arg->is_operand)
        return word[0] != '@' && word_is_in(language_suffix(word), ".c .cc .cpp .cxx .c++ .C");
    if (is_apart)
        return option->crosses_apart && !strchr("=@", arg->value[0]);
    if (word_is_in(word, "-I- -I=* -isystem=* -isystem-* -iquote=* -idirafter=*"))
        return false;
    /* What follows another comma is another option. */
    if (option->action == OPTION_FORWARDS_LIST && option->detail == DIALECT_PREPROCESSOR &&
        strchr(word + strcspn(arg->name, "*"), ','))
        return false;
    return option->crosses_joined;
}

const char *gcc_needs_architecture(const struct strings *argv)
{
    for (size_t i = 1; i < argv->count; i++) {
        struct gcc_arg arg = gcc_read_arg(DIALECT_DRIVER, argv->items, i);
        if (!may_cross(&arg, arg.last > i))
            return argv->items[arg.option.crosses_apart ? arg.last : i];
        i = arg.last;
    }
    return NULL;
}

/* For logs and predictions. The program may be no compiler, so they trust few options' values. */

/* The kind of the option that argv[at] is the value of; ARG_UNKNOWN if there is none. */
static enum arg_kind kind_of_value(char **argv, size_t at)
{
    struct gcc_arg before = gcc_read_arg(DIALECT_DRIVER, argv, at - 1);
    return before.last == at ? before.option.key_kind : ARG_UNKNOWN;
}

const char *command_source(char **argv)
{
    if (rustc_is_named(argv[0])) {
        const char *source = rustc_source(argv);
        return source && text_ends_with(source, ".rs") ? source : NULL;
    }
    for (size_t i = 1; argv[i]; i++) {
        enum language_role role =
            argv[i][0] == '-' ? LANGUAGE_FOREIGN : language_of_file(argv[i])->role;
        bool is_source =
            role == LANGUAGE_SOURCE || (role == LANGUAGE_MODULE && !language_is_compiled(argv[i]));
        if (is_source && kind_of_value(argv, i) < ARG_SOURCE)
            return argv[i];
    }
    return NULL;
}

const char *command_output(char **argv)
{
    const char *output = "";
    for (size_t i = 1; argv[i]; i++)
        if (kind_of_value(argv, i) == ARG_OBJECT)
            output = argv[i];
    return output;
}

bool command_compiles(char **argv)
{
    unsigned flags = 0;
    for (size_t i = 1; argv[i] && !rustc_is_named(argv[0]); i++)
        flags |= gcc_read_arg(DIALECT_DRIVER, argv, i).option.flags;
    return !(flags & (CC_PREPROCESSED | CC_ONLY_DEPENDENCIES)) &&
           ((flags & (CC_OBJECT | CC_ASSEMBLY)) || command_source(argv));
}
