#include <stdlib.h>

#include "tests/unit/unit.h"
#include "toolchain/action/makeflags.h"

static void the_job_server_is_found_and_taken_out(void **state)
{
    (void)state;
    static const struct {
        const char *flags, *server, *without;
    } cases[] = {
        {NULL, "", ""},
        {"ks", "", "ks"},
        {" --jobserver-fds=3,4 -j", "3,4", ""},
        {"k -j8 --jobserver-auth=3,4 -- A=-j2", "3,4", "k -- A=-j2"},
        {" -j8 --jobserver-auth=3,4 --jobserver-auth=-2,-2 -Oline", "-2,-2", " -Oline"},
        {"s -j2 --jobserver-auth=fifo:/a\\ b/GMfifo1 -Ia\\ -j", "fifo:/a\\ b/GMfifo1",
         "s -Ia\\ -j"},
        {"--jobserver-style=fifo -j 4 -l 2", "", " -l 2"},
        {" -- A=--jobserver-auth=3,4", "", " -- A=--jobserver-auth=3,4"},
        {"-- A=1 -j", "", "-- A=1 -j"},
        {"k\\", "", "k\\"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *server = makeflags_job_server(cases[i].flags);
        char *without = makeflags_without_jobs(cases[i].flags);
        assert_string_equal(server ? server : "", cases[i].server);
        assert_string_equal(without, cases[i].without);
        free(server);
        free(without);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_job_server_is_found_and_taken_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
