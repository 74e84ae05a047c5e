/* The compile that must give the same bytes at the origin and on a lender. Its files lie in the
 * spec's test_dir, on the origin's disk, and it runs in "/". */
#pragma once

#include "toolchain/cross/cross_spec.h"

#define TEST_LARGEST_OUTPUT (16 * MIB)

enum test_compile_file {
    TEST_SOURCE,
    TEST_OBJECT,
    TEST_DEPENDENCIES,
    TEST_MESSAGES, /* stdout and stderr together */
    TEST_FILE_COUNT,
};

extern const char test_compile_source[];

/* The caller frees it. */
char *test_compile_path(const struct cross_spec *spec, enum test_compile_file file);
void test_compile_command(const struct cross_spec *spec, const char *name, struct strings *argv);
/* Takes a descriptor for each file but the source, and closes them. */
int test_compile_digest(const int fds[TEST_FILE_COUNT], struct hash *digest, struct err *err);
