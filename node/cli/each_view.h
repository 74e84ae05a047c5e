/* What `mesh each` prints of one peer. No byte of a peer's reaches a terminal as a control. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct visit {
    const char *node;
    enum {
        VISIT_FAILED,
        VISIT_SKIPPED,
        VISIT_RAN
    } fate;
    struct err why; /* it did not run */
    uint32_t status;
    struct buf out, errors;
};

/* Both scribble on the visit's output. */
void visit_print_lines(struct visit *visit);
/* An element of a list, which the caller closes. */
void visit_print_json(struct visit *visit, bool is_first);
