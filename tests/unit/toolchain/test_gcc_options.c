/* The kinds, names and values here are hashed into keys, so a change orphans stored entries. */
#include <string.h>

#include "tests/unit/unit.h"
#include "toolchain/compiler/gcc.h"

static struct strings command_with(const char *options)
{
    char line[256], *rest = line;
    struct strings argv = {0};
    text_format(line, sizeof line, "gcc %s", options);
    for (const char *word; (word = strsep(&rest, " "));)
        strings_add(&argv, word);
    return argv;
}

/* All of `words` is one argument. A NULL name stands for its first word. */
static void expect_arg(const char *words, enum arg_kind kind, const char *name, const char *value)
{
    struct strings argv = command_with(words);
    struct cache_args args;
    gcc_ops.classify_args(&argv, &args);
    const struct cache_arg *arg = &args.list.items[0];
    if (args.list.count != 1 || arg->kind != kind ||
        strcmp(arg->name, name ? name : argv.items[1]) != 0 || strcmp(arg->value, value) != 0)
        fail_msg("`%s` is %zu arguments, the first of kind %d, named '%s', with the value '%s'",
                 words, args.list.count, arg->kind, arg->name, arg->value);
    args_free(&args);
    strings_free(&argv);
}

static void spellings_of_an_option_share_its_name_and_value(void **state)
{
    (void)state;
    expect_arg("--compile", ARG_STAGE, "-c", "");
    expect_arg("-pipe", ARG_PIPE, NULL, "");
    expect_arg("-MMD", ARG_DEPENDENCIES, NULL, "");
    expect_arg("-gsplit-dwarf", ARG_DEBUG, NULL, "");
    expect_arg("-fsanitize=address,leak", ARG_SANITIZER, NULL, "");
    expect_arg("--language=c++", ARG_LANGUAGE, "-x", "c++");
    expect_arg("-DA=1", ARG_MACRO, "-D", "A=1");
    expect_arg("--define-macro A=1", ARG_MACRO, "-D", "A=1");
    expect_arg("--std c11", ARG_PLAIN, "-std=", "c11");
    expect_arg("--param a=1", ARG_PLAIN, "--param=", "a=1");
    expect_arg("-frandom-seed=a/b", ARG_PLAIN, "-frandom-seed=", "a/b");
    expect_arg("-ffile-prefix-map=/p=.", ARG_MAP, "-ffile-prefix-map=", "/p=.");
    expect_arg("-fmodule-mapper=m", ARG_MODULES, "-fmodule-mapper=", "m");
    expect_arg("@a.modmap", ARG_MODULES, "@", "a.modmap");
    expect_arg("a.c", ARG_SOURCE, "", "a.c");
    expect_arg("--include-directory=i", ARG_INCLUDES, "-I", "i");
    expect_arg("-isystem i", ARG_INCLUDES, NULL, "i");
    expect_arg("--sysroot=/s", ARG_SYSROOT, "--sysroot", "/s");
    expect_arg("--include a.h", ARG_HEADER, "-include", "a.h");
    expect_arg("--output a.o", ARG_OBJECT, "-o", "a.o");
    expect_arg("-Wp,-MMD,a.d", ARG_DEPENDENCY_FILE, "-Wp,-MMD,", "a.d");
    expect_arg("-MQ a.o", ARG_TARGET, NULL, "a.o");
}

static void only_listed_options_are_harmless(void **state)
{
    (void)state;
    static const char *const plain[] = {
        "-O2",
        "-Wall",
        "-m32",
        "-march=x86-64",
        "-fPIC",
        "-fno-builtin-memcpy",
        "-fno-lto",
        "-g0",
        "-Wl,-rpath,/lib",
        "-Wa,--noexecstack,-mx",
        "-Wp,-D_A,-U_B",
    };
    static const char *const unknown[] = {
        "-O4",
        "-flto",
        "-gz",
        "--PIC",
        "-fmessage-length=72",
        "-fsanitize=address,memory",
        "-gsplit-dwarf=single",
        "-Wx=/path",
        "-Wa,-adhln",
        "-Wp,-DA",
        "-Wp,-MD,a.d,-nostdinc",
        "-mllvm -O2",
        "-meabi 5",
        "-Xclang -O2",
        "-isystem-after i",
        "-include-pch a.pch",
        "-I-",
        "-I @file",
        "-o -",
        "-o",
        "@file",
        "a.o",
    };
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        expect_arg(plain[i], ARG_PLAIN, NULL, "");
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        expect_arg(unknown[i], ARG_UNKNOWN, NULL, "");
}

static bool stamps_time(const char *options)
{
    struct strings argv = command_with(options);
    bool stamps = gcc_ops.stamps_time(&argv);
    strings_free(&argv);
    return stamps;
}

static void some_options_put_the_time_into_an_output(void **state)
{
    (void)state;
    assert_true(stamps_time("--coverage"));
    assert_true(stamps_time("-Xclang -fprofile-generate=dir"));
    assert_true(stamps_time("-ftime-trace -frandom-seed=1"));
    assert_false(stamps_time("--coverage -frandom-seed=1"));
    assert_false(stamps_time("-fno-test-coverage"));
}

static void a_log_names_the_source_and_the_output(void **state)
{
    (void)state;
    struct strings argv = command_with("-include b.c -MT c.c -c a.c -o d.c");
    assert_string_equal(command_source(argv.items), "a.c");
    assert_string_equal(command_output(argv.items), "d.c");
    assert_true(command_compiles(argv.items));
    strings_add(&argv, "-MM");
    assert_false(command_compiles(argv.items));
    strings_free(&argv);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_an_option_share_its_name_and_value),
        cmocka_unit_test(only_listed_options_are_harmless),
        cmocka_unit_test(some_options_put_the_time_into_an_output),
        cmocka_unit_test(a_log_names_the_source_and_the_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
