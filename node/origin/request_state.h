/* A request's states, the moves between them, and where a new one goes. No I/O. */
#pragma once

#include "base/reason.h"
#include "toolchain/compiler/plan.h"

enum request_state {
    REQUEST_NEW,
    REQUEST_LOOKING_UP,    /* in the cache */
    REQUEST_DISPATCHED,    /* its job is in the dispatcher's queue, or with lenders */
    REQUEST_AWAITING_CORE, /* in the local queue */
    REQUEST_HELD,          /* it is speculative, and waits for the build to ask, or for a core */
    REQUEST_REFUSED,       /* the only peer that may run it will not; generic_task_review says so */

    /* In these it runs locally. They are entered only through the first, and so only once. */
    REQUEST_LOCAL,
    REQUEST_PREPROCESSING,
    REQUEST_LOOKING_UP_CPP, /* by the preprocessor's output */
    REQUEST_TRACING,        /* the wrapper runs the command, and will tell what that did */
    REQUEST_COMPARING,      /* it runs the command, and will tell whether a peer's result agrees */

    REQUEST_DONE, /* all that is left is to free it */
    REQUEST_STATE_COUNT,
};

bool request_state_may_move(enum request_state from, enum request_state to);
bool request_state_is_local(enum request_state state);

/* What is known of a request when it arrives. */
struct route_inputs {
    const struct plan *plan;
    const char *wrapper_reason; /* the wrapper's own reason to run it locally, or NULL */
    bool is_limited;            /* that is a resource limit */
    bool is_in_container;       /* its paths mean other files than the node's */
    const char *link_reason;    /* why this link is better run here, or NULL */
};

struct route {
    enum request_state next; /* REQUEST_LOOKING_UP, REQUEST_AWAITING_CORE or REQUEST_LOCAL */
    struct reason reason;    /* for the last two, and for a probe */
    bool may_adopt;          /* work that was done ahead may take its place */
};

struct route request_route(const struct route_inputs *inputs);
