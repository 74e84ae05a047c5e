#include "toolchain/action/cpu_id.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/str.h"
#include "crypto/hash.h"

static bool describes_model(const char *line)
{
    static const char *const fields[] = {"vendor_id",  "cpu family", "model",    "stepping",
                                         "cache size", "flags",      "Features", "CPU "};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (text_starts_with(line, fields[i]))
            return true;
    return false;
}

uint64_t cpu_id_read(void)
{
    static const int caches[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL1_DCACHE_LINESIZE,
                                 _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    struct hasher hasher;
    hasher_start(&hasher);
    char *line = NULL;
    size_t capacity = 0, lines = 0;
    FILE *info = fopen("/proc/cpuinfo", "re");
    while (info && getline(&line, &capacity, info) > 0) {
        if (describes_model(line)) {
            hasher_add_field(&hasher, span_of_text(line));
            lines++;
        }
    }
    free(line);
    if (info)
        fclose(info);
    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        long size = sysconf(caches[i]);
        hasher_add_field(&hasher, span_of(&size, sizeof size));
    }
    uint64_t signature;
    struct hash hash = hasher_finish(&hasher);
    memcpy(&signature, hash.bytes, sizeof signature);
    if (!lines) /* a processor that cannot be told is like no other */
        randombytes_buf(&signature, sizeof signature);
    return signature | 1;
}
