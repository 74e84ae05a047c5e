#include "toolchain/compiler/plan_reason.h"

#include <stdarg.h>
#include <stdio.h>

void plan_run_locally(struct plan *plan, enum plan_placement placement, const char *format, ...)
{
    if (placement <= plan->placement)
        return;
    plan->placement = placement;
    va_list args;
    va_start(args, format);
    vsnprintf(plan->reason, sizeof plan->reason, format, args);
    va_end(args);
}
