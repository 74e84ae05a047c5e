#include <string.h>
#include <sys/utsname.h>

#include "tests/unit/unit.h"
#include "toolchain/cross/architecture.h"
#include "toolchain/cross/compiler_info.h"
#include "toolchain/cross/eligible.h"

static bool is_plain(const char *options)
{
    char line[256], *rest = line;
    struct task task = {0};
    struct plan plan = {.family = COMPILER_GCC};
    text_format(line, sizeof line, "gcc -c a.c %s", options);
    for (const char *word; (word = strsep(&rest, " "));)
        strings_add(&task.argv, word);
    strings_add(&plan.sources, "/a.c");
    int status = cross_check_eligible(&task, &plan, NULL);
    strings_free(&plan.sources);
    task_free(&task);
    return !status;
}

static void only_plain_compiles_are_eligible(void **state)
{
    (void)state;
    assert_true(is_plain("-O2 -g -fPIC -isystem x -MD -MF a.d -o -flto -Wp,-D_FORTIFY_SOURCE=2"));
    const char *others[] = {"-flto=auto", "-m32",   "@more",       "-I =/x",  "-Wp,-DA,-nostdinc",
                            "-Wa,-adhln", "-x c++", "--sysroot=/", "start.S", "-gsplit-dwarf"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(is_plain(others[i]));
}

static void a_program_has_its_headers_architecture(void **state)
{
    (void)state;
    struct utsname system;
    assert_int_equal(uname(&system), 0);
    assert_string_equal(architecture_name(architecture_of("/proc/self/exe")),
                        architecture_name(architecture_named(system.machine)));
}

static int read_compiler_info(const char *first_line, struct cross_spec *spec)
{
    char text[512];
    struct strings watched = {0};
    text_format(text, sizeof text,
                "%s\nTarget: aarch64-linux-gnu\ngcc version 14.2.0 (Debian)\n /x/cc1 -quiet\n"
                "#include <...> search starts here:\n /b\n /a\nEnd of search list.\n",
                first_line);
    *spec = (struct cross_spec){.family = COMPILER_GCC, .test_dir = "/tmp/probe"};
    int status = compiler_info_read(text, spec, &watched, NULL);
    assert_true(status || strings_contain(&watched, "/x/cc1"));
    strings_free(&watched);
    return status;
}

static int send_and_read(const struct cross_spec *spec, struct cross_spec *received)
{
    struct buf bytes = {0};
    cross_spec_write(spec, &bytes);
    int status = cross_spec_read(received, buf_span(&bytes), NULL);
    buf_free(&bytes);
    return status;
}

static void a_spec_is_read_back_unless_its_target_is_a_path(void **state)
{
    (void)state;
    struct cross_spec spec, received;
    assert_int_equal(read_compiler_info("Reading specs from /x/specs", &spec), -1);
    assert_int_equal(read_compiler_info("Using built-in specs.", &spec), 0);
    assert_int_equal(send_and_read(&spec, &received), 0);
    assert_string_equal(received.target, "aarch64-linux-gnu");
    assert_int_equal(received.major, 14);
    assert_int_equal(received.includes.count, 2);
    assert_string_equal(received.includes.items[0], "/b");
    cross_spec_free(&received);
    text_copy(spec.target, sizeof spec.target, "../../home/x");
    assert_int_equal(send_and_read(&spec, &received), -1);
    cross_spec_free(&spec);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_plain_compiles_are_eligible),
        cmocka_unit_test(a_program_has_its_headers_architecture),
        cmocka_unit_test(a_spec_is_read_back_unless_its_target_is_a_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
