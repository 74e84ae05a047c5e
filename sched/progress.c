#include "sched/progress.h"

/* Less is what polling takes, or a trickle of output into a pager. */
#define LEAST_STEP_MS 100

void progress_note(struct cpu_progress *progress, uint64_t now, uint64_t cpu_ms)
{
    if (cpu_ms < progress->cpu_ms)
        progress->cpu_ms = cpu_ms;
    else if (cpu_ms - progress->cpu_ms >= LEAST_STEP_MS)
        *progress = (struct cpu_progress){now, cpu_ms};
}
