#include "toolchain/compiler/gcc.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/compiler/plan_reason.h"
#include "toolchain/compiler/response_file.h"

struct parser {
    struct gcc_command *command;
    struct plan *plan;
    const char *cwd;
    const struct language *language; /* from -x, or NULL */
    const char *include_prefix;
};

static void forward_list(struct parser *parser, enum dialect dialect, const char *list)
{
    char *copy = mem_copy_text(list), *rest = copy;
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

void command_add_dirs(struct strings *dirs, const char *list)
{
    while (*(list += strspn(list, ":"))) {
        size_t length = strcspn(list, ":");
        strings_adopt(dirs, mem_copy_bytes(list, length));
        list += length;
    }
}

static void take_for_link(struct linking *linking, enum option_action action, const char *value)
{
    if (action == OPTION_NAMES_LIBRARY)
        strings_add(&linking->libraries, value);
    else if (action == OPTION_NAMES_LIBRARY_DIR)
        strings_add(&linking->dirs, value);
    else if (action == OPTION_NAMES_RUN_PATH)
        command_add_dirs(&linking->run_paths, value);
    else if (action == OPTION_NAMES_LINK_INPUT)
        strings_add(&linking->files, value);
    else if (action == OPTION_SETS_LINKER)
        linking->linker = value;
    else if (action == OPTION_SETS_LTO)
        linking->lto_jobs = value;
}

static void take_output(struct gcc_command *command, enum option_action action, const char *value)
{
    switch (action) {
    case OPTION_NAMES_OBJECT:
        command->object = value;
        break;
    case OPTION_NAMES_DEPENDENCIES:
        command->dependencies = value;
        break;
    case OPTION_NAMES_OUTPUT:
        strings_add(&command->other_outputs, value);
        break;
    case OPTION_NAMES_REPORT:
        add_report(command, value);
        break;
    case OPTION_NAMES_DUMP_DIR:
        command->dump_dir = value;
        break;
    case OPTION_NAMES_DUMP_BASE:
        command->dump_base = value;
        break;
    case OPTION_NAMES_DUMP_SUFFIX:
        command->dump_suffix = value;
        break;
    case OPTION_SAVES_TEMPS:
        command->temps_place = value;
        break;
    case OPTION_NAMES_MODULE_OUTPUT:
        command->module_output = value;
        break;
    case OPTION_NAMES_MAPPER:
        command->module_mapper = value;
        break;
    default:
        take_for_link(&command->linking, action, value);
    }
}

static void take_value(struct parser *parser, const struct cc_option *option, const char *value)
{
    struct gcc_command *command = parser->command;
    switch (option->action) {
    case OPTION_SETS_LANGUAGE:
        parser->language = strcmp(value, "none") != 0 ? language_named(value) : NULL;
        break;
    case OPTION_FORWARDS:
        response_expand(parser->cwd, value, &command->words[option->detail], parser->plan);
        break;
    case OPTION_FORWARDS_LIST:
        forward_list(parser, option->detail, value);
        break;
    case OPTION_NAMES_INPUT:
        strings_add(&command->inputs, value);
        break;
    case OPTION_NAMES_MODULE:
        strings_add(&command->inputs, strchr(value, '=') ? strchr(value, '=') + 1 : value);
        break;
    case OPTION_NAMES_SETTINGS:
        strings_add(&command->settings, value);
        break;
    case OPTION_NAMES_HEADER:
        strings_add(&command->forced_headers, value);
        break;
    case OPTION_NAMES_DIR:
        strings_add(&command->dirs, value);
        break;
    case OPTION_NAMES_INPUT_DIR:
        strings_add(&command->input_dirs, value);
        break;
    case OPTION_NAMES_INCLUDES:
        add_includes(command, option->detail, value);
        break;
    case OPTION_NAMES_PREFIX:
        parser->include_prefix = value;
        break;
    case OPTION_NAMES_PREFIXED_INCLUDES:
        if (parser->include_prefix)
            strings_adopt(&command->includes[option->detail],
                          mem_format("%s%s", parser->include_prefix, value));
        break;
    default:
        take_output(command, option->action, value);
    }
}

static void take_option(struct parser *parser, enum dialect dialect, const struct cc_option *option,
                        const char *word, const char *value)
{
    bool forwards = option->action == OPTION_FORWARDS || option->action == OPTION_FORWARDS_LIST;
    parser->command->flags |= option->flags;
    if (option->action == OPTION_STAYS_HOME)
        plan_run_locally(parser->plan, PLACE_LOCAL, "%s %s", word, option->why);
    else if (option->action == OPTION_IS_QUERY)
        plan_run_locally(parser->plan, PLACE_LOCAL_NOW, "%s is a query", word);
    else if (forwards && option->detail <= dialect)
        plan_run_locally(parser->plan, PLACE_LOCAL, "%s is nested in another such option", word);
    else if (value && *value)
        take_value(parser, option, value);
}

static void take_operand(struct parser *parser, enum dialect dialect, const char *word)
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

static const struct cc_option *find(enum dialect dialect, const char *word, const char **value)
{
    const struct cc_option *option = option_find(dialect, word, value);
    if (option || dialect == DIALECT_LINKER || !text_starts_with(word, "--"))
        return option;
    /* gcc reads an unknown --name as -fname. */
    char *respelled = mem_format("-f%s", word + 2);
    option = option_find(dialect, respelled, value);
    if (*value)
        *value = word + (*value - respelled);
    free(respelled);
    return option;
}

static void parse_words(struct parser *parser, enum dialect dialect)
{
    const struct strings *words = &parser->command->words[dialect];
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *value;
        if (word[0] != '-' || !word[1]) {
            take_operand(parser, dialect, word);
            continue;
        }
        const struct cc_option *option = find(dialect, word, &value);
        if (!option) {
            parser->command->asks_for_native_cpu |= strstr(word, "=native") != NULL;
            continue;
        }
        if (!value && (option->form & VALUE_NEXT)) {
            if (i + 1 < words->count)
                value = words->items[++i];
            else
                plan_run_locally(parser->plan, PLACE_LOCAL, "%s lacks its value", word);
        }
        take_option(parser, dialect, option, word, value);
    }
}

