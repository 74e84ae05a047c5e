#include "node/origin/request_state.h"

#define TO(state) (1U << REQUEST_##state)

/* Every state but the last may also move to REQUEST_DONE. */
static const unsigned moves[REQUEST_STATE_COUNT] = {
    [REQUEST_NEW] = TO(LOOKING_UP) | TO(HELD) | TO(AWAITING_CORE) | TO(REFUSED) | TO(LOCAL),
    [REQUEST_LOOKING_UP] = TO(DISPATCHED) | TO(HELD) | TO(AWAITING_CORE) | TO(REFUSED),
    [REQUEST_DISPATCHED] = TO(HELD) | TO(AWAITING_CORE) | TO(REFUSED) | TO(LOCAL),
    [REQUEST_AWAITING_CORE] = TO(LOCAL),
    [REQUEST_HELD] = TO(DISPATCHED) | TO(AWAITING_CORE),
    [REQUEST_LOCAL] = TO(PREPROCESSING) | TO(TRACING) | TO(COMPARING),
    [REQUEST_PREPROCESSING] = TO(LOOKING_UP_CPP) | TO(TRACING),
    [REQUEST_LOOKING_UP_CPP] = TO(TRACING) | TO(COMPARING),
};

bool request_state_may_move(enum request_state from, enum request_state to)
{
    return to == REQUEST_DONE ? from != REQUEST_DONE : moves[from] >> to & 1;
}

bool request_state_is_local(enum request_state state)
{
    return state >= REQUEST_LOCAL && state <= REQUEST_COMPARING;
}

struct route request_route(const struct route_inputs *inputs)
{
    const struct plan *plan = inputs->plan;
    struct route route = {.next = plan->placement == PLACE_LOCAL_NOW ? REQUEST_LOCAL
                                                                     : REQUEST_AWAITING_CORE};
    if (plan->placement == PLACE_PROBE && !inputs->wrapper_reason && !inputs->is_in_container)
        return (struct route){REQUEST_LOOKING_UP, reason_format(REASON_COMMAND, "%s", plan->reason),
                              .may_adopt = false};
    if (plan->placement != PLACE_ANYWHERE)
        route.reason = reason_format(REASON_COMMAND, "%s", plan->reason);
    else if (inputs->wrapper_reason)
        route.reason = reason_format(inputs->is_limited ? REASON_ULIMIT : REASON_COMMAND, "%s",
                                     inputs->wrapper_reason);
    else if (inputs->is_in_container)
        route.reason = reason_of(REASON_CONTAINER);
    else if (inputs->link_reason)
        route.reason = reason_format(REASON_LINK, "%s", inputs->link_reason);
    else
        route.next = REQUEST_LOOKING_UP;
    /* A link that is quicker here than on a peer is quicker still if it has been made already. */
    route.may_adopt = route.next == REQUEST_LOOKING_UP || route.reason.code == REASON_LINK;
    return route;
}
