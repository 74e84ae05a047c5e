/* What `mesh each` prints of one peer. No byte of a peer's reaches a terminal as a control. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct each_result {
    const char *node;
    enum {
        EACH_FAILED,
        EACH_SKIPPED,
        EACH_RAN
    } state;
    struct err why; /* it did not run */
    uint32_t status;
    struct buf out, errors;
};

/* Both scribble on the visit's output. */
void visit_print_lines(struct each_result *run);
/* An element of a list, which the caller closes. */
void visit_print_json(struct each_result *run, bool is_first);
