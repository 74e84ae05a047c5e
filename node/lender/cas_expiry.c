#include "node/lender/cas_expiry.h"

#include <stdlib.h>
#include <string.h>

#define LINGER_MS 10000

struct left_shelf {
    struct shelf shelf;
    uint64_t left_at;
};

static void remove_at(struct lending *lending, size_t index)
{
    struct left_shelf *left = lending->left_shelves.items[index];
    VEC_SWAP_REMOVE(lending->left_shelves, index);
    sodium_memzero(left, sizeof *left);
    free(left);
}

static void delete_at(struct lending *lending, size_t index)
{
    shelf_delete(&lending->left_shelves.items[index]->shelf);
    remove_at(lending, index);
}

void shelves_resume(struct borrower *borrower)
{
    struct lending *lending = borrower->lending;
    for (size_t i = 0; i < lending->left_shelves.count; i++) {
        const struct shelf *shelf = &lending->left_shelves.items[i]->shelf;
        if (!strcmp(shelf->origin, borrower->shelf.origin)) {
            borrower->shelf = *shelf;
            remove_at(lending, i);
            return;
        }
    }
}

void shelves_leave(struct borrower *borrower)
{
    struct lending *lending = borrower->lending;
    if (lending->left_shelves.count >= LIMIT_CONNECTIONS) {
        shelf_delete(&borrower->shelf);
        return;
    }
    struct left_shelf *left = mem_new(sizeof *left);
    *left = (struct left_shelf){borrower->shelf, uv_now(lending->loop)};
    VEC_PUSH(lending->left_shelves, left);
}

void shelves_expire(struct lending *lending)
{
    for (size_t i = lending->left_shelves.count; i--;)
        if (uv_now(lending->loop) - lending->left_shelves.items[i]->left_at >= LINGER_MS)
            delete_at(lending, i);
}

void shelves_forget(struct lending *lending, const char *origin)
{
    for (size_t i = lending->left_shelves.count; i--;)
        if (!origin || !strcmp(lending->left_shelves.items[i]->shelf.origin, origin))
            delete_at(lending, i);
}
