/* The cpp key, as in ccache's preprocessor mode. Equal output alone would not show that two
 * commands compile alike: the same tokens give other warnings and columns when they come from
 * another macro. gcc's -dU names every macro that is expanded or tested, pasted or not, and so the
 * rest can go. For clang see clang_macros.h. */
#include "toolchain/cache/key.h"

#include <string.h>

#include "base/word_list.h"
#include "toolchain/cache/clang_macros.h"
#include "toolchain/cache/cpp_scan.h"

static const char languages[] = "c c++ objective-c objective-c++ assembler-with-cpp";

static bool is_gcc(const struct basedir *basedir)
{
    return basedir->params->family == COMPILER_GCC;
}

static bool can_use_cpp_key(const struct basedir *basedir)
{
    const struct cache_args *args = &basedir->args;
    if (!basedir->params->tries_cpp_key || basedir->params->family == COMPILER_UNKNOWN ||
        args->source_count != 1 || !args_have(args, ARG_STAGE, NULL) ||
        args_have(args, ARG_UNKNOWN, NULL) || basedir_has_unknown_variable(basedir->task))
        return false;
    /* cache_key_cpp_covers knows a hint by its option's name. */
    if (strings_contain(&basedir->task->argv, "-fno-diagnostics-show-option"))
        return false;
    /* gcc would write a scan of the modules. For clang, see manifest_build.c. */
    if (is_gcc(basedir) && args_have(args, ARG_MODULES, NULL))
        return false;
    /* The first two record every macro, and the output of the third is thrown away. */
    if (args_have(args, ARG_DEBUG, "-g3") || args_have(args, ARG_DEBUG, "-ggdb3") ||
        args_have(args, ARG_HEADER, "-imacros"))
        return false;
    /* clang takes a precompiled header for -include without a sign of it in the output. */
    if (!is_gcc(basedir) && args_have(args, ARG_HEADER, NULL))
        return false;
    return word_is_in(args->language->name, languages);
}

static bool is_about_output(const struct cache_arg *arg)
{
    return arg->kind == ARG_STAGE || arg->kind == ARG_PIPE || arg->kind == ARG_OBJECT ||
           arg->kind == ARG_DEPENDENCIES || arg->kind == ARG_DEPENDENCY_FILE ||
           arg->kind == ARG_TARGET;
}

/* The name of a macro that may be left out if nothing uses it; else empty. The compiler itself may
 * look at a reserved one. */
static struct span optional_macro(const struct basedir *basedir, const struct cache_arg *arg)
{
    const char *value = arg->value;
    struct span name = span_of(value, cpp_scan_name_length(value, strlen(value)));
    bool is_optional = arg->kind == ARG_MACRO && value[0] != '_' &&
                       strchr("=(", value[name.size]) && !strpbrk(value, "\r\n") &&
                       !text_ends_with(value, "\\") &&
                       (is_gcc(basedir) || clang_macros_is_optional(&basedir->args, arg, name));
    return is_optional ? name : span_of(value, 0);
}

static void watch_clang_macros(const struct basedir *basedir, struct strings *argv)
{
    struct strings names = {0};
    for (size_t i = 0; i < basedir->args.list.count; i++) {
        struct span name = optional_macro(basedir, &basedir->args.list.items[i]);
        if (name.size)
            strings_adopt(&names, mem_copy_bytes(name.data, name.size));
    }
    clang_macros_watch(&names, argv);
    strings_free(&names);
}

static void add_clang_options(const struct basedir *basedir, struct strings *argv)
{
    const struct cache_args *args = &basedir->args;
    strings_add(argv, "-Qunused-arguments");
    if (clang_macros_can_watch(args))
        watch_clang_macros(basedir, argv);
    if (!cpp_scan_has_rule(basedir))
        return;
    /* -MMD wins over -MD, as it does in the compile. */
    bool skips_system = args_have(args, ARG_DEPENDENCIES, "-MMD") ||
                        args_have(args, ARG_DEPENDENCY_FILE, "-Wp,-MMD,");
    strings_add(argv, skips_system ? "-MMD" : "-MD");
    strings_add(argv, "-MF-");
    strings_add(argv, "-MT" CPP_SCAN_TARGET);
}

