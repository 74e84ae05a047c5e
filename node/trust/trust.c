#include "node/trust/trust.h"

#include <stdlib.h>

#include "gossip/update.h"

void trust_start(struct trust *trust, const char *state_dir, const struct identity *own)
{
    *trust = (struct trust){.state_dir = state_dir};
    trust_imply(trust, &own->host);
    trust_reload(trust, true);
}

void trust_end(struct trust *trust)
{
    free(trust->known.all.items);
    free(trust->implied.items);
}

bool trust_reload(struct trust *trust, bool is_forced)
{
    int64_t stamp = known_hosts_stamp(trust->state_dir);
    if (!is_forced && stamp == trust->stamp)
        return false;
    trust->stamp = stamp;
    trust->serial++;
    known_hosts_load(&trust->known, trust->state_dir);
    return true;
}

static bool is_implied(const struct trust *trust, const struct fingerprint *host)
{
    for (size_t i = 0; i < trust->implied.count; i++)
        if (fingerprint_equal(&trust->implied.items[i], host))
            return true;
    return false;
}

void trust_imply(struct trust *trust, const struct fingerprint *host)
{
    if (fingerprint_is_set(host) && !is_implied(trust, host) &&
        trust->implied.count < LIMIT_MEMBERS)
        VEC_PUSH(trust->implied, *host);
}

bool trust_is_implied_at(const struct address *address)
{
    return address_is_loopback(address) || address_is_tunnel(address);
}

enum trust_state trust_of(const struct trust *trust, const struct fingerprint *host,
                          const struct address *address)
{
    const struct known_host *known = known_hosts_find(&trust->known, host);
    if (known && fingerprint_is_set(host))
        return known->is_accepted ? TRUST_ACCEPTED : TRUST_REFUSED;
    if (!trust->has_had_door || is_implied(trust, host) ||
        (address && trust_is_implied_at(address)))
        return TRUST_IMPLIED;
    return TRUST_NEW;
}

bool trust_admits_signer(const struct trust *trust, const struct public_key *signer,
                         const struct certificate *certificate)
{
    /* Spares each hit a signature's check. */
    if (!trust->has_had_door && !trust->known.all.count)
        return true;
    struct fingerprint host = certificate_check(certificate, signer);
    return trust_suffices(trust_of(trust, &host, NULL));
}
