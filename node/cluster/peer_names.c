#include "node/cluster/peer_names.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "gossip/update.h"

#define MOST_ADDRESSES 8

/* Cuts `text` in place. Returns the host, or NULL if there is none. */
static char *split(char *text, char **port)
{
    char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');
    *port = NULL;
    if (text[0] == '[') {
        if (!bracket || (bracket[1] && bracket[1] != ':'))
            return NULL;
        *port = bracket[1] ? bracket + 2 : NULL;
        *bracket = '\0';
        text++;
    } else if (colon && colon == strchr(text, ':')) {
        *colon = '\0';
        *port = colon + 1;
    }
    return *text ? text : NULL;
}

static bool parse_port(const char *text, uint16_t *port)
{
    unsigned long value = strtoul(text, NULL, 10);
    *port = (uint16_t)value;
    return !text[strspn(text, "0123456789")] && value >= 1 && value <= UINT16_MAX;
}

static int look_up(const char *host, const uint16_t *ports, size_t port_count, bool local,
                   struct address_list *out, struct err *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = local ? AI_NUMERICHOST : 0};
    struct addrinfo *found;
    int status =
        getaddrinfo(local && !strcmp(host, "localhost") ? "127.0.0.1" : host, NULL, &hints, &found);
    if (status && !local)
        return err_set(err, "cannot resolve it: %s", gai_strerror(status));
    if (status)
        return err_set(err, "cannot resolve it: --interface lo knows only localhost and 127.x.x.x");
    size_t before = out->all.count, taken = 0;
    for (const struct addrinfo *item = found; item && taken < MOST_ADDRESSES;
         item = item->ai_next) {
        struct address address;
        if (!address_from_socket(&address, item->ai_addr) ||
            (local && !(address_is_v4(&address) && address_is_loopback(&address))))
            continue;
        taken++;
        for (size_t i = 0; i < port_count; i++) {
            address.port = ports[i];
            VEC_PUSH(out->all, address);
        }
    }
    freeaddrinfo(found);
    return out->all.count > before ? 0 : err_set(err, "--interface lo reaches only 127.x.x.x");
}

int peer_name_resolve(const char *text, const uint16_t *ports, size_t port_count, bool local,
                      struct address_list *out, struct err *err)
{
    char *copy = mem_copy_text(text), *port_text;
    const char *host = split(copy, &port_text);
    uint16_t port = 0;
    int status;
    if (!host)
        status = err_set(err, "expected HOST, HOST:PORT or [IPV6]:PORT");
    else if (port_text && !parse_port(port_text, &port))
        status = err_set(err, "the port must be a number from 1 to 65535");
    else
        status = look_up(host, port ? &port : ports, port ? 1 : port_count, local, out, err);
    free(copy);
    return status ? err_wrap(err, "peer '%s'", text) : 0;
}
