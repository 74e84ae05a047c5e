/* A whole node but for its sockets and sandboxes, in a mesh with the switchboard's peers. */
#pragma once

#include "gossip/member.h"
#include "node/daemon/work.h"
#include "tests/fuzz/fake_channel.h"

/* For STEP_ACT, beside the requests of node/proto/control.h. */
enum {
    ACT_MEMBER = 90, /* gossip says that "peer" is in "state" */
    ACT_STANCE,      /* the owner's policy is "off", or not */
};

extern struct work *stage_work;

/* A fresh node meets the input. Hooks that are NULL get the stage's own. */
void stage_play(struct span input, struct scene_hooks hooks);
void stage_accept(void);
void stage_act(const wire_value *message);
