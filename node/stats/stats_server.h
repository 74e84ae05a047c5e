/* Answers questions about this node. Members and guests are told the same, and never the name of
 * a file or a user. */
#pragma once

#include "base/node_status.h"
#include "node/stats/history.h"
#include "node/io/channel.h"

struct informant;
struct lending;
struct origin;

/* All outlive the informant. */
struct informant_sources {
    struct history *history;
    const struct origin *origin;
    const struct lending *lending;
    void (*read_vitals)(void *context, struct vitals *out);
    void *context;
};

struct informant *informant_open(uv_loop_t *loop, const struct informant_sources *sources);
void informant_close(struct informant *informant);
/* Every few seconds. */
void informant_tick(struct informant *informant);
void informant_disconnect(struct informant *informant);

/* Whether a connection that starts with this message is for informant_serve, which takes it. */
bool informant_recognises(const wire_value *message);
void informant_serve(struct informant *informant, struct channel *channel,
                     const wire_value *message);
/* The answer for this node's own user, which names that user's files. False if the system service
 * answers in its place. */
bool informant_answer_own(struct informant *informant, const wire_value *question, struct buf *out);
