#include "node/origin/blocklist.h"

#include <string.h>

#include "base/log.h"
#include "node/origin/lender_conn.h"
#include "node/origin/provenance.h"

bool origin_blocks(const struct origin *origin, const struct member *member)
{
    for (size_t i = 0; i < origin->blocked.count; i++) {
        const struct member *blocked = &origin->blocked.items[i];
        if (!strcmp(blocked->status.name, member->status.name) &&
            !memcmp(blocked->address.ip, member->address.ip, sizeof member->address.ip))
            return true;
    }
    return false;
}

bool blocklist_review(struct origin *origin, const struct member *member)
{
    struct remote_cache *remote_cache = origin->options.remote_cache;
    if (origin_blocks(origin, member)) {
        if (!storage_blocks_node(remote_cache_storage(remote_cache), &member->id))
            remote_cache_block(remote_cache, &member->id);
        return true;
    }
    /* The local storage's list outlasts this node. */
    if (!storage_blocks_node(remote_cache_storage(remote_cache), &member->id))
        return false;
    if (origin->blocked.count < LIMIT_BLOCKED)
        VEC_PUSH(origin->blocked, *member);
    return true;
}

void blocklist_add(struct origin *origin, const struct node_id *signer, const struct member *member,
                   const char *task_name)
{
    char id[NODE_ID_TEXT_SIZE], what[LIMIT_REASON];
    const struct lender_conn *own = hashmap_get(&origin->conns, span_of(signer, sizeof *signer));
    if (!member && own)
        member = &own->member;
    node_id_to_text(signer, id);
    text_copy(what, sizeof what, task_name);
    text_make_printable(what);
    log_info("blocking %s: its result for %s differs from two runs here, which agree. Its cached "
             "results are dropped",
             member ? member->status.name : id, what);
    remote_cache_block(origin->options.remote_cache, signer);
    if (member) {
        remote_cache_block(origin->options.remote_cache, &member->id);
        blocklist_review(origin, member);
    }
    provenance_mark_suspects(origin, member);
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        struct lender_conn *conn = origin->dispatch.lenders.items[i]->owner;
        if (blocklist_review(origin, &conn->member)) {
            lender_conn_disconnect(conn, false);
            conn->lender->slots = 0;
        }
    }
}

void origin_name_blocked(const struct origin *origin, char *out, size_t capacity)
{
    out[0] = '\0';
    for (size_t i = 0; i < origin->blocked.count; i++) {
        size_t length = strlen(out);
        text_format(out + length, capacity - length, "%s%s", i ? ", " : "",
                    origin->blocked.items[i].status.name);
    }
}
