#include "tests/unit/unit.h"

#include "base/mem.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"

static void compilers_are_known_by_name(void **state)
{
    (void)state;
    static const char *const names[] = {"cc",
                                        "c++",
                                        "gcc",
                                        "g++",
                                        "clang",
                                        "clang++",
                                        "gcc-12",
                                        "clang++-17",
                                        "gcc-4.9",
                                        "gcc13",
                                        "aarch64-linux-gnu-gcc-12",
                                        "arm-none-eabi-g++",
                                        "arm-none-eabi-gcc-13.2.1",
                                        "avr-gcc",
                                        "gcc-12.real",
                                        "arm-linux-gcc.br_real",
                                        "mpicc",
                                        "rustc",
                                        "clang-tidy-14",
                                        "mpicxx.mpich",
                                        "mpif90.openmpi",
                                        "gfortran",
                                        "x86_64-linux-gnu-gfortran-12",
                                        "f77",
                                        "x86_64-conda-linux-gnu-f95",
                                        "x86_64-w64-mingw32-g++-posix",
                                        "x86_64-w64-mingw32-gcc-12-win32",
                                        "aarch64-linux-android21-clang++",
                                        "x86_64-conda-linux-gnu-cc"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!name_is_compiler(names[i]))
            fail_msg("%s is a compiler", names[i]);
}

static void their_relatives_are_not_compilers(void **state)
{
    (void)state;
    static const char *const names[] = {"",
                                        "-",
                                        "12",
                                        "-12",
                                        "-posix",
                                        "gcc-",
                                        "gcc-ar",
                                        "gcc-ar-12",
                                        "x86_64-linux-gnu-gcc-nm-12",
                                        "clang-format",
                                        "clangd",
                                        "c++filt",
                                        "cc1",
                                        "cc1plus",
                                        "gccgo",
                                        "f951",
                                        "distcc",
                                        "icecc",
                                        "ccache",
                                        "yacc",
                                        "c99-gcc",
                                        "gcc.sh",
                                        "mpirun.openmpi",
                                        "real",
                                        "a.cc"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name_is_compiler(names[i]))
            fail_msg("%s is no compiler", names[i]);
}

static void removing_an_entry_keeps_the_others_exactly(void **state)
{
    (void)state;
    char out[32];
    assert_true(environment_list_without("/x::/xy:/x:/b:", ":", "/x", out));
    assert_string_equal(out, ":/xy:/b:");
    assert_true(environment_list_without("a b:/x c", PRELOAD_SEPARATORS, "/x", out));
    assert_string_equal(out, "a b c");
    /* An empty entry of PATH is the working directory. */
    assert_true(environment_list_without("/x:", ":", "/x", out));
    assert_string_equal(out, "");
    assert_false(environment_list_without("/x", ":", "/x", out));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compilers_are_known_by_name),
        cmocka_unit_test(their_relatives_are_not_compilers),
        cmocka_unit_test(removing_an_entry_keeps_the_others_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
