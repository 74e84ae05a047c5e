#include "toolchain/cache/args.h"

#include <stdlib.h>
#include <string.h>

#include "toolchain/cache/portable_options.h"
#include "toolchain/compiler/options.h"

struct meaning {
    const char *spelling;
    enum word_kind kind;
    const char *name; /* if it is an alias */
};

/* Spelled as option_find names them. */
static const struct meaning with_values[] = {
    {"-D", WORD_MACRO, NULL},
    {"--define-macro", WORD_MACRO, "-D"},
    {"-U", WORD_MACRO, NULL},
    {"--undefine-macro", WORD_MACRO, "-U"},
    {"-I", WORD_INCLUDES, NULL},
    {"--include-directory", WORD_INCLUDES, "-I"},
    {"-iquote", WORD_INCLUDES, NULL},
    {"-isystem", WORD_INCLUDES, NULL},
    {"-idirafter", WORD_INCLUDES, NULL},
    {"--include-directory-after", WORD_INCLUDES, "-idirafter"},
    {"-o", WORD_OBJECT, NULL},
    {"--output", WORD_OBJECT, "-o"},
    {"-MF", WORD_DEPENDENCY_FILE, NULL},
    {"-MT", WORD_TARGET, NULL},
    {"-MQ", WORD_TARGET, NULL},
    {"-include", WORD_HEADER, NULL},
    {"--include", WORD_HEADER, "-include"},
    {"-imacros", WORD_HEADER, NULL},
    {"--imacros", WORD_HEADER, "-imacros"},
    {"-x", WORD_LANGUAGE, NULL},
    {"--language", WORD_LANGUAGE, "-x"},
    {"--sysroot", WORD_SYSROOT, NULL},
    {"-isysroot", WORD_SYSROOT, NULL},
    {"-target", WORD_PLAIN, NULL},
    {"--param", WORD_PLAIN, "--param="},
    {"--std", WORD_PLAIN, "-std="},
    {"-G", WORD_PLAIN, NULL},
    {"-L", WORD_PLAIN, NULL},
    {"-l", WORD_PLAIN, NULL},
};

static const struct meaning prefixes[] = {
    {"-ffile-prefix-map=", WORD_MAP, NULL},    {"-fdebug-prefix-map=", WORD_MAP, NULL},
    {"-fmacro-prefix-map=", WORD_MAP, NULL},   {"-Wp,-MD,", WORD_DEPENDENCY_FILE, NULL},
    {"-Wp,-MMD,", WORD_DEPENDENCY_FILE, NULL}, {"-std=", WORD_PLAIN, NULL},
    {"--std=", WORD_PLAIN, "-std="},           {"--param=", WORD_PLAIN, NULL},
    {"-frandom-seed=", WORD_PLAIN, NULL},      {"-fmodule-mapper=", WORD_MODULES, NULL},
};

static const struct meaning whole_words[] = {
    {"-c", WORD_STAGE, NULL},
    {"--compile", WORD_STAGE, "-c"},
    {"-S", WORD_STAGE, NULL},
    {"--assemble", WORD_STAGE, "-S"},
    {"-pipe", WORD_PIPE, NULL},
    {"-MD", WORD_DEPENDENCIES, NULL},
    {"-MMD", WORD_DEPENDENCIES, NULL},
    {"-MP", WORD_DEPENDENCIES, NULL},
    {"-fmodules-ts", WORD_MODULES, NULL},
    {"-fdeps-format=p1689r5", WORD_MODULES, NULL},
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

static void mean(struct word *word, const struct meaning *meaning, const char *value)
{
    word->kind = meaning->kind;
    word->name = meaning->name ? meaning->name : meaning->spelling;
    word->value = value;
}

/* Drivers expand @FILE wherever it stands, and give a meaning of their own to "-". A joined value
 * that begins with a dash may be another option altogether, as -isystem-after is. */
static bool is_ordinary_value(const char *value)
{
    return *value && *value != '@' && *value != '-';
}

static bool read_with_value(struct word *word, const struct strings *argv)
{
    const char *value;
    const struct cc_option *option = option_find(DIALECT_DRIVER, word->name, &value);
    if (!option)
        return false;
    if (!value && (option->form & VALUE_NEXT) && word->last + 1 < argv->count)
        value = argv->items[++word->last];
    const struct meaning *meaning = find(with_values, COUNT_OF(with_values), option->name, false);
    if (meaning && value && is_ordinary_value(value))
        mean(word, meaning, value);
    return meaning || word->last != word->first;
}

static void read_option(struct word *word, const struct strings *argv)
{
    const char *text = word->name;
    const struct meaning *meaning;
    if ((meaning = find(whole_words, COUNT_OF(whole_words), text, false))) {
        mean(word, meaning, "");
    } else if ((meaning = find(prefixes, COUNT_OF(prefixes), text, true))) {
        const char *value = text + strlen(meaning->spelling);
        if (is_ordinary_value(value) && !(text_starts_with(text, "-Wp,") && strchr(value, ',')))
            mean(word, meaning, value);
    } else if (!read_with_value(word, argv)) {
        if (harmless_but_for_debug(text))
            word->kind = WORD_DEBUG;
        else if (harmless_but_for_paths(text))
            word->kind = WORD_SANITIZER;
        else if (harmless_option(text))
            word->kind = WORD_PLAIN;
    }
}

static void read_operand(struct words *words, struct word *word, const struct language *chosen)
{
    const struct language *language = chosen ? chosen : language_of_file(word->name);
    if (language->role != LANGUAGE_SOURCE || !is_ordinary_value(word->name))
        return;
    *word = (struct word){WORD_SOURCE, "", word->name, word->first, word->last};
    words->source_count++;
    words->language = language;
    words->has_assembly |= text_starts_with(language->name, "assembler");
    words->has_cxx |= language->is_cxx;
}

void words_read(struct words *words, const struct strings *argv)
{
    const struct language *chosen = NULL;
    *words = (struct words){0};
    for (size_t i = 1; i < argv->count; i++) {
        struct word word = {WORD_UNKNOWN, argv->items[i], "", i, i};
        if (word.name[0] == '-' && word.name[1])
            read_option(&word, argv);
        else if (word.name[0] == '@' && text_ends_with(word.name, ".modmap"))
            word = (struct word){WORD_MODULES, "@", word.name + 1, i, i};
        else
            read_operand(words, &word, chosen);
        if (word.kind == WORD_LANGUAGE)
            chosen = strcmp(word.value, "none") != 0 ? language_named(word.value) : NULL;
        VEC_PUSH(words->list, word);
        i = word.last;
    }
    /* g++ and clang++ take a .c file for C++. */
    words->has_cxx |= argv->count && strstr(argv->items[0], "++");
}

bool words_have(const struct words *words, enum word_kind kind, const char *name)
{
    for (size_t i = 0; i < words->list.count; i++) {
        const struct word *word = &words->list.items[i];
        if (word->kind == kind && (!name || !strcmp(word->name, name)))
            return true;
    }
    return false;
}

bool word_names_module_map(const struct word *word)
{
    return word->kind == WORD_MODULES && *word->value;
}

bool word_is_path(const struct word *word)
{
    return word->kind >= WORD_SOURCE;
}

void words_free(struct words *words)
{
    free(words->list.items);
    *words = (struct words){0};
}
