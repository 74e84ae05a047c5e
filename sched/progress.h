/* Whether a command is getting anywhere, judged by its processor time. No I/O and no clock. */
#pragma once

#include <stdint.h>

struct cpu_progress {
    uint64_t at;     /* when it last made any, or began */
    uint64_t cpu_ms; /* what it had used by then */
};

/* A total that is less than the last is that of another attempt, and no progress. */
void progress_note(struct cpu_progress *progress, uint64_t now, uint64_t cpu_ms);
