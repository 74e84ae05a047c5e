/* Reads rustc's command line and messages. */
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/policy/language.h"

enum rustc_value {
    NO_VALUE,
    PLAIN_VALUE,
    PATH_VALUE,
    KEYED_PATH_VALUE, /* [KEY=]PATH */
};

static const struct rustc_option_row {
    const char *name, *alias;
    enum rustc_value value;
} rows[] = {
    {"-g", NULL, NO_VALUE},
    {"-O", NULL, NO_VALUE},
    {"--test", NULL, NO_VALUE},
    {"--help", "-h", NO_VALUE},
    {"--verbose", "-v", NO_VALUE},
    {"--version", "-V", NO_VALUE},
    {"-A", "--allow", PLAIN_VALUE},
    {"-C", "--codegen", PLAIN_VALUE},
    {"-D", "--deny", PLAIN_VALUE},
    {"-F", "--forbid", PLAIN_VALUE},
    {"-W", "--warn", PLAIN_VALUE},
    {"-Z", NULL, PLAIN_VALUE},
    {"-l", NULL, PLAIN_VALUE},
    {"--cap-lints", NULL, PLAIN_VALUE},
    {"--cfg", NULL, PLAIN_VALUE},
    {"--check-cfg", NULL, PLAIN_VALUE},
    {"--color", NULL, PLAIN_VALUE},
    {"--crate-name", NULL, PLAIN_VALUE},
    {"--crate-type", NULL, PLAIN_VALUE},
    {"--diagnostic-width", NULL, PLAIN_VALUE},
    {"--edition", NULL, PLAIN_VALUE},
    {"--emit", NULL, PLAIN_VALUE},
    {"--error-format", NULL, PLAIN_VALUE},
    {"--explain", NULL, PLAIN_VALUE},
    {"--force-warn", NULL, PLAIN_VALUE},
    {"--json", NULL, PLAIN_VALUE},
    {"--print", NULL, PLAIN_VALUE},
    {"--remap-path-prefix", NULL, PLAIN_VALUE},
    {"--remap-path-scope", NULL, PLAIN_VALUE},
    {"--target", NULL, PLAIN_VALUE},
    {"-o", NULL, PATH_VALUE},
    {"--out-dir", NULL, PATH_VALUE},
    {"--sysroot", NULL, PATH_VALUE},
    {"-L", NULL, KEYED_PATH_VALUE},
    {"--extern", NULL, KEYED_PATH_VALUE},
};

/* What follows the option's name in `word`; NULL if that is another option. */
static const char *rest_after(const char *word, const char *name, bool has_value)
{
    if (!name || !text_starts_with(word, name))
        return NULL;
    const char *rest = word + strlen(name);
    return !*rest || (has_value && (name[1] != '-' || *rest == '=')) ? rest : NULL;
}

static const char *path_in(const struct rustc_option_row *row, const char *value)
{
    const char *equals = strchr(value, '=');
    if (row->value != KEYED_PATH_VALUE)
        return row->value == PATH_VALUE ? value : NULL;
    if (!strcmp(row->name, "--extern"))
        return equals ? equals + 1 : NULL;
    return word_is_in(value, "dependency=* crate=* native=* framework=* all=*") ? equals + 1
                                                                                : value;
}

bool rustc_next_arg(char *const *argv, size_t *at, struct rustc_arg *arg)
{
    if (!argv || !argv[*at] || !argv[*at + 1])
        return false;
    const char *word = argv[++*at];
    bool is_operand = !strchr("-@+", word[0]) || !word[0] || !strcmp(word, "-");
    *arg = (struct rustc_arg){is_operand ? "" : NULL, word, is_operand ? word : NULL};
    for (const struct rustc_option_row *row = rows; !arg->name && row < rows + COUNT_OF(rows);
         row++) {
        const char *rest = rest_after(word, row->name, row->value);
        if (!rest && !(rest = rest_after(word, row->alias, row->value)))
            continue;
        arg->name = row->name;
        arg->value = *rest                         ? rest + (word[1] == '-')
                     : row->value && argv[*at + 1] ? argv[++*at]
                                                   : "";
        arg->path = path_in(row, arg->value);
    }
    return true;
}

bool rustc_arg_is(const struct rustc_arg *arg, const char *name)
{
    return arg->name && !strcmp(arg->name, name);
}

const char *rustc_option(char *const *argv, const char *name, const char *prefix)
{
    const char *found = NULL;
    struct rustc_arg arg;
    for (size_t at = 0; rustc_next_arg(argv, &at, &arg);)
        if (rustc_arg_is(&arg, name) && text_starts_with(arg.value, prefix))
            found = arg.value + strlen(prefix);
    return found;
}

const char *rustc_source(char *const *argv)
{
    struct rustc_arg arg;
    for (size_t at = 0; rustc_next_arg(argv, &at, &arg);)
        if (rustc_arg_is(&arg, ""))
            return arg.value;
    return NULL;
}

bool rustc_emits_link(char *const *argv)
{
    const char *kinds = rustc_option(argv, "--emit", "");
    return !kinds || strstr(kinds, "link");
}

void rustc_dependency_dirs(char *const *argv, struct strings *dirs)
{
    struct rustc_arg arg;
    struct strings others = {0};
    for (size_t at = 0; rustc_next_arg(argv, &at, &arg);)
        if (rustc_arg_is(&arg, "-L") && !text_starts_with(arg.value, "dependency="))
            strings_add(&others, arg.path);
    for (size_t at = 0; rustc_next_arg(argv, &at, &arg);)
        if (rustc_arg_is(&arg, "-L") && !strings_contain(&others, arg.path))
            strings_add(dirs, arg.path);
    strings_free(&others);
}

bool rustc_is_data_file(const char *path)
{
    return !word_is_in(language_suffix(path), ".rs .toml .rmeta .rlib .so .a .o .d") &&
           !strstr(path_name(path), ".so.") && !(path[0] == '/' && access_is_system_path(path));
}

bool rustc_is_named(const char *program)
{
    return word_is_in(path_name(program), "rustc rustc-*");
}

bool rustc_withholds(const struct strings *env, const char *name)
{
    const char *names = strings_value(env, RUSTC_WITHHELD);
    return names && word_is_in(name, names);
}

struct span rustc_metadata_notice(struct span messages)
{
    static const char end[] = "\"emit\":\"metadata\"}\n";
    const uint8_t *found =
        messages.size ? memmem(messages.data, messages.size, end, strlen(end)) : NULL;
    if (!found)
        return (struct span){0};
    const uint8_t *before = memrchr(messages.data, '\n', (size_t)(found - messages.data));
    const uint8_t *start = before ? before + 1 : messages.data;
    return span_of(start, (size_t)(found - start) + strlen(end));
}

bool rustc_is_notice(const char *line)
{
    return word_is_in(line, "{\"artifact\":* {\"$message_type\":\"artifact\",*");
}
