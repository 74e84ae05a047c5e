/* The files that a compile looked at, listed so that a later one can tell which has changed. */
#pragma once

#include "node/buildlog/format.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/inputs/observations.h"

void input_diff_list(const struct observations *observed, const struct file_cache *file_cache,
                     struct buf *out);
/* Compares a list that was made in the project `old_root` with the disk, and appends the names of
 * what differs. MISS_NONE if nothing does. */
enum miss_reason input_diff_compare(struct span list, const char *old_root, const struct plan *plan,
                                    struct file_cache *file_cache, struct buf *names);
