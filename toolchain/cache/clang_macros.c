#include "toolchain/cache/clang_macros.h"
#include "base/word_list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Marked and tested at once, so that a clang that gives no such warnings is found out. */
#define CANARY "__mesh_canary"

static const char offered_by_name[] = "NULL nil Nil nullptr bool true false assert static_assert ";

/* The warning's option, and the groups that hold it. */
static const char *const silencers[] = {"\"-Wdeprecated-pragma\"", "\"-Wdeprecated\"",
                                        "\"-Wpedantic-macros\"", "\"-Weverything\""};

static const char *const inert_pragmas[] = {"#pragma GCC diagnostic ", "#pragma clang diagnostic ",
                                            "#pragma GCC visibility "};

bool clang_macros_can_watch(const struct cache_args *args)
{
    const char *language = args->language->name;
    /* The second would make errors of what the system's headers do. */
    return (!strcmp(language, "c") || !strcmp(language, "c++")) &&
           !args_have(args, ARG_PLAIN, "-w") && !args_have(args, ARG_PLAIN, "-pedantic-errors");
}

bool clang_macros_is_optional(const struct cache_args *args, const struct cache_arg *arg,
                              struct span name)
{
    const char *equals = strchr(arg->value, '=');
    /* Messages offer any macro that stands for an attribute. */
    if (!clang_macros_can_watch(args) || (equals && strpbrk(equals, "[(")) ||
        (equals && equals[1] == '_') || word_part_is_in(arg->value, name.size, offered_by_name))
        return false;
    for (size_t i = 0; i < args->list.count; i++) {
        const struct cache_arg *other = &args->list.items[i];
        if (!strcmp(other->name, "-U") && span_equal(span_of_text(other->value), name))
            return false;
    }
    return true;
}

void clang_macros_watch(const struct strings *names, struct strings *argv)
{
    static const char *const options[] = {"-dD",
                                          "-Wsystem-headers",
                                          "-Wdeprecated-pragma",
                                          "-Wno-error",
                                          "-Wno-error=deprecated-pragma",
                                          "-fno-caret-diagnostics",
                                          "-fno-show-source-location",
                                          "-fno-color-diagnostics"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        strings_add(argv, options[i]);
    /* clang copies a -D with no value into its predefined text as it is, new lines and all. */
    struct buf marks = {0};
    buf_printf(&marks, "-D" CANARY "\n#pragma clang deprecated(" CANARY ")\n");
    for (size_t i = 0; i < names->count; i++)
        buf_printf(&marks, "#pragma clang deprecated(%s)\n", names->items[i]);
    buf_printf(&marks, "#ifdef " CANARY "\n#endif\n#define " CANARY "_end");
    strings_add(argv, buf_text(&marks));
    buf_free(&marks);
}

static bool warns_of(struct span errors, struct span name)
{
    char *warning = mem_format("macro '%.*s' has been marked as deprecated", (int)name.size,
                               (const char *)name.data);
    bool warns = span_holds(errors, warning);
    free(warning);
    return warns;
}

bool clang_macros_is_unused(struct span errors, struct span name)
{
    return warns_of(errors, span_of_text(CANARY)) && !warns_of(errors, name);
}

static bool begins(struct span line, const char *text)
{
    return line.size >= strlen(text) && !memcmp(line.data, text, strlen(text));
}

/* libstdc++ has one in nearly every program. */
static bool unrolls_by_digit(struct span pragma)
{
    static const char start[] = "#pragma GCC unroll ";
    return begins(pragma, start) && pragma.size == strlen(start) + 1 &&
           isdigit(pragma.data[strlen(start)]);
}

bool clang_macros_are_hidden_by(struct span pragma)
{
    bool is_inert = unrolls_by_digit(pragma);
    for (size_t i = 0; i < COUNT_OF(inert_pragmas); i++)
        is_inert |= begins(pragma, inert_pragmas[i]);
    for (size_t i = 0; is_inert && i < COUNT_OF(silencers); i++)
        is_inert = !span_holds(pragma, silencers[i]);
    return !is_inert;
}
