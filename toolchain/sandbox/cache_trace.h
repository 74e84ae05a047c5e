/* The supervisor's part in the cache: it traces a run, and works out from what the run really read
 * under which key its result is cached. The origin is not trusted for that. */
#pragma once

#include "toolchain/sandbox/path_resolve.h"

/* Records a path that the task used from the directory `from`. */
void cache_trace_note(struct sandbox *sandbox, const struct input_entry *from, const char *path,
                      unsigned uses);
/* The same for a lookup that gave `error`, or 0. */
void cache_trace_note_lookup(struct sandbox *sandbox, struct input_entry *from, const char *path,
                             unsigned uses, int error);
unsigned cache_trace_uses(enum path_use use, bool follow);

/* After the preprocessor has run in the task's place: takes the preprocessor-mode key from its
 * output. */
bool cache_trace_cpp_key(struct sandbox *sandbox);
/* After the task: adds the cache refs to a supervisor_result, or says why there are none. */
void cache_trace_write(struct sandbox *sandbox, struct span result, struct wire_out *reply,
                       struct err *uncached);
