/* What gcc and clang look for as they start, worked out without running them. A lender's first
 * task would otherwise ask for each in turn. It is only a guess, to be sent ahead. */
#pragma once

#include "toolchain/compiler/plan.h"

/* Adds absolute paths, of which some do not exist. */
void prefetch_toolchain_guess(const char *program, const struct plan *plan, struct strings *paths);
