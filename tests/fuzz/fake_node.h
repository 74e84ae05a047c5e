/* A whole node but for its sockets and sandboxes, in a mesh with the switchboard's peers. */
#pragma once

#include "gossip/member.h"
#include "node/daemon/work.h"
#include "tests/fuzz/fake_channel.h"

/* For STEP_ACT, beside the requests of node/proto/control.h. */
enum {
    ACT_MEMBER = 90, /* gossip says that "peer" is in "state" */
    ACT_POLICY,      /* the owner's policy is "off", or not */
};

extern struct work *fake_node_work;

/* A fresh node meets the input. Hooks that are NULL get the stage's own. */
void fake_node_play(struct span input, struct play_hooks hooks);
void fake_node_accept(void);
void fake_node_act(const wire_value *message);