enum product command_product(const struct gcc_command *command)
{
    size_t headers = 0;
    for (size_t i = 0; i < command->operands.count; i++)
        headers += language_is_header(command->operands.items[i].language);
    if (command->scanned_compiler || (command->flags & CC_PREPROCESSED))
        return PRODUCT_SCAN;
    if ((command->flags & CC_PRECOMPILED) || headers)
        return PRODUCT_PRECOMPILED;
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
    while (at < argv->count && (text_starts_with(argv->items[at], "-format=") ||
                                text_starts_with(argv->items[at], "--format=")))
        at++;
    if (at + 1 >= argv->count || strcmp(argv->items[at], "--") != 0) {
        plan_run_locally(plan, PLACE_LOCAL_NOW, "it is not a plain scan of one compile");
        return argv->count;
    }
    command->scanned_compiler = argv->items[at + 1];
    return at + 2;
}

void command_parse(struct gcc_command *command, const struct task *task, struct plan *plan)
{
    *command = (struct gcc_command){0};
    struct parser parser = {.command = command, .plan = plan, .cwd = task->cwd};
    for (size_t i = skip_scanner(command, &task->argv, plan); i < task->argv.count; i++)
        response_expand(task->cwd, task->argv.items[i], &command->words[DIALECT_DRIVER], plan);
    /* Words are only ever forwarded to a later dialect. */
    for (enum dialect dialect = 0; dialect < DIALECT_LINKER; dialect++)
        parse_words(&parser, dialect);
    command->product = command_product(command);
    if (command->product == PRODUCT_LINK)
        parse_words(&parser, DIALECT_LINKER);
}

void command_free(struct gcc_command *command)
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
