#include "node/io/interfaces.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "crypto/hash.h"

/* IFF_LOWER_UP, which glibc lacks. IFF_RUNNING trails it by up to a second. */
#define HAS_CARRIER 0x10000

static bool is_wireless(const char *name)
{
    static const char *const signs[] = {"wireless", "phy80211"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        char path[64];
        text_format(path, sizeof path, "/sys/class/net/%s/%s", name, signs[i]);
        if (!access(path, F_OK))
            return true;
    }
    return false;
}

static struct link *link_named(struct links *links, const char *name, unsigned flags)
{
    for (size_t i = 0; i < links->all.count; i++)
        if (!strcmp(links->all.items[i].name, name))
            return &links->all.items[i];
    struct link link = {.index = if_nametoindex(name),
                        .is_loopback = flags & IFF_LOOPBACK,
                        .is_wireless = is_wireless(name),
                        .is_tunnel = flags & (IFF_POINTOPOINT | IFF_NOARP)};
    text_copy(link.name, sizeof link.name, name);
    VEC_PUSH(links->all, link);
    return &links->all.items[links->all.count - 1];
}

static void add_address(struct links *links, const struct ifaddrs *entry, const char *only)
{
    struct link_address found = {0};
    struct address mask;
    char name[IF_NAMESIZE];
    text_copy(name, sizeof name, entry->ifa_name);
    name[strcspn(name, ":")] = '\0'; /* eth0:1 is a label on eth0 */
    if (!entry->ifa_addr || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP) ||
        !(entry->ifa_flags & (HAS_CARRIER | IFF_LOOPBACK)) || (only && strcmp(only, name) != 0) ||
        !address_from_socket(&found.address, entry->ifa_addr) ||
        !address_from_socket(&mask, entry->ifa_netmask))
        return;
    size_t first = address_is_v4(&found.address) ? 12 : 0;
    found.prefix_bits = 8 * (unsigned)first;
    for (size_t i = first; i < sizeof mask.ip; i++)
        found.prefix_bits += (unsigned)__builtin_popcount(mask.ip[i]);
    struct link *link = link_named(links, name, entry->ifa_flags);
    if (link->address_count < LINK_ADDRESSES)
        link->addresses[link->address_count++] = found;
}

static bool link_equal(const struct link *a, const struct link *b)
{
    bool equal = a->index == b->index && a->address_count == b->address_count;
    for (size_t i = 0; equal && i < a->address_count; i++)
        equal = address_equal(&a->addresses[i].address, &b->addresses[i].address) &&
                a->addresses[i].prefix_bits == b->addresses[i].prefix_bits;
    return equal;
}

bool links_scan(struct links *links, const char *only)
{
    struct ifaddrs *entries;
    struct links found = {0};
    if (getifaddrs(&entries))
        return false;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        add_address(&found, entry, only);
    freeifaddrs(entries);
    bool same = found.all.count == links->all.count;
    for (size_t i = 0; same && i < found.all.count; i++)
        same = link_equal(&found.all.items[i], &links->all.items[i]);
    free(links->all.items);
    *links = found;
    return !same;
}

const struct link *links_find(const struct links *links, unsigned index)
{
    for (size_t i = 0; i < links->all.count; i++)
        if (links->all.items[i].index == index)
            return &links->all.items[i];
    return NULL;
}

uint64_t link_plugging(const struct link *link)
{
    char path[64], changes[16] = "";
    text_format(path, sizeof path, "/sys/class/net/%s/carrier_changes", link->name);
    file_read_line(path, changes, sizeof changes);
    return (uint64_t)link->index << PLUGGING_INDEX_SHIFT | (uint32_t)strtoul(changes, NULL, 10);
}

bool link_is_lan(const struct link *link)
{
    return !link->is_loopback && !link->is_tunnel;
}

bool links_have_lan(const struct links *links)
{
    for (size_t i = 0; i < links->all.count; i++)
        if (link_is_lan(&links->all.items[i]))
            return true;
    return false;
}

const struct address *link_address(const struct link *link, bool v4)
{
    for (size_t i = 0; i < link->address_count; i++)
        if (address_is_v4(&link->addresses[i].address) == v4)
            return &link->addresses[i].address;
    return NULL;
}

static struct address prefix_of(struct address address, unsigned bits)
{
    for (unsigned bit = bits; bit < 128; bit++)
        address.ip[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    address.port = 0;
    return address;
}

bool link_reaches(const struct link *link, const struct address *address)
{
    for (size_t i = 0; i < link->address_count; i++) {
        const struct link_address *own = &link->addresses[i];
        struct address ours = prefix_of(own->address, own->prefix_bits);
        struct address theirs = prefix_of(*address, own->prefix_bits);
        if (address_equal(&ours, &theirs))
            return true;
    }
    return false;
}

uint32_t link_network(const struct link_address *address)
{
    struct address prefix = prefix_of(address->address, address->prefix_bits);
    struct hash hash = hash_bytes(span_of(prefix.ip, sizeof prefix.ip));
    uint32_t network;
    memcpy(&network, hash.bytes, sizeof network);
    return ntohl(network);
}
