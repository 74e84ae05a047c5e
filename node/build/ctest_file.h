/* The tests that CMake declares in CTestTestfile.cmake and the files that this leads to. */
#pragma once

#include "base/str.h"

/* The shortest TIMEOUT, in seconds, of the tests below `build_dir` that run `argv`, or of all if
 * none is seen to. `usual` stands for that of a test with none, and INFINITY for no limit. */
double ctest_file_timeout(const char *build_dir, const struct strings *argv, double usual);
