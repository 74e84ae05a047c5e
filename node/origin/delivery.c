#include "node/origin/delivery.h"

#include "node/control/payload.h"
#include "node/io/send.h"
#include "node/proto/control.h"

void delivery_send(const struct request *request, const struct delivery *delivery)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CONTROL_DONE);
    wire_put_text(&out, "node", delivery->node);
    wire_put_bool(&out, "cached", delivery->where == HISTORY_CACHE);
    wire_put_uint(&out, "run", request->answered_lease);
    wire_put_bool(&out, "ahead", delivery->was_ahead);
    if (delivery->where == HISTORY_LOCAL)
        wire_put_text(&out, "reason", reason_of(REASON_COMPILED_AHEAD).text);
    channel_attach(request->wrapper, payload_put(&out, "outcome", delivery->result));
    send_and_free(request->wrapper, &message);
}
