#include "node/origin/relay_chain.h"

#include "node/proto/peer.h"
#include "node/io/send.h"

/* Beyond this, a poor relay is better than another upload. */
#define MOST_UPLOADS 2

struct choice {
    struct loan *loan;
    struct copy *copy;
    unsigned cost, uploads;
};

static bool find_copy(const struct loan *loan, const struct hash *hash, size_t *index)
{
    for (*index = 0; *index < loan->copies.count; ++*index)
        if (hash_equal(&loan->copies.items[*index].hash, hash))
            return true;
    return false;
}

static bool is_poor_relay(const struct loan *loan)
{
    return loan->lender->is_slow || loan->lender->is_in_use || loan->member.state != MEMBER_ALIVE;
}

static struct choice choose(const struct origin *origin, const struct hash *hash)
{
    struct choice best = {0};
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        struct loan *loan = origin->dispatch.lenders.items[i]->owner;
        size_t at;
        if (!find_copy(loan, hash, &at))
            continue;
        struct copy *copy = &loan->copies.items[at];
        best.uploads += copy->is_uploaded;
        /* A good relay feeds two before a poor one feeds any. */
        unsigned cost = 2 * copy->followers + (is_poor_relay(loan) ? 3 : 0);
        if (loan->lender->slots && (!best.loan || cost < best.cost))
            best = (struct choice){loan, copy, cost, best.uploads};
    }
    return best;
}

bool referral_send(struct loan *loan, const struct item *file)
{
    size_t at;
    /* An explored node can reach no other lender, nor be reached by one. */
    if (address_is_tunnel(&loan->member.address))
        return false;
    /* One that asks again may be ahead of whomever it would be referred to. */
    if ((uint64_t)file->status.st_size <= PEER_RELAY_ABOVE || find_copy(loan, &file->hash, &at) ||
        !feed_told_as_public(loan->feed, file))
        return false;
    struct choice best = choose(loan->origin, &file->hash);
    bool is_uploaded = !best.loan || (is_poor_relay(best.loan) && !is_poor_relay(loan) &&
                                      best.uploads < MOST_UPLOADS);
    if (loan->copies.count < LIMIT_SPOOLS)
        VEC_PUSH(loan->copies, ((struct copy){.hash = file->hash, .is_uploaded = is_uploaded}));
    if (is_uploaded)
        return false;
    best.copy->followers++;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_REFER);
    wire_put_uint(&out, "id", file->id);
    wire_put_bytes(&out, "node", span_of(&best.loan->member.id, sizeof best.loan->member.id));
    send_and_free(loan->channel, &message);
    return true;
}
