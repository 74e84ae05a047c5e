/* Tries the network between this PC and the node's peers, on the node's interface alone. */
#pragma once

#include "node/control/status.h"
#include "node/io/interfaces.h"

struct net_test_peer {
    const struct member *member;
    struct address address;
    bool is_on_this_pc, takes_tcp, answers_udp;
};

struct net_test {
    const struct status_report *report;
    struct interfaces interfaces;
    VEC(struct net_test_peer) peers;
    int udp[2]; /* IPv6 and IPv4; -1 until one is needed */
};

/* Lists the peers that have a port, and sends nothing. End with net_test_close. */
void net_test_open(struct net_test *test, const struct status_report *report);
void net_test_close(struct net_test *test);

void net_test_try_tcp(struct net_test *test);
/* Of peers on other PCs. It must come before the rest: it lets their answers past a firewall. */
void net_test_try_udp(struct net_test *test);
/* Asks a few of the peers that answered to connect to the node. False if there is none. */
bool net_test_ask_for_calls(struct net_test *test);
/* 1 if a peer answers what is sent to this IPv4 group, 0 if none does, -1 if none could. */
int net_test_try_group(struct net_test *test, struct address group);
