/* One pass over a preprocessor's output, for the cpp key. */
#pragma once

#include "base/hashmap.h"
#include "toolchain/cache/basedir.h"

/* clang's dependencies name headers that leave no line marker: those that it skipped or only looked
 * for. So if the command asks for them, the output ends with a rule for this target. */
#define CPP_SCAN_TARGET "mesh-preprocessed"
bool cpp_scan_has_rule(const struct basedir *basedir);

/* Zero it to start. */
struct cpp_scan {
    struct hashmap unseen; /* names that have been watched for in vain */
    uint64_t lengths_by_initial[UINT8_MAX + 1];
    struct hash digest; /* without the root, where a line marker's path begins with it */
    /* The compile may read a file or use a macro that the preprocessor did not. */
    bool hides_inputs;
    bool hides_macros;        /* clang's warnings may not have named all that the compile uses */
    bool uses_function_names; /* other than for a failed assertion */
};

void cpp_scan_watch(struct cpp_scan *scan, struct span name);
/* Judges the paths in the text on behalf of `basedir`. */
void cpp_scan_run(struct cpp_scan *scan, struct basedir *basedir, struct span text);
void cpp_scan_free(struct cpp_scan *scan);

/* The length of the run of letters, digits and underscores at the start. */
size_t cpp_scan_name_length(const char *text, size_t size);
