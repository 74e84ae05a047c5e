/* The filter of a watched command. It is assembled here, at each start, because libseccomp's
 * compiler would take milliseconds. */
#pragma once

#include "base/buf.h"

/* For filter_install. Calls on the descriptors `inherited` trap; on others they go free. */
void tracer_filter_build(const int *inherited, size_t count, struct buf *program);
/* Whether clone's flags ask for nothing but a process or a thread. */
bool tracer_is_plain_clone(uint64_t flags);
