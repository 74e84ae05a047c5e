/* The cache across the mesh: publishes results, finds them, and sees that one task runs once. */
#pragma once

#include "gossip/member.h"
#include "node/io/channel.h"
#include "toolchain/cache/local_storage.h"

struct exchange;
struct search;

/* `credentials` is borrowed. It neither asks nor serves until exchange_allow. */
struct exchange *exchange_open(uv_loop_t *loop, const struct channel_credentials *credentials,
                               const char *local_dir);
/* End every search first. */
void exchange_close(struct exchange *exchange);
struct vault *exchange_vault(struct exchange *exchange);

void exchange_allow(struct exchange *exchange, bool asks, bool serves);
void exchange_member_changed(struct exchange *exchange, const struct member *member);
/* Ends every connection, for when the key has changed. */
void exchange_disconnect(struct exchange *exchange);
/* Whether a connection that starts with this message is for exchange_serve, which takes it over. */
bool exchange_recognises(const wire_value *message);
void exchange_serve(struct exchange *exchange, struct channel *channel, const wire_value *message);
/* Drops the entries that this node signed, and refuses them from now on. */
void exchange_shun(struct exchange *exchange, const struct node_id *signer);

/* Publishes a result that this node ran. A guest only keeps it. */
void exchange_publish(struct exchange *exchange, const struct cached *entry);

/* For `mesh cache`: how a look-up by this node's own user ended. */
enum cache_event {
    CACHE_HIT_HERE,
    CACHE_HIT_ON_PEER,
    CACHE_MISS,
};

void exchange_count(struct exchange *exchange, enum cache_event event);
struct vault_counts exchange_counts(const struct exchange *exchange);

/* None is called from within an exchange_ or search_ call. */
struct search_callbacks {
    /* Gives the id of the result that fits the files here now, if the manifest can be checked. */
    bool (*check)(void *context, struct span manifest, struct hash *id);
    /* `node` had it. Returns whether it opened: if so it is kept on this PC, and the search is over
     * and freed; if not the search goes on. `node` is this node's own name if it turned up in
     * the vault after a wait. */
    bool (*found)(void *context, const struct cached *entry, const char *node);
    /* The caller is to run the task. Others who search for its key wait until search_end. */
    void (*missed)(void *context);
};

/* For a key that the vault had nothing for. If the same key is being run, here or on another PC,
 * it waits for that and looks again, in the vault too. Without `claims` it neither waits nor makes
 * others wait. */
struct search *search_start(struct exchange *exchange, const struct hash *key, bool claims,
                            const struct search_callbacks *callbacks, void *context);
/* At any time, even within `missed`. With `is_published`, a result is on its way from whoever ran
 * it, and those who wait are given a moment for it to arrive. */
void search_end(struct search *search, bool is_published);
