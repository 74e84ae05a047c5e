#include <stdlib.h>
#include <string.h>

#include "tests/unit/toolchain/cache_key_fixture.h"
#include "tests/unit/unit.h"

#define MAP " -ffile-prefix-map=%=. "
#define BUILD " -c a.c -o o.o"

static void make_project(void)
{
    trial_shell("mkdir inc other; put other/spare.h\n"
                "echo 'static inline const char *h(void) { int idle; return __FILE__; }' >inc/h.h\n"
                "cp inc/h.h other\n"
                "echo '#include <stdint.h>\n#include \"h.h\"\n"
                "const char *f(void) { return h(); }' >a.c");
}

static bool make_cpp_key(struct trial *trial, struct cache_key *cpp_key)
{
    struct strings argv = {0};
    if (!cache_key_cpp_command(&trial->task, &trial->params, &argv))
        return false;
    trial_run(trial, &argv);
    strings_free(&argv);
    struct buf written = {0};
    trial_take(trial, "o.o", &written);
    assert_null(written.data);
    trial_take(trial, "o.d", &written);
    assert_null(written.data);
    return cache_key_cpp(&trial->task, &trial->params, buf_span(&trial->out),
                         buf_span(&trial->errors), cpp_key);
}

/* The keys must be equal just where the compilers' results are. */
static void expect(bool is_shared, const char *near_line, const char *far_line)
{
    struct trial near, far;
    struct cache_key near_key = {0}, far_key = {0};
    trial_start(&near, NEAR, near_line);
    trial_start(&far, FAR, far_line);
    if (!make_cpp_key(&near, &near_key) || !make_cpp_key(&far, &far_key))
        fail_msg("no cpp key for `%s` or `%s`", near_line, far_line);
    if (hash_equal(&near_key.key, &far_key.key) != is_shared)
        fail_msg("wrong keys for `%s` and `%s`", near_line, far_line);
    if (trial_stands_for(&near, &far) != is_shared)
        fail_msg("unexpected results of `%s` and `%s`", near_line, far_line);
    struct cache_key exact = cache_key_direct(&near.task, &near.params);
    assert_false(hash_equal(&exact.key, &near_key.key));
    trial_free(&near);
    trial_free(&far);
}

static void expect_no_key(const char *line)
{
    struct trial trial;
    struct cache_key cpp_key;
    trial_start(&trial, NEAR, line);
    if (make_cpp_key(&trial, &cpp_key))
        fail_msg("`%s` has a cpp key", line);
    trial_free(&trial);
}

static void what_nothing_uses_is_left_out(void **state)
{
    (void)state;
    make_project();
    expect(true, "gcc" MAP "-g -Wall -Iinc -MMD -MF o.d" BUILD,
           "gcc" MAP "-DBUILD_ID=7 -g -Wall -UOTHER -DWHERE=%/x -Iinc -I%2 -MMD -MF o.d" BUILD);
    expect(true, "gcc" MAP "-g -Wall -I%/inc -MD -c %/a.c -o %/o.o",
           "gcc" MAP "-g -Wall -I%/none -I%/inc -DSPARE(x)=x -MD -c %/a.c -o %/o.o");
    expect(true, "gcc -Iinc" BUILD, "gcc -Iinc -isystem %/none -DWHERE=%" BUILD);
    expect(true, "clang" MAP "-g -Werror -Wa,--noexecstack -I%/inc -MD -MP -c %/a.c -o o.o",
           "clang" MAP "-g -Werror -Wa,--noexecstack -I%/inc -Iother -MD -MP -c %/a.c -o o.o");
    expect(true, "gcc" MAP "-g -fsanitize=address -Iinc" BUILD,
           "gcc" MAP "-g -fsanitize=address -Iinc -DBUILD_ID=7" BUILD);
    expect(false, "gcc" MAP "-fsanitize=address -Iinc -c %/a.c -o o.o",
           "gcc" MAP "-fsanitize=address -Iinc -c %/a.c -o o.o");
    trial_shell("echo 'f: nop' >s.S");
    expect(true, "gcc -c s.S -o o.o", "gcc -DBUILD_ID=7 -c s.S -o o.o");
}

static void spellings_are_equal_where_the_bytes_are(void **state)
{
    (void)state;
    make_project();
    expect(true, "gcc" MAP "-g -std=c11 --param=ssp-buffer-size=4 -Iinc -D_X" BUILD,
           "gcc" MAP "-g --std=c11 --param ssp-buffer-size=4 --include-directory=inc -pipe "
           "--define-macro _X --compile a.c --output=o.o");
    expect(true, "clang" MAP "-g -O -std=c11 -Iinc -DX" BUILD,
           "clang" MAP "-g -O1 --std c11 -I inc -D X -pipe -c a.c -oo.o");
    expect(true, "gcc -O -Iinc" BUILD, "gcc -O1 -Iinc" BUILD);
    expect(false, "gcc" MAP "-g -O -Iinc" BUILD, "gcc" MAP "-g -O1 -Iinc" BUILD);
}

