#include "toolchain/compiler/cache_args.h"

#include <stdlib.h>
#include <string.h>

#include "toolchain/cache/portable_options.h"
#include "toolchain/compiler/gcc_options.h"

struct meaning {
    const char *spelling;
    enum arg_kind kind;
    const char *name; /* if it is an alias */
};

/* Spelled as option_find names them. */
static const struct meaning with_values[] = {
    {"-D", ARG_MACRO, NULL},
    {"--define-macro", ARG_MACRO, "-D"},
    {"-U", ARG_MACRO, NULL},
    {"--undefine-macro", ARG_MACRO, "-U"},
    {"-I", ARG_INCLUDES, NULL},
    {"--include-directory", ARG_INCLUDES, "-I"},
    {"-iquote", ARG_INCLUDES, NULL},
    {"-isystem", ARG_INCLUDES, NULL},
    {"-idirafter", ARG_INCLUDES, NULL},
    {"--include-directory-after", ARG_INCLUDES, "-idirafter"},
    {"-o", ARG_OBJECT, NULL},
    {"--output", ARG_OBJECT, "-o"},
    {"-MF", ARG_DEPENDENCY_FILE, NULL},
    {"-MT", ARG_TARGET, NULL},
    {"-MQ", ARG_TARGET, NULL},
    {"-include", ARG_HEADER, NULL},
    {"--include", ARG_HEADER, "-include"},
    {"-imacros", ARG_HEADER, NULL},
    {"--imacros", ARG_HEADER, "-imacros"},
    {"-x", ARG_LANGUAGE, NULL},
    {"--language", ARG_LANGUAGE, "-x"},
    {"--sysroot", ARG_SYSROOT, NULL},
    {"-isysroot", ARG_SYSROOT, NULL},
    {"-target", ARG_PLAIN, NULL},
    {"--param", ARG_PLAIN, "--param="},
    {"--std", ARG_PLAIN, "-std="},
    {"-G", ARG_PLAIN, NULL},
    {"-L", ARG_PLAIN, NULL},
    {"-l", ARG_PLAIN, NULL},
};

static const struct meaning prefixes[] = {
    {"-ffile-prefix-map=", ARG_MAP, NULL},    {"-fdebug-prefix-map=", ARG_MAP, NULL},
    {"-fmacro-prefix-map=", ARG_MAP, NULL},   {"-Wp,-MD,", ARG_DEPENDENCY_FILE, NULL},
    {"-Wp,-MMD,", ARG_DEPENDENCY_FILE, NULL}, {"-std=", ARG_PLAIN, NULL},
    {"--std=", ARG_PLAIN, "-std="},           {"--param=", ARG_PLAIN, NULL},
    {"-frandom-seed=", ARG_PLAIN, NULL},      {"-fmodule-mapper=", ARG_MODULES, NULL},
};

static const struct meaning whole_words[] = {
    {"-c", ARG_STAGE, NULL},
    {"--compile", ARG_STAGE, "-c"},
    {"-S", ARG_STAGE, NULL},
    {"--assemble", ARG_STAGE, "-S"},
    {"-pipe", ARG_PIPE, NULL},
    {"-MD", ARG_DEPENDENCIES, NULL},
    {"-MMD", ARG_DEPENDENCIES, NULL},
    {"-MP", ARG_DEPENDENCIES, NULL},
    {"-fmodules-ts", ARG_MODULES, NULL},
    {"-fdeps-format=p1689r5", ARG_MODULES, NULL},
};

static const struct meaning *find(const struct meaning *table, size_t count, const char *text,
                                  bool by_prefix)
{
    for (size_t i = 0; i < count; i++)
        if (by_prefix ? text_starts_with(text, table[i].spelling)
                      : !strcmp(text, table[i].spelling))
            return &table[i];
    return NULL;
}

static void mean(struct cache_arg *arg, const struct meaning *meaning, const char *value)
{
    arg->kind = meaning->kind;
    arg->name = meaning->name ? meaning->name : meaning->spelling;
    arg->value = value;
}

/* Drivers expand @FILE wherever it stands, and give a meaning of their own to "-". A joined value
 * that begins with a dash may be another option altogether, as -isystem-after is. */
static bool is_ordinary_value(const char *value)
{
    return *value && *value != '@' && *value != '-';
}

static bool read_with_value(struct cache_arg *arg, const struct strings *argv)
{
    const char *value;
    const struct cc_option *option = option_find(DIALECT_DRIVER, arg->name, &value);
    if (!option)
        return false;
    if (!value && (option->form & VALUE_NEXT) && arg->last + 1 < argv->count)
        value = argv->items[++arg->last];
    const struct meaning *meaning = find(with_values, COUNT_OF(with_values), option->name, false);
    if (meaning && value && is_ordinary_value(value))
        mean(arg, meaning, value);
    return meaning || arg->last != arg->first;
}

static void read_option(struct cache_arg *arg, const struct strings *argv)
{
    const char *text = arg->name;
    const struct meaning *meaning;
    if ((meaning = find(whole_words, COUNT_OF(whole_words), text, false))) {
        mean(arg, meaning, "");
    } else if ((meaning = find(prefixes, COUNT_OF(prefixes), text, true))) {
        const char *value = text + strlen(meaning->spelling);
        if (is_ordinary_value(value) && !(text_starts_with(text, "-Wp,") && strchr(value, ',')))
            mean(arg, meaning, value);
    } else if (!read_with_value(arg, argv)) {
        if (harmless_but_for_debug(text))
            arg->kind = ARG_DEBUG;
        else if (harmless_but_for_paths(text))
            arg->kind = ARG_SANITIZER;
        else if (harmless_option(text))
            arg->kind = ARG_PLAIN;
    }
}

static void read_operand(struct cache_args *args, struct cache_arg *arg,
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
}

void args_read(struct cache_args *args, const struct strings *argv)
{
    const struct language *chosen = NULL;
    *args = (struct cache_args){0};
    for (size_t i = 1; i < argv->count; i++) {
        struct cache_arg arg = {ARG_UNKNOWN, argv->items[i], "", i, i};
        if (arg.name[0] == '-' && arg.name[1])
            read_option(&arg, argv);
        else if (arg.name[0] == '@' && text_ends_with(arg.name, ".modmap"))
            arg = (struct cache_arg){ARG_MODULES, "@", arg.name + 1, i, i};
        else
            read_operand(args, &arg, chosen);
        if (arg.kind == ARG_LANGUAGE)
            chosen = strcmp(arg.value, "none") != 0 ? language_named(arg.value) : NULL;
        VEC_PUSH(args->list, arg);
        i = arg.last;
    }
    /* g++ and clang++ take a .c file for C++. */
    args->has_cxx |= argv->count && strstr(argv->items[0], "++");
}

bool args_have(const struct cache_args *args, enum arg_kind kind, const char *name)
{
    for (size_t i = 0; i < args->list.count; i++) {
        const struct cache_arg *arg = &args->list.items[i];
        if (arg->kind == kind && (!name || !strcmp(arg->name, name)))
            return true;
    }
    return false;
}

bool arg_names_module_map(const struct cache_arg *arg)
{
    return arg->kind == ARG_MODULES && *arg->value;
}

bool arg_is_path(const struct cache_arg *arg)
{
    return arg->kind >= ARG_SOURCE;
}

void args_free(struct cache_args *args)
{
    free(args->list.items);
    *args = (struct cache_args){0};
}
