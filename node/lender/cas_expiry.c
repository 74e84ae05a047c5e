#include "node/lender/cas_expiry.h"

#include <stdlib.h>
#include <string.h>

#define LINGER_MS 10000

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

static void delete_at(struct lender *lender, size_t index)
{
    cas_scope_delete(&lender->expiring.items[index]->cas_scope);
    remove_at(lender, index);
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

void cas_expiry_expire(struct lender *lender)
{
    for (size_t i = lender->expiring.count; i--;)
        if (uv_now(lender->loop) - lender->expiring.items[i]->left_at >= LINGER_MS)
            delete_at(lender, i);
}

void cas_expiry_forget(struct lender *lender, const char *origin)
{
    for (size_t i = lender->expiring.count; i--;)
        if (!origin || !strcmp(lender->expiring.items[i]->cas_scope.origin, origin))
            delete_at(lender, i);
}
