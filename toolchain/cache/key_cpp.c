/* The loose key. Equal output alone would not show that two commands compile alike: the same tokens
 * give other warnings and columns when they come from another macro. gcc's -dU names every macro
 * that is expanded or tested, pasted or not, and so the rest can go. For clang see clang_macros.h.
 */
#include "toolchain/cache/key.h"

#include <string.h>

#include "toolchain/cache/clang_macros.h"
#include "toolchain/cache/cpp_scan.h"
#include "toolchain/cache/portable_options.h"

static const char languages[] = "c c++ objective-c objective-c++ assembler-with-cpp ";

static bool is_gcc(const struct footing *footing)
{
    return footing->terms->family == COMPILER_GCC;
}

static bool has_known_variables(const struct task *task)
{
    for (size_t i = 0; i < task->env.count; i++)
        if (footing_is_keyed(task->env.items[i]) && !harmless_variable(task->env.items[i]))
            return false;
    return true;
}

static bool can_loosen(const struct footing *footing)
{
    const struct words *words = &footing->words;
    if (!footing->terms->may_loosen || footing->terms->family == COMPILER_UNKNOWN ||
        words->source_count != 1 || !words_have(words, WORD_STAGE, NULL) ||
        words_have(words, WORD_UNKNOWN, NULL) || !has_known_variables(footing->task))
        return false;
    /* recipe_loose_covers knows a hint by its option's name. */
    if (strings_contain(&footing->task->argv, "-fno-diagnostics-show-option"))
        return false;
    /* gcc would write a scan of the modules. For clang, see draw_up.c. */
    if (is_gcc(footing) && words_have(words, WORD_MODULES, NULL))
        return false;
    /* The first two record every macro, and the output of the third is thrown away. */
    if (words_have(words, WORD_DEBUG, "-g3") || words_have(words, WORD_DEBUG, "-ggdb3") ||
        words_have(words, WORD_HEADER, "-imacros"))
        return false;
    /* clang takes a precompiled header for -include without a sign of it in the output. */
    if (!is_gcc(footing) && words_have(words, WORD_HEADER, NULL))
        return false;
    return harmless_list_has(languages, words->language->name, strlen(words->language->name));
}

static bool is_about_output(const struct word *word)
{
    return word->kind == WORD_STAGE || word->kind == WORD_PIPE || word->kind == WORD_OBJECT ||
           word->kind == WORD_DEPENDENCIES || word->kind == WORD_DEPENDENCY_FILE ||
           word->kind == WORD_TARGET;
}

/* The name of a macro that may be left out if nothing uses it; else empty. The compiler itself may
 * look at a reserved one. */
static struct span optional_macro(const struct footing *footing, const struct word *word)
{
    const char *value = word->value;
    struct span name = span_of(value, preprocessed_name_length(value, strlen(value)));
    bool is_optional = word->kind == WORD_MACRO && value[0] != '_' &&
                       strchr("=(", value[name.size]) && !strpbrk(value, "\r\n") &&
                       !text_ends_with(value, "\\") &&
                       (is_gcc(footing) || clang_macros_is_optional(&footing->words, word, name));
    return is_optional ? name : span_of(value, 0);
}

static void watch_clang_macros(const struct footing *footing, struct strings *argv)
{
    struct strings names = {0};
    for (size_t i = 0; i < footing->words.list.count; i++) {
        struct span name = optional_macro(footing, &footing->words.list.items[i]);
        if (name.size)
            strings_adopt(&names, mem_copy_bytes(name.data, name.size));
    }
    clang_macros_watch(&names, argv);
    strings_free(&names);
}

static void add_clang_options(const struct footing *footing, struct strings *argv)
{
    const struct words *words = &footing->words;
    strings_add(argv, "-Qunused-arguments");
    if (clang_macros_can_watch(words))
        watch_clang_macros(footing, argv);
    if (!preprocessed_has_rule(footing))
        return;
    /* -MMD wins over -MD, as it does in the compile. */
    bool skips_system = words_have(words, WORD_DEPENDENCIES, "-MMD") ||
                        words_have(words, WORD_DEPENDENCY_FILE, "-Wp,-MMD,");
    strings_add(argv, skips_system ? "-MMD" : "-MD");
    strings_add(argv, "-MF-");
    strings_add(argv, "-MT" PREPROCESSED_TARGET);
}

