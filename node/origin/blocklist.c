#include "node/origin/blocklist.h"

#include <string.h>

#include "base/log.h"
#include "node/origin/lender_conn.h"
#include "node/origin/provenance.h"

static bool is_same_pc(const struct member *a, const struct member *b)
{
    return !strcmp(a->vitals.name, b->vitals.name) &&
           !memcmp(a->address.ip, b->address.ip, sizeof a->address.ip);
}

static bool is_listed(const struct origin *origin, const struct member *member)
{
    for (size_t i = 0; i < origin->shunned.count; i++)
        if (is_same_pc(&origin->shunned.items[i], member))
            return true;
    return false;
}

bool shun_review(struct origin *origin, const struct member *member)
{
    struct exchange *exchange = origin->options.exchange;
    if (is_listed(origin, member)) {
        if (!vault_shuns_node(exchange_vault(exchange), &member->id))
            exchange_shun(exchange, &member->id);
        return true;
    }
    /* The vault's list outlasts this node. */
    if (!vault_shuns_node(exchange_vault(exchange), &member->id))
        return false;
    if (origin->shunned.count < LIMIT_SHUNNED)
        VEC_PUSH(origin->shunned, *member);
    return true;
}

void shun_signer(struct origin *origin, const struct node_id *signer, const struct member *member,
                 const char *task_name)
{
    char id[NODE_ID_TEXT_SIZE], what[LIMIT_REASON];
    const struct loan *own = table_get(&origin->loans, span_of(signer, sizeof *signer));
    if (!member && own)
        member = &own->member;
    node_id_to_text(signer, id);
    text_copy(what, sizeof what, task_name);
    text_make_printable(what);
    log_info("shunning %s: its result for %s differs from two runs here, which agree. Its cached "
             "results are dropped",
             member ? member->vitals.name : id, what);
    exchange_shun(origin->options.exchange, signer);
    if (member) {
        exchange_shun(origin->options.exchange, &member->id);
        shun_review(origin, member);
    }
    supplied_suspect(origin, member);
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        struct loan *loan = origin->dispatch.lenders.items[i]->owner;
        if (shun_review(origin, &loan->member)) {
            loan_disconnect(loan, false);
            loan->lender->slots = 0;
        }
    }
}

void origin_name_shunned(const struct origin *origin, char *out, size_t capacity)
{
    out[0] = '\0';
    for (size_t i = 0; i < origin->shunned.count; i++) {
        size_t length = strlen(out);
        text_format(out + length, capacity - length, "%s%s", i ? ", " : "",
                    origin->shunned.items[i].vitals.name);
    }
}
