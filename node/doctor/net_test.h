/* Tries the network between this PC and the node's peers, on the node's interface alone. */
#pragma once

#include "node/control/status.h"
#include "node/io/interfaces.h"

struct sounded_peer {
    const struct member *member;
    struct address address;
    bool is_on_this_pc, takes_tcp, answers_udp;
};

struct sounding {
    const struct report *report;
    struct links links;
    VEC(struct sounded_peer) peers;
    int udp[2]; /* IPv6 and IPv4; -1 until one is needed */
};

/* Lists the peers that have a port, and sends nothing. End with sounding_close. */
void sounding_open(struct sounding *sounding, const struct report *report);
void sounding_close(struct sounding *sounding);

void sounding_try_tcp(struct sounding *sounding);
/* Of peers on other PCs. It must come before the rest: it lets their answers past a firewall. */
void sounding_try_udp(struct sounding *sounding);
/* Asks a few of the peers that answered to connect to the node. False if there is none. */
bool sounding_ask_for_calls(struct sounding *sounding);
/* 1 if a peer answers what is sent to this IPv4 group, 0 if none does, -1 if none could. */
int sounding_try_group(struct sounding *sounding, struct address group);
