/* What an origin tells a lender of another architecture about a task's compiler. */
#pragma once

#include "base/limits.h"
#include "base/wire.h"
#include "crypto/hash.h"
#include "toolchain/compiler/compiler.h"

/* How the lender is to run it, best first. The numbers are on the wire. */
enum cross_method {
    CROSS_COMPILER, /* with its own compiler for that target */
    CROSS_EMULATOR, /* with the origin's, under qemu-user */
    CROSS_METHOD_COUNT,
};

/* Owns its lists. The names are safe as parts of a file name. */
struct cross_spec {
    enum cross_method method;
    enum compiler_family family;
    bool is_cxx;
    unsigned architecture; /* of the compiler's programs */
    char target[64];
    uint32_t major;
    struct strings includes;        /* the built-in path, in order */
    char assembler_dir[LIMIT_PATH]; /* empty unless gcc finds it along PATH */

    char test_dir[LIMIT_PATH];
    struct strings test_env;
    struct hash test_compile_digest; /* of what the test compile gave at the origin */
    struct hash proof;               /* what this lender answered when it last passed it */
};

/* As a map of its own. */
void cross_spec_write(const struct cross_spec *spec, struct buf *out);
int cross_spec_read(struct cross_spec *spec, struct span bytes, struct err *err);
void cross_spec_free(struct cross_spec *spec);
bool cross_spec_is_target(const char *text);