static void a_used_macro_counts_even_if_the_tokens_are_the_same(void **state)
{
    (void)state;
    trial_shell("echo '#define GLUE(a, b) a##b\nint f(int x) { return GLUE(L, EFT)RIGHT; }' >a.c");
    expect(false, "gcc -DLEFT=1 -DRIGHT=" BUILD, "gcc -DLEFT=2 -DRIGHT=" BUILD);
    trial_shell("echo 'int g(void); int f(void) { return 1 + LEFT RIGHT; }' >a.c");
    expect(false, "gcc" MAP "-g -DLEFT=g() -DRIGHT=" BUILD,
           "gcc" MAP "-g -DLEFT= -DRIGHT=g()" BUILD);
    expect(false, "clang" MAP "-g -DLEFT=g() -DRIGHT=" BUILD,
           "clang" MAP "-g -DLEFT= -DRIGHT=g()" BUILD);
    trial_shell("echo 'void f(void) { int idle; }' >a.c");
    expect(false, "gcc -Wall" BUILD, "gcc -Wall -Didle=idle" BUILD);
    trial_shell("echo '#define SIZE 2' >a.c");
    expect(false, "gcc" BUILD, "gcc -DSIZE=1" BUILD);
    trial_shell("echo '#pragma pack(N)\nstruct { char c; long l; } s = {1, 2};' >a.c");
    expect(false, "clang -DN=1" BUILD, "clang -DN=2" BUILD);
    trial_shell("echo 'const char *where = WHERE;' >a.c");
    expect(false, "gcc" MAP "-DWHERE=\"%\"" BUILD, "gcc" MAP "-DWHERE=\"%\"" BUILD);
}

static void clang_tells_which_macros_it_used(void **state)
{
    (void)state;
    make_project();
    expect(true, "clang" MAP "-g -Wundef -Werror -DWHERE=\"%\" -DID=7 -Iinc -MD" BUILD,
           "clang" MAP "-g -Wundef -Werror -Iinc -MD" BUILD);
    trial_shell("echo '#include <cstdlib>\nint a = USED;\nvoid f() {\n#pragma GCC unroll 4\n"
                "while (a--) {} }' >b.cc");
    expect(true, "clang -Wno-deprecated -DUSED=1 -DID=7 -c b.cc -o o.o",
           "clang -Wno-deprecated -DID=8 -DUSED=1 -c b.cc -o o.o");
}

/* The two commands give the same tokens, but not in the same columns. */
static void expect_use_after(const char *pragma, const char *option)
{
    char *script = mem_format("echo '%s\n#define GLUE(a, b) a##b\nint g(void);\n"
                              "int f(void) { return 1 + GLUE(L, EFT) GLUE(R, IGHT); }' >a.c",
                              pragma);
    char *left = mem_format("clang%s-g %s -DLEFT=CALL -DRIGHT= -DCALL=g()" BUILD, MAP, option);
    char *right = mem_format("clang%s-g %s -DLEFT= -DRIGHT=CALL -DCALL=g()" BUILD, MAP, option);
    trial_shell(script);
    expect(false, left, right);
    free(right);
    free(left);
    free(script);
}

static void a_use_that_clang_does_not_warn_of_still_counts(void **state)
{
    (void)state;
    expect_use_after("", "-Wno-everything");
    expect_use_after("", "-w");
    expect_use_after("# 1 \"a.c\" 3", "-O0");
    expect_use_after("#pragma GCC diagnostic ignored \"-Wdeprecated\"", "-O0");
    expect_use_after("int a; _Pragma(\"clang diagnostic ignored \\\"-Weverything\\\"\")", "-O0");
    trial_shell("echo '#define GLUE(a, b) a##b\n#pragma pack(GLUE(SI, ZE))\n"
                "struct { char c; long l; } s = {1, 2};' >a.c");
    expect(false, "clang -DSIZE=1" BUILD, "clang -DSIZE=2" BUILD);
    trial_shell("echo '#define SIZE 2' >a.c");
    expect(false, "clang" BUILD, "clang -DSIZE=1" BUILD);
    trial_shell("echo '#pragma GCC poison SIZE' >a.c");
    expect(false, "clang" BUILD, "clang -DSIZE=1" BUILD);
    trial_shell("echo 'int f(void) { int *p; return *p; }' >a.c");
    expect(false, "clang -Wall" BUILD, "clang -Wall -DNULL=0" BUILD);
    trial_shell("echo 'int f(int x) { switch (x) { case 1: x++; case 2: x--; } return x; }' >a.c");
    expect(false, "clang -xc++ -Wimplicit-fallthrough" BUILD,
           "clang -xc++ -Wimplicit-fallthrough -DON=[[clang::fallthrough]]" BUILD);
}

