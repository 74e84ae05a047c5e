#include "base/file.h"
#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/compiler/specs_file.h"

static void only_specs_that_just_add_options_are_plain(void **state)
{
    (void)state;
    static const struct {
        bool is_plain;
        const char *text;
    } cases[] = {
        {true, ""},
        {true, "# why\n%rename cpp old\n\n*cpp:\n-isystem include%s \\\n %(old)\n"},
        {true, "*empty:\n\n\n*self_spec:\r\n+ %{!fplugin*:%{!r|g:-fPIE}}\r\n\r\n"},
        {true, "*link:\n-Bstatic %:getenv(SDK /lib)\n\n*cc1:\n%:if-exists(a%s)"},
        {true, "*cpp:\n-isystem %:getenv(GCC_EXEC_PREFIX ../include)\n"},
        {false, "*cpp:\n-isystem %:getenv(SDK /include)\n"},
        {false, "*empty:\n\n\n*cc1:\n+ %{!g:-fplugin=annobin}\n"},
        {false, "*cc1:\n-f\\\nplugin=annobin\n"},
        {false, "*cc1:\n-f%(feature)\n"},
        {false, "*cc1:\n%:local_cpu_detect(arch)\n"},
        {false, "*cc1:\n-march=native\n"},
        {false, "*cc1:\n-fprofile-arcs\n"},
        {false, "*self_spec:\n-flto\n"},
        {false, "*self_spec:\n-wrapper prog\n"},
        {false, "*asm_final:\n-x\nstamp %w\n"},
        {false, "*invoke_as:\n-o %g.s\n"},
        {false, ".c:\nmycc %i\n"},
        {false, "*cc1"},
    };
    const char *path = plan_fixture_path("work/a.specs");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strings names = {0};
        assert_int_equal(file_replace(path, span_of_text(cases[i].text), 0600, NULL), 0);
        if (specs_file_is_plain(path, &names) != cases[i].is_plain)
            fail_msg("misjudged: %s", cases[i].text);
        strings_free(&names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {PLAN_TEST(only_specs_that_just_add_options_are_plain)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
