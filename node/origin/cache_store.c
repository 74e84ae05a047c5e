#include "node/origin/cache_store.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/writer.h"
#include "node/origin/cache_lookup.h"
#include "toolchain/inputs/validate.h"

/* So that the result goes out of use if its PC is struck off. Zeros for a node of this user's. */
static struct certificate certificate_of(const struct origin *origin,
                                         const struct public_key *signer)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct lender_conn *conn = origin->dispatch.lenders.items[i]->owner;
        const struct channel_peer *peer = conn->is_open ? channel_peer(conn->channel) : NULL;
        if (peer && !memcmp(&peer->public_key, signer, sizeof *signer) &&
            !trust_is_implied_at(&peer->address))
            return peer->certificate;
    }
    return (struct certificate){0};
}

/* `signer` is the peer that made it, or NULL. */
static void file(struct request *request, const struct cache_ref *ref, struct span result,
                 const struct public_key *signer, bool publishes)
{
    struct buf bytes = {0};
    struct cache_entry entry;
    if (!entry_encrypt(ref, request->cache.params.root, result, &bytes, &entry))
        return;
    if (signer) {
        entry.signer = *signer;
        entry.certificate = certificate_of(request->origin, signer);
    }
    if (publishes)
        remote_cache_publish(request->origin->options.remote_cache, &entry);
    else
        storage_keep(remote_cache_storage(request->origin->options.remote_cache), &entry);
    buf_free(&bytes);
}

void cache_store_remote(struct request *request, const wire_value *reply, struct span result,
                        const struct public_key *signer)
{
    struct cache_lookup *cache = &request->cache;
    const wire_value *labels = wire_get(reply, "labels");
    for (size_t i = 0; cache->params.mode != CACHE_OFF && i < MIN_OF(wire_count(labels), 2); i++) {
        struct cache_ref ref = {0};
        if (cache_ref_read(&ref, wire_at(labels, i)) &&
            hash_equal(&ref.key, i ? &cache->sought.key : &cache->exact.key))
            file(request, &ref, result, signer, false);
        cache_ref_free(&ref);
    }
    cache->is_published = wire_bool(reply, "published");
}

static int file_traced(struct request *request, struct cache_key cache_key,
                       const struct access_log *accesses, const struct access_log *preprocessing,
                       const struct result *result, struct span result_bytes, struct err *err)
{
    struct cache_ref ref = {0};
    struct disk_view look;
    struct fs_view fs_view = cache_lookup_view(request, cache_key, &look);
    look.policy = request->plan.policy;
    bool failed = cache_ref_make(&fs_view, accesses, preprocessing, result, &ref, err) ||
                  validate_result(&request->plan, look.file_cache, &look.observed, result, err);
    /* What read more than a peer would be served stays here, with the names of those files. */
    bool publishes = request->cache.params.mode == CACHE_SHARED && !look.exceeded_policy;
    if (!failed)
        file(request, &ref, result_bytes, NULL, publishes);
    if (!preprocessing && failed)
        buildlog_uncached(request, err->text);
    else if (!preprocessing)
        buildlog_inputs(request, &look.observed, &ref.inputs_digest);
    request->cache.is_published |=
        !failed && publishes && request->origin->options.credentials->key;
    disk_view_end(&look);
    cache_ref_free(&ref);
    return failed ? -1 : 0;
}

void cache_store_cross(struct request *request, const struct access_log *accesses,
                       const struct observations *observed, struct span bytes,
                       const struct public_key *signer)
{
    struct wire_doc doc;
    struct result result = {0};
    struct cache_ref ref = {0};
    struct disk_view look;
    struct err err = {.text = "a file has changed"};
    char culprit[LIMIT_PATH];
    if (wire_parse(&doc, bytes, NULL))
        return;
    struct fs_view fs_view =
        cache_lookup_view(request, cache_lookup_cross_key(request->cache.exact), &look);
    look.policy = request->plan.policy;
    /* The label is made from the disk, which must still be as the lender saw it afterwards. */
    if (result_read(&result, &doc.root, &err) ||
        cache_ref_make(&fs_view, accesses, NULL, &result, &ref, &err) ||
        observations_check(observed, look.file_cache, -1, culprit) != OBSERVATIONS_HOLD)
        log_debug("%s is not cached: %s", path_name(request->plan.sources.items[0]), err.text);
    else
        file(request, &ref, bytes, signer, false);
    disk_view_end(&look);
    cache_ref_free(&ref);
    result_free(&result);
    wire_doc_free(&doc);
}

void cache_store_local(struct request *request, const struct access_log *accesses,
                       const struct access_log *preprocessing, struct span bytes)
{
    struct cache_lookup *cache = &request->cache;
    struct wire_doc doc;
    struct result result = {0};
    struct err err;
    if (wire_parse(&doc, bytes, NULL)) {
        buildlog_uncached(request, accesses->uncacheable[0] ? accesses->uncacheable
                                                            : "its outputs could not be collected");
        return;
    }
    if (result_read(&result, &doc.root, &err) ||
        file_traced(request, cache->exact, accesses, NULL, &result, bytes, &err) ||
        (preprocessing &&
         file_traced(request, cache->sought, accesses, preprocessing, &result, bytes, &err)))
        log_debug("%s is not cached: %s", path_name(plan_name(&request->plan)), err.text);
    result_free(&result);
    wire_doc_free(&doc);
}