static void a_dir_that_supplies_something_counts(void **state)
{
    (void)state;
    make_project();
    expect(false, "gcc -Iinc -Iother" BUILD, "gcc -Iother -Iinc" BUILD);
    expect(false, "gcc -Wall -Iinc" BUILD, "gcc -Wall -isystem inc" BUILD);
    expect(false, "gcc -I%/inc" BUILD, "gcc -I%/inc" BUILD);
    expect(false, "gcc -Wmissing-include-dirs -Iinc" BUILD,
           "gcc -Wmissing-include-dirs -Iinc -Inone" BUILD);
    trial_shell("echo '#if __has_include(<h.h>)\n#endif' >a.c");
    expect(false, "clang -MD -Iinc" BUILD, "clang -MD -Iother" BUILD);
}

static void clang_shares_absolute_paths_unless_a_name_may_hold_one(void **state)
{
    (void)state;
    trial_shell(
        "echo '#include <assert.h>\nint f(int x) { assert(x); return [] { return 1; }(); }' "
        ">b.cc; echo 'template <class T> int g(T) { return sizeof __PRETTY_FUNCTION__; }\n"
        "int f() { return g([] {}); }' >name.cc");
    expect(true, "clang" MAP "-g -c %/b.cc -o o.o", "clang" MAP "-g -c %/b.cc -o o.o");
    if (trial_clang_maps_more()) {
        print_message(
            "skipped the rest: this clang may keep the directory out of a lambda's name\n");
        skip();
    }
    expect(false, "clang" MAP "-c %/name.cc -o o.o", "clang" MAP "-c %/name.cc -o o.o");
}

static void some_commands_have_no_cpp_key(void **state)
{
    (void)state;
    static const char *const words[] = {"-g3",          "-fdebug-macro", "-frecord-gcc-switches",
                                        "-save-temps",  "-fverbose-asm", "b.c",
                                        "-imacros a.h", "@options",      "-P"};
    make_project();
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        char *line = mem_format("gcc -Iinc %s" BUILD, words[i]);
        expect_no_key(line);
        free(line);
    }
    expect_no_key("gcc -c a.i");
    expect_no_key("GCC_COMPARE_DEBUG=1 gcc -Iinc" BUILD);
    expect_no_key("clang -Iinc -include other/spare.h" BUILD);
    trial_shell("echo '#include \"h.h\"' >a.c; gcc -c inc/h.h");
    expect_no_key("gcc -Iinc" BUILD);
    trial_shell("echo 'asm(\".incbin \\\"h.h\\\"\");' >a.c; echo ' .INCLUDE \"h.h\"' >s.S");
    expect_no_key("gcc -Iinc" BUILD);
    expect_no_key("gcc -Iinc -c s.S");
    trial_shell("echo '#pragma GCC optimize(\"O2\")' >a.c");
    expect_no_key("gcc" BUILD);

    struct trial trial;
    struct strings argv = {0};
    trial_start(&trial, NEAR, "gcc" BUILD);
    trial.params.tries_cpp_key = false;
    assert_false(cache_key_cpp_command(&trial.task, &trial.params, &argv));
    trial_free(&trial);
}

static void a_message_that_names_an_unused_macro_is_not_covered(void **state)
{
    (void)state;
    struct trial trial;
    trial_shell("echo 'int f(void) { return build_ix(); }' >a.c");
    trial_start(&trial, NEAR,
                "gcc -std=gnu99 -Wno-error=implicit-function-declaration "
                "-Dbuild_id()=7" BUILD);
    trial_run(&trial, &trial.task.argv);
    assert_true(span_holds(buf_span(&trial.errors), "build_id"));
    assert_false(cache_key_cpp_covers(buf_span(&trial.errors)));
    assert_true(cache_key_cpp_covers(span_of_text("a.c:1:5: warning: unused [-Wunused-variable]")));
    trial_free(&trial);
}

static void output_that_is_cut_anywhere_is_safe_to_read(void **state)
{
    (void)state;
    struct trial trial;
    struct cache_key whole = {0}, part;
    trial_shell("echo '#include \"b.h\"' >a.c; put b.h");
    trial_start(&trial, NEAR, "clang" MAP "-MD -c %/a.c");
    assert_true(make_cpp_key(&trial, &whole));
    for (size_t size = 0; size + 1 < trial.out.size; size++) {
        uint8_t *copy = memcpy(mem_new(size + !size), trial.out.data, size);
        if (cache_key_cpp(&trial.task, &trial.params, span_of(copy, size), span_of("", 0), &part))
            assert_false(hash_equal(&whole.key, &part.key));
        free(copy);
    }
    trial_free(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(what_nothing_uses_is_left_out),
        PLAN_TEST(spellings_are_equal_where_the_bytes_are),
        PLAN_TEST(a_used_macro_counts_even_if_the_tokens_are_the_same),
        PLAN_TEST(clang_tells_which_macros_it_used),
        PLAN_TEST(a_use_that_clang_does_not_warn_of_still_counts),
        PLAN_TEST(a_dir_that_supplies_something_counts),
        PLAN_TEST(clang_shares_absolute_paths_unless_a_name_may_hold_one),
        PLAN_TEST(some_commands_have_no_cpp_key),
        PLAN_TEST(a_message_that_names_an_unused_macro_is_not_covered),
        PLAN_TEST(output_that_is_cut_anywhere_is_safe_to_read),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
