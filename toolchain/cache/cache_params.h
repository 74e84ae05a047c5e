/* What an origin says about a task that may be cached. A lender need not trust it: whatever bears
 * on a result goes into the result's key, so a false claim only stores it where nobody looks. */
#pragma once

#include "base/wire.h"
#include "crypto/hash.h"
#include "toolchain/compiler/compiler.h"

/* The numbers are on the wire. */
enum cache_mode {
    CACHE_OFF,
    CACHE_PRIVATE, /* results stay on the origin */
    CACHE_SHARED,
};

struct cache_params {
    enum cache_mode mode;
    char *root; /* the project's directory, else the working directory; clean, and owned */
    enum compiler_family family;
    bool clock_is_fixed;
    bool tries_cpp_key;  /* MESH_REPRODUCIBLE: worth preprocessing to find an equivalent command */
    uint64_t processor;  /* its signature if the command asks for the native one, else 0 */
    struct hash sources; /* of the sources' contents, in the command's order */

    /* These are not sent, since a probe runs on its origin. */
    bool is_probe;
    const char *scratch_dir; /* as in the plan, from which it is borrowed */
};

/* What follows the scratch directory in `path`, or NULL if that does not lie in one. */
const char *cache_params_past_scratch(const struct cache_params *params, const char *cwd,
                                      const char *path);
void cache_params_write(const struct cache_params *params, struct wire_out *message);
/* Anything amiss gives CACHE_OFF. */
void cache_params_read(struct cache_params *params, const wire_value *message);
void cache_params_free(struct cache_params *params);