static void write_command(const struct footing *footing, struct strings *argv)
{
    char *const *given = footing->task->argv.items;
    strings_add(argv, given[0]);
    for (size_t i = 0; i < footing->words.list.count; i++) {
        const struct word *word = &footing->words.list.items[i];
        for (size_t at = word->first; !is_about_output(word) && at <= word->last; at++)
            strings_add(argv, given[at]);
    }
    strings_add(argv, "-E");
    if (is_gcc(footing)) {
        strings_add(argv, "-dU");
        strings_add(argv, "-fpch-preprocess");
    } else {
        add_clang_options(footing, argv);
    }
}

bool recipe_preprocessor(const struct task *task, const struct terms *terms, struct strings *argv)
{
    struct footing footing;
    footing_start(&footing, task, terms);
    bool can = can_loosen(&footing);
    if (can)
        write_command(&footing, argv);
    footing_free(&footing);
    return can;
}

static bool is_left_out(const struct footing *footing, const struct preprocessed *scan,
                        const struct word *word)
{
    /* Line markers show what the include directories supplied. Assembly may name its temporary
     * file. */
    if (word->kind == WORD_INCLUDES || (word->kind == WORD_PIPE && !footing->words.has_assembly))
        return true;
    struct span name = optional_macro(footing, word);
    return name.size && !scan->hides_macros && table_get(&scan->unseen, name);
}

static void hash_word(const struct footing *footing, const struct word *word, struct hasher *hasher)
{
    const char *name = word->name;
    /* gcc's debug information records how this one was spelled. */
    if (!strcmp(name, "-O") && !(is_gcc(footing) && words_have(&footing->words, WORD_DEBUG, NULL)))
        name = "-O1";
    footing_hash_number(hasher, word->kind);
    hasher_add_field(hasher, span_of_text(name));
    footing_hash_value(footing, word, hasher);
}

static void judge(struct footing *footing, const struct preprocessed *scan, struct span errors)
{
    for (size_t i = 0; i < footing->words.list.count; i++)
        if (!is_left_out(footing, scan, &footing->words.list.items[i]))
            footing_judge_word(footing, &footing->words.list.items[i]);
    /* Line markers escape some bytes, and the root could then go unnoticed. */
    footing->is_tied |= !footing_root_is_plain(footing) ||
                        span_holds(errors, footing->terms->root) ||
                        footing_sanitizer_names_root(footing) ||
                        (footing_may_name_lambdas(footing) && scan->uses_function_names);
}

static struct recipe make_key(const struct footing *footing, const struct preprocessed *scan,
                              struct span errors)
{
    struct hasher hasher;
    footing_hash_start(footing, "mesh loose recipe 1", &hasher);
    hasher_add(&hasher, span_of(&scan->digest, sizeof scan->digest));
    hasher_add_field(&hasher, errors);
    for (size_t i = 0; i < footing->words.list.count; i++)
        if (!is_left_out(footing, scan, &footing->words.list.items[i]))
            hash_word(footing, &footing->words.list.items[i], &hasher);
    return footing_finish(footing, &hasher);
}

static bool loosen(struct footing *footing, struct span out, struct span errors,
                   struct recipe *loose)
{
    struct preprocessed scan = {0};
    for (size_t i = 0; i < footing->words.list.count; i++) {
        struct span name = optional_macro(footing, &footing->words.list.items[i]);
        if (name.size && (is_gcc(footing) || clang_macros_is_unused(errors, name)))
            preprocessed_watch(&scan, name);
    }
    preprocessed_scan(&scan, footing, out);
    bool is_loose = !scan.hides_inputs;
    if (is_loose) {
        judge(footing, &scan, errors);
        *loose = make_key(footing, &scan, errors);
    }
    preprocessed_free(&scan);
    return is_loose;
}

bool recipe_loose(const struct task *task, const struct terms *terms, struct span out,
                  struct span errors, struct recipe *loose)
{
    struct footing footing;
    footing_start(&footing, task, terms);
    bool is_loose = out.size && can_loosen(&footing) && loosen(&footing, out, errors, loose);
    footing_free(&footing);
    return is_loose;
}

bool recipe_loose_covers(struct span messages)
{
    /* gcc offers any macro as a better spelling, the assembler's input is named by -pipe, and clang
     * numbers the command's macros as lines. */
    static const char *const signs[] = {"implicit-function-declaration", "-fpermissive",
                                        "{standard input}", ".s:", "<command line>"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (span_holds(messages, signs[i]))
            return false;
    return true;
}
