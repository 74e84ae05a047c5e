/* How long an origin's private files are kept: while it is connected, and for a moment afterwards,
 * so that one that connects again at once need not send them again. */
#include <stdlib.h>
#include <string.h>

#include "node/lender/state.h"

struct expiring_scope {
    struct cas_scope cas_scope;
    uint64_t left_at;
};

static void remove_at(struct lender *lender, size_t index)
{
    struct expiring_scope *left = lender->expiring.items[index];
    VEC_SWAP_REMOVE(lender->expiring, index);
    sodium_memzero(left, sizeof *left);
    free(left);
}

void cas_expiry_resume(struct origin_conn *conn)
{
    struct lender *lender = conn->lender;
    for (size_t i = 0; i < lender->expiring.count; i++) {
        const struct cas_scope *cas_scope = &lender->expiring.items[i]->cas_scope;
        if (!strcmp(cas_scope->origin, conn->cas_scope.origin)) {
            conn->cas_scope = *cas_scope;
            remove_at(lender, i);
            return;
        }
    }
}

void cas_expiry_leave(struct origin_conn *conn)
{
    struct lender *lender = conn->lender;
    if (lender->expiring.count >= LIMIT_CONNECTIONS) {
        cas_scope_delete(&conn->cas_scope);
        return;
    }
    struct expiring_scope *left = mem_new(sizeof *left);
    *left = (struct expiring_scope){conn->cas_scope, uv_now(lender->loop)};
    VEC_PUSH(lender->expiring, left);
}

void cas_expiry_delete(struct lender *lender, const char *origin, uint64_t age_ms)
{
    for (size_t i = lender->expiring.count; i--;) {
        struct expiring_scope *left = lender->expiring.items[i];
        if (uv_now(lender->loop) - left->left_at < age_ms ||
            (origin && strcmp(left->cas_scope.origin, origin) != 0))
            continue;
        cas_scope_delete(&left->cas_scope);
        remove_at(lender, i);
    }
}
