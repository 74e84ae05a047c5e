/* The supervisor's part in the cache: it traces a run, and works out from what the run really read
 * where its result is to be filed. The origin is believed in nothing. */
#pragma once

#include "toolchain/sandbox/path_resolve.h"

/* Records a path that the task used from the directory `from`. */
void labels_note(struct sandbox *sandbox, const struct entry *from, const char *path,
                 unsigned uses);
unsigned labels_uses(enum use use, bool follow);

/* After the preprocessor has run in the task's place: takes the loose key from its output. */
bool labels_sketch(struct sandbox *sandbox);
/* After the compile: adds "labels", or "uncached" to say why there are none. */
void labels_write(struct sandbox *sandbox, struct span outcome, struct wire_out *result);
