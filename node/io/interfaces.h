/* The network interfaces that are up, and their addresses. */
#pragma once

#include <net/if.h>

#include "base/address.h"
#include "base/mem.h"

#define LINK_ADDRESSES 8
#define PLUGGING_INDEX_SHIFT 32

struct link_address {
    struct address address;
    unsigned prefix_bits; /* of all 128 */
};

struct link {
    char name[IF_NAMESIZE];
    unsigned index;
    bool is_loopback, is_wireless, is_tunnel;
    struct link_address addresses[LINK_ADDRESSES];
    size_t address_count;
};

struct links {
    VEC(struct link) all;
};

/* Replaces the list; with `only`, by that interface alone. True if anything changed. */
bool links_scan(struct links *links, const char *only);
const struct link *links_find(const struct links *links, unsigned index);
/* Whether there is a network that other PCs could share with this one. */
bool links_have_lan(const struct links *links);

/* A number for the link as it is plugged in now. It changes whenever the carrier drops, even if
 * this process was asleep or not running at the time. */
uint64_t link_plugging(const struct link *link);
bool link_is_lan(const struct link *link);
/* Its first address of that family, or NULL. */
const struct address *link_address(const struct link *link, bool v4);
/* Whether `address` is reached without a router. */
bool link_reaches(const struct link *link, const struct address *address);
/* A number that all PCs on the address's subnet agree on. */
uint32_t link_network(const struct link_address *address);
