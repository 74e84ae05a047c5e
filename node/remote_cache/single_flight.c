/* Single flight. A key's first keeper notes who is running it, and wakes those who wait. */
#include <stdlib.h>
#include <string.h>

#include "node/remote_cache/state.h"
#include "node/io/send.h"

struct claim {
    LIST_ENTRY(claim) link;
    struct hash key;
    VEC(struct party) parties; /* the claimant, unless it has left; then those who wait */
    bool has_claimant, is_inherited;
    uint64_t ends_at;
};

static struct span key_span(const struct hash *key)
{
    return span_of(key, sizeof *key);
}

static void wake(struct exchange *exchange, struct party party, bool is_heir)
{
    if (!party.visitor) {
        searches_wake(exchange, party.number, is_heir);
        return;
    }
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CACHE_WAKE);
    wire_put_uint(&out, "n", party.number);
    wire_put_bool(&out, "heir", is_heir);
    send_and_free(party.visitor->channel, &message);
}

static void remove_party(struct exchange *exchange, struct claim *claim, size_t place)
{
    struct party *party = &claim->parties.items[place];
    if (party->visitor)
        party->visitor->claims--;
    exchange->parties--;
    memmove(party, party + 1, (--claim->parties.count - place) * sizeof *party);
    claim->has_claimant &= place > 0;
}

static void end_claim(struct exchange *exchange, struct claim *claim)
{
    for (size_t i = claim->parties.count; i--;) {
        if (i || !claim->has_claimant)
            wake(exchange, claim->parties.items[i], false);
        remove_party(exchange, claim, i);
    }
    table_remove(&exchange->claims_by_key, key_span(&claim->key));
    LIST_REMOVE(claim, link);
    free(claim->parties.items);
    free(claim);
}

/* Only once: a task that fails, or cannot be cached, must not run on each PC in turn. */
static void hand_on(struct exchange *exchange, struct claim *claim)
{
    if (!claim->parties.count || claim->is_inherited) {
        end_claim(exchange, claim);
        return;
    }
    claim->has_claimant = claim->is_inherited = true;
    claim->ends_at = uv_now(exchange->loop) + exchange->claim_ms;
    wake(exchange, claim->parties.items[0], true);
}

bool claims_enter(struct exchange *exchange, const struct hash *key, struct party party)
{
    if (exchange->parties + exchange->claims_by_key.count >= LIMIT_CLAIMS ||
        (party.visitor && party.visitor->claims >= LIMIT_CLAIMS_PER_PEER))
        return false;
    struct claim *claim = table_get(&exchange->claims_by_key, key_span(key));
    bool is_busy = claim;
    if (!claim) {
        claim = mem_new(sizeof *claim);
        *claim = (struct claim){.key = *key,
                                .has_claimant = true,
                                .ends_at = uv_now(exchange->loop) + exchange->claim_ms};
        table_put(&exchange->claims_by_key, key_span(key), claim);
        LIST_INSERT_HEAD(&exchange->claims, claim, link);
    }
    VEC_PUSH(claim->parties, party);
    exchange->parties++;
    if (party.visitor)
        party.visitor->claims++;
    return is_busy;
}

void claims_leave(struct exchange *exchange, const struct hash *key, struct party party,
                  bool is_published)
{
    struct claim *claim = table_get(&exchange->claims_by_key, key_span(key));
    for (size_t i = 0; claim && i < claim->parties.count; i++) {
        if (claim->parties.items[i].visitor != party.visitor ||
            claim->parties.items[i].number != party.number)
            continue;
        bool was_claimant = !i && claim->has_claimant;
        remove_party(exchange, claim, i);
        if (was_claimant && is_published)
            claim->ends_at = MIN_OF(claim->ends_at, uv_now(exchange->loop) + CACHE_GRACE_MS);
        else if (was_claimant)
            hand_on(exchange, claim);
        return;
    }
}

void claims_settle(struct exchange *exchange, const struct hash *key)
{
    struct claim *claim = table_get(&exchange->claims_by_key, key_span(key));
    if (claim)
        end_claim(exchange, claim);
}

void claims_drop_visitor(struct exchange *exchange, const struct visitor *visitor)
{
    for (struct claim *claim = LIST_FIRST(&exchange->claims), *next; claim && visitor->claims;
         claim = next) {
        next = LIST_NEXT(claim, link);
        bool had_claimant = claim->has_claimant;
        for (size_t i = claim->parties.count; i--;)
            if (claim->parties.items[i].visitor == visitor)
                remove_party(exchange, claim, i);
        if (had_claimant && !claim->has_claimant)
            hand_on(exchange, claim);
    }
}

static void end_claims(struct exchange *exchange, uint64_t due_by)
{
    for (struct claim *claim = LIST_FIRST(&exchange->claims), *next; claim; claim = next) {
        next = LIST_NEXT(claim, link);
        if (claim->ends_at <= due_by)
            end_claim(exchange, claim);
    }
}

void claims_tick(struct exchange *exchange)
{
    end_claims(exchange, uv_now(exchange->loop));
}

void claims_free(struct exchange *exchange)
{
    end_claims(exchange, UINT64_MAX);
    table_free(&exchange->claims_by_key, NULL);
}
