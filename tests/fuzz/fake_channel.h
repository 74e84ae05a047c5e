/* Stands in for node/io/channel.c and for the loop, so that an input can play the far end of every
 * connection with no socket, no handshake and no real time. */
#pragma once

#include "node/io/channel.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_PEERS 2

/* An input is a run of steps. Each has a kind, two bytes that choose a line, and maybe a message.
 * The first byte is a type of message that the node has sent on the line, or 0 for any; the second
 * counts among such lines. */
enum step {
    STEP_SAY,
    STEP_HANG_UP,
    STEP_CLOG, /* the far end stops reading, or starts again */
    STEP_WAIT, /* as many tenths of a second as the second byte says */
    STEP_CALL, /* a peer opens a line and speaks; the second byte says who, and if as a guest */
    STEP_ACT,  /* the message is for the hook `act` */
    STEP_KINDS,
};

/* Any may be NULL. */
struct play_hooks {
    /* Makes the line for STEP_CALL. */
    void (*accept)(void);
    void (*act)(const wire_value *message);
    /* Does for the far end what chance cannot, such as signing; see fake_channel_replace. */
    void (*amend)(const struct channel *line, void *context, const wire_value *message);
    void (*tick)(void);   /* after a wait */
    void (*finish)(void); /* after the last step */
};

extern uv_loop_t fuzz_loop;

/* Who is at the far end of a line. FUZZ_PEERS is the node itself. */
const struct identity *fuzz_identity(unsigned peer);
struct address fuzz_peer_address(unsigned peer);

void fake_channel_open(void);
void fake_channel_play(struct span input, const struct play_hooks *hooks);
/* Aborts if a line or a handle was left open. */
void fake_channel_close(void);
/* On any line since it was opened. */
bool fake_channel_has_sent(unsigned type);
bool fake_channel_was_sent(const struct channel *line, unsigned type);
/* Changes a field of bytes, if the message has it. Takes `bytes` over. */
void fake_channel_replace(const wire_value *message, const char *key, struct buf *bytes);
void fake_channel_compress(const wire_value *message, const char *key);

/* For seeds. Steps that have no message pass a `type` of 0. */
struct wire_out seed_step(struct buf *out, enum step kind, unsigned sent, unsigned nth,
                          unsigned type);
