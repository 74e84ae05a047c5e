/* Recognising gcc and clang drivers by their content, without running them. */
#pragma once

#include "base/hashmap.h"

enum compiler_family {
    COMPILER_UNKNOWN, /* a script, a wrapper or anything else: it may read any variable */
    COMPILER_GCC,
    COMPILER_CLANG,
};

struct compiler {
    enum compiler_family family;
    bool uses_glibc; /* dynamically, so that it looks for a time-zone file whatever TZ says */
    bool obeys_source_date_epoch;
    bool has_file_prefix_map;      /* as gcc has from version 8, and clang from 10 */
    bool names_temps_after_output; /* as gcc does from version 11 */
    bool defaults_to_native_cpu;
    bool is_clang_scanner; /* clang-scan-deps, which is of no family */
};

/* Zero it to start. */
struct compiler_cache {
    struct hashmap by_signature;
};

struct compiler compiler_identify(struct compiler_cache *cache, const char *path);
void compiler_cache_free(struct compiler_cache *cache);
