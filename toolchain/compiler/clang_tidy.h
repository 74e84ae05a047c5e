/* clang-tidy, which is planned as the compiles that it imitates. */
#pragma once

#include "toolchain/compiler/compiler.h"

extern const struct compiler_ops clang_tidy_ops;