static void write_command(const struct basedir *basedir, struct strings *argv)
{
    char *const *given = basedir->task->argv.items;
    strings_add(argv, given[0]);
    for (size_t i = 0; i < basedir->args.list.count; i++) {
        const struct cache_arg *arg = &basedir->args.list.items[i];
        for (size_t at = arg->first; !is_about_output(arg) && at <= arg->last; at++)
            strings_add(argv, given[at]);
    }
    strings_add(argv, "-E");
    if (is_gcc(basedir)) {
        strings_add(argv, "-dU");
        strings_add(argv, "-fpch-preprocess");
    } else {
        add_clang_options(basedir, argv);
    }
}

bool cache_key_cpp_command(const struct task *task, const struct cache_params *params,
                           struct strings *argv)
{
    struct basedir basedir;
    basedir_start(&basedir, task, params);
    bool can = can_use_cpp_key(&basedir);
    if (can)
        write_command(&basedir, argv);
    basedir_free(&basedir);
    return can;
}

static bool is_left_out(const struct basedir *basedir, const struct cpp_scan *scan,
                        const struct cache_arg *arg)
{
    /* Line markers show what the include directories supplied. Assembly may name its temporary
     * file. */
    if (arg->kind == ARG_INCLUDES || (arg->kind == ARG_PIPE && !basedir->args.has_assembly))
        return true;
    struct span name = optional_macro(basedir, arg);
    return name.size && !scan->hides_macros && hashmap_get(&scan->unseen, name);
}

static void hash_arg(const struct basedir *basedir, const struct cache_arg *arg,
                     struct hasher *hasher)
{
    const char *name = arg->name;
    /* gcc's debug information records how this one was spelled. */
    if (!strcmp(name, "-O") && !(is_gcc(basedir) && args_have(&basedir->args, ARG_DEBUG, NULL)))
        name = "-O1";
    key_hash_number(hasher, arg->kind);
    hasher_add_field(hasher, span_of_text(name));
    key_hash_value(basedir, arg, hasher);
}

static void judge(struct basedir *basedir, const struct cpp_scan *scan, struct span errors)
{
    for (size_t i = 0; i < basedir->args.list.count; i++)
        if (!is_left_out(basedir, scan, &basedir->args.list.items[i]))
            basedir_judge_arg(basedir, &basedir->args.list.items[i]);
    /* Line markers escape some bytes, and the root could then go unnoticed. */
    basedir->is_tied |= !basedir_root_is_plain(basedir) ||
                        span_holds(errors, basedir->params->root) ||
                        basedir_sanitizer_names_root(basedir) ||
                        (basedir_may_name_lambdas(basedir) && scan->uses_function_names);
}

static struct cache_key make_key(const struct basedir *basedir, const struct cpp_scan *scan,
                                 struct span errors)
{
    struct hasher hasher;
    key_hash_start(basedir, "mesh loose recipe 1", &hasher);
    hasher_add(&hasher, span_of(&scan->digest, sizeof scan->digest));
    hasher_add_field(&hasher, errors);
    for (size_t i = 0; i < basedir->args.list.count; i++)
        if (!is_left_out(basedir, scan, &basedir->args.list.items[i]))
            hash_arg(basedir, &basedir->args.list.items[i], &hasher);
    return key_finish(basedir, &hasher);
}

static bool scan_and_hash(struct basedir *basedir, struct span out, struct span errors,
                          struct cache_key *cpp_key)
{
    struct cpp_scan scan = {0};
    for (size_t i = 0; i < basedir->args.list.count; i++) {
        struct span name = optional_macro(basedir, &basedir->args.list.items[i]);
        if (name.size && (is_gcc(basedir) || clang_macros_is_unused(errors, name)))
            cpp_scan_watch(&scan, name);
    }
    cpp_scan_run(&scan, basedir, out);
    bool has_key = !scan.hides_inputs;
    if (has_key) {
        judge(basedir, &scan, errors);
        *cpp_key = make_key(basedir, &scan, errors);
    }
    cpp_scan_free(&scan);
    return has_key;
}

bool cache_key_cpp(const struct task *task, const struct cache_params *params, struct span out,
                   struct span errors, struct cache_key *cpp_key)
{
    struct basedir basedir;
    basedir_start(&basedir, task, params);
    bool has_key =
        out.size && can_use_cpp_key(&basedir) && scan_and_hash(&basedir, out, errors, cpp_key);
    basedir_free(&basedir);
    return has_key;
}

bool cache_key_cpp_covers(struct span messages)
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
