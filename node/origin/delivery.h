/* Hands a result that has been accepted to the wrapper, which applies it. */
#pragma once

#include "node/origin/state.h"

struct delivery {
    enum history_kind where; /* HISTORY_LOCAL if a core of this PC made it ahead */
    const char *node;
    bool was_ahead; /* it was under way before the build asked for it */
    struct span result;
};

void delivery_send(const struct request *request, const struct delivery *delivery);
