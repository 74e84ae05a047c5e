/* Tries a compiler at the origin, in the background: asks it about itself, then has it compile the
 * probe that lenders of another architecture must match. */
#pragma once

#include <uv.h>

#include "toolchain/cache/access_log.h"
#include "toolchain/cross/cross_spec.h"

enum compiler_probe_state {
    COMPILER_PROBE_ASKING,
    COMPILER_PROBE_COMPILING,
    COMPILER_PROBE_PASSED,
    COMPILER_PROBE_FAILED,
};

struct compiler_probe {
    enum compiler_probe_state state;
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

/* Takes over `spec`, which has the family, language, architecture and variables. `ended` is not
 * called if the probe has failed by the time that this returns. */
struct compiler_probe *compiler_probe_start(uv_loop_t *loop, const char *program, const char *name,
                                            const struct cross_spec *spec,
                                            void (*ended)(void *context), void *context);
/* Whether the compiler of a probe that has ended is still the same. */
bool compiler_probe_holds(const struct compiler_probe *probe);
/* Makes a cached result rest on the compiler's files, as if they had been run. */
void compiler_probe_add_accesses(const struct compiler_probe *probe, struct access_log *accesses);
/* Stops it if need be, and removes its files. */
void compiler_probe_free(struct compiler_probe *probe);
