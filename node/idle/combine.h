/* From what each source found to one answer. In doubt, the owner is present. */
#pragma once

#include "node/idle/source.h"

/* Away takes a source that says so, none that disagrees, and no desktop that all of them miss. */
bool idle_combine(const struct idle_finding *findings, size_t count);
