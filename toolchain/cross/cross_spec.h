/* What an origin tells a lender of another architecture about a task's compiler. */
#pragma once

#include "base/limits.h"
#include "base/wire.h"
#include "crypto/hash.h"
#include "toolchain/compiler/driver.h"

/* How the lender is to run it, best first. The numbers travel. */
enum means {
    MEANS_CROSS,    /* with its own compiler for that target */
    MEANS_EMULATOR, /* with the origin's, under qemu-user */
    MEANS_COUNT,
};

/* Owns its lists. The names are safe as parts of a file name. */
struct mapping {
    enum means means;
    enum compiler_family family;
    bool is_cxx;
    unsigned architecture; /* of the compiler's programs */
    char target[64];
    uint32_t major;
    struct strings includes;        /* the built-in path, in order */
    char assembler_dir[LIMIT_PATH]; /* empty unless gcc finds it along PATH */

    char probe_dir[LIMIT_PATH];
    struct strings probe_env;
    struct hash probe_digest; /* of what the probe gave at the origin */
    struct hash proof;        /* what this lender answered when it last passed the probe */
};

/* As a map of its own. */
void mapping_write(const struct mapping *mapping, struct buf *out);
int mapping_read(struct mapping *mapping, struct span bytes, struct err *err);
void mapping_free(struct mapping *mapping);
bool mapping_is_target(const char *text);
