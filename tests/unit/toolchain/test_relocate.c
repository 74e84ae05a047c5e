#include "toolchain/cache/relocate.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/toolchain/cache_key_fixture.h"
#include "tests/unit/unit.h"

#define ROUNDS 40

static unsigned short seed[3] = {5, 5, 5};

static int random_below(int bound)
{
    return (int)(nrand48(seed) % bound);
}

static void add_name(struct buf *text, char letter, int longest)
{
    for (int length = 1 + random_below(longest); length; length--)
        buf_append(text, &letter, 1);
}

/* Makes two projects with the same headers, whose names have random lengths. */
static void write_script(struct buf *script, const char *first, const char *second)
{
    buf_printf(script, "for p in %s %s; do mkdir -p $p; cd $p; : >a.c; for h in", first, second);
    for (int i = random_below(12); i >= 0; i--) {
        buf_printf(script, " %d", i);
        add_name(script, 'h', 20);
    }
    buf_printf(script, "; do : >$h; echo \"#include \\\"$h\\\"\" >>a.c; done; "
                       "echo '#include <stddef.h>' >>a.c; cd ..; done");
}

static void write_line(struct buf *line, const char *compiler)
{
    buf_printf(line, "%s -c %%/a.c -o %so.o %s %s", compiler, random_below(2) ? "%/" : "",
               random_below(2) ? "-MD" : "-MMD", random_below(2) ? "-MP" : "");
    for (int i = random_below(5); i > 0; i--) {
        buf_printf(line, " %s %s", random_below(2) ? "-MT" : "-MQ", random_below(2) ? "%/" : "");
        add_name(line, 't', 30);
    }
    buf_printf(line, " -ffile-prefix-map=%%=.");
}

static void dependencies_are_broken_as_the_compilers_break_them(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct buf names[2] = {0}, script = {0}, line = {0};
        struct trial trials[2];
        write_line(&line, round % 2 ? "clang" : "gcc");
        for (int i = 0; i < 2; i++) {
            add_name(&names[i], (char)('p' + i), round % 4 < 2 ? 12 : 70);
            trial_start(&trials[i], buf_text(&names[i]), buf_text(&line));
        }
        write_script(&script, buf_text(&names[0]), buf_text(&names[1]));
        plan_fixture_shell(buf_text(&script));
        if (!trial_stands_for(&trials[0], &trials[1]))
            fail_msg("round %d: %s", round, buf_text(&line));
        for (int i = 0; i < 2; i++) {
            trial_free(&trials[i]);
            buf_free(&names[i]);
        }
        buf_free(&script);
        buf_free(&line);
    }
}

static bool moves_dependencies(const char *text, const char *to)
{
    struct buf out = {0};
    bool is_moved = relocate_dependencies(span_of_text(text), COMPILER_GCC, "/p", to, &out);
    assert_true(is_moved || !out.size);
    buf_free(&out);
    return is_moved;
}

static void other_files_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "\n",
        "a.o: /p/a.c",
        "a.o /p/a.c\n",
        "a.o: \\\n /p/a.c\n",
        "a.o: /p/a.c\nb.o: /p/b.c\n",
        "a.o: /p/a.c /p/b.h\n/p/c.h:\n",
        "a.o: /p2/a.c\n",
        "a.o: /x/p/a.c\n",
        "a.o: /p/a\\ b.c\n",
        "a.o: /p/a$$.c\n",
        "\t.file \"/p/a.c\"\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (moves_dependencies(texts[i], "/q"))
            fail_msg("moved: %s", texts[i]);
    assert_true(moves_dependencies("a.o: /p/a.c\n", "/q"));
    assert_false(moves_dependencies("a.o: /p/a.c\n", "/my work"));
    assert_false(moves_dependencies("a.o: /p/a.c\n", "/"));
}

static void messages_come_out_as_the_compilers_write_them(void **state)
{
    (void)state;
    static const char *const starts[] = {"gcc", "LC_ALL=C.UTF-8 gcc -fdiagnostics-color=always",
                                         "clang", "clang -fcolor-diagnostics"};
    trial_shell("echo '#include \"b.h\"\nint f(void) { char b[2]; put(b); return WIDE; }' >a.c\n"
                "echo '#include \"c.h\"\n#define WIDE (1 << 99)' >b.h\n"
                "echo '#warning deep\nstruct { int a; } s; int *p = &s;\n"
                "static inline void put(char *b) { __builtin_memset(b, 0, 9); }' >c.h");
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct trial near, far;
        char *line = mem_format("%s -O2 -Wall -Wno-error=incompatible-pointer-types -c %%/a.c "
                                "-o o.o",
                                starts[i]);
        trial_start(&near, NEAR, line);
        trial_start(&far, FAR, line);
        assert_true(trial_stands_for(&near, &far));
        assert_true(span_holds(buf_span(&near.errors), near.params.root));
        trial_free(&near);
        trial_free(&far);
        free(line);
    }
}

static void messages_in_doubt_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"/p/a.c: /p2/a.c", "/x/p/a.c:1", "m/p/a.c",
                                        "#include \"/p/a.h\"\n         ^~~~~~~~"};
    struct buf out = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(relocate_messages(span_of_text(texts[i]), "/p", "/q", &out));
    assert_false(relocate_messages(span_of_text("/p\\303/a.c"), "/p\303", "/q", &out));
    assert_int_equal(out.size, 0);
    assert_true(relocate_messages(span_of_text("a.c:1"), "/my work", "/q", &out));
    assert_string_equal(buf_text(&out), "a.c:1");
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(dependencies_are_broken_as_the_compilers_break_them),
        cmocka_unit_test(other_files_are_refused),
        PLAN_TEST(messages_come_out_as_the_compilers_write_them),
        cmocka_unit_test(messages_in_doubt_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
