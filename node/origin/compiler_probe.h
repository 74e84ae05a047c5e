/* Tries a compiler at the origin, in the background: asks it about itself, then has it compile the
 * probe that lenders of another architecture must match. */
#pragma once

#include <uv.h>

#include "toolchain/cache/access_log.h"
#include "toolchain/cross/cross_spec.h"

enum compiler_test_state {
    COMPILER_TEST_ASKING,
    COMPILER_TEST_COMPILING,
    COMPILER_TEST_PASSED,
    COMPILER_TEST_FAILED,
};

struct compiler_test {
    enum compiler_test_state state;
    struct err failure;
    struct cross_spec spec;

    uv_loop_t *loop;
    uv_process_t *process;
    char *program, *name;
    struct strings watched;
    struct hash stamp;
    void (*ended)(void *context);
    void *context;
};

/* Takes over `mapping`, which has the family, language, architecture and variables. `ended` is not
 * called if the trial has failed by the time that this returns. */
struct compiler_test *compiler_test_start(uv_loop_t *loop, const char *program, const char *name,
                                          const struct cross_spec *spec,
                                          void (*ended)(void *context), void *context);
/* Whether the compiler of a trial that has ended is still the same. */
bool compiler_test_holds(const struct compiler_test *test);
/* Makes a cached result rest on the compiler's files, as if they had been run. */
void compiler_test_add_accesses(const struct compiler_test *test, struct access_log *accesses);
/* Stops it if need be, and removes its files. */
void compiler_test_free(struct compiler_test *test);
