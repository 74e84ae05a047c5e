#include "node/origin/cache_lookup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/buildlog/writer.h"
#include "node/origin/remote_result.h"
#include "node/origin/request.h"
#include "node/origin/validate_named.h"
#include "toolchain/inputs/validate.h"

enum cache_mode cache_lookup_mode(const struct strings *env)
{
    const char *value = strings_value(env, "MESH_CACHE");
    if (!value || !*value || !strcmp(value, "on") || !strcmp(value, "shared"))
        return CACHE_SHARED;
    return strcmp(value, "private") != 0 ? CACHE_OFF : CACHE_PRIVATE;
}

static struct local_storage *storage_of(const struct request *request)
{
    return remote_cache_storage(request->origin->options.remote_cache);
}

struct fs_view cache_lookup_view(struct request *request, struct cache_key cache_key,
                                 struct disk_view *look)
{
    disk_view_start(look, origin_file_cache(request->origin), request->task.cwd);
    look->root = request->cache.params.root;
    return (struct fs_view){&request->task, &request->cache.params, cache_key, disk_view_look,
                            look};
}

static bool choose_kinds(const struct request *request, const struct strings *outputs,
                         enum change_kind *kinds)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (!result_check_output(request, outputs->items[i], &kinds[i]))
            return false;
    return true;
}

static bool passes_audit(const struct request *request, const struct observations *observed,
                         struct span bytes, struct err *err)
{
    struct wire_doc doc;
    struct result result = {0};
    if (wire_parse(&doc, bytes, err))
        return false;
    bool passes =
        !result_read(&result, &doc.root, err) &&
        !validate_result(&request->plan, request->origin->file_cache, observed, &result, err);
    result_free(&result);
    wire_doc_free(&doc);
    return passes;
}

static void forget_candidate(struct cache_lookup *cache)
{
    manifest_match_free(&cache->match);
    observations_free(&cache->observed);
}

/* A manifest from another PC could name any file, and learn of it from the id that is asked for. */
static bool check(struct request *request, struct span manifest, bool is_foreign, struct hash *id)
{
    struct cache_lookup *cache = &request->cache;
    struct disk_view look;
    struct fs_view fs_view = cache_lookup_view(request, cache->sought, &look);
    look.policy = is_foreign ? request->plan.policy : NULL;
    look.obeys_policy = true;
    forget_candidate(cache);
    bool is_checked = entry_check_manifest(manifest, &fs_view, &cache->match);
    cache->observed = look.observed;
    cache->file_cache_serial = request->origin->file_cache_serial;
    *id = entry_id(&cache->match.inputs_digest);
    return is_checked;
}

static bool open_candidate(struct request *request, struct span sealed, struct buf *result)
{
    struct cache_lookup *cache = &request->cache;
    struct err err = {.text = "its outputs are in the way, or its container shows other files"};
    int root = request->has_own_mounts ? request_open_root(request) : -1;
    enum change_kind *kinds = mem_new(cache->match.outputs.count * sizeof *kinds);
    bool is_open = request->origin->file_cache &&
                   cache->file_cache_serial == request->origin->file_cache_serial &&
                   (!request->has_own_mounts ||
                    (root >= 0 &&
                     observations_hold_for(&cache->observed, request->origin->file_cache, root))) &&
                   !result_check_named_files(request, &cache->observed, false, &err) &&
                   choose_kinds(request, &cache->match.outputs, kinds) &&
                   !entry_decrypt(sealed, &cache->match, &cache->params, kinds, result, &err) &&
                   passes_audit(request, &cache->observed, buf_span(result), &err);
    if (!is_open) {
        log_debug("a cached result is passed over: %s", err.text);
        buildlog_passed_over(request, err.text);
    }
    if (root >= 0)
        close(root);
    free(kinds);
    return is_open;
}

static void finish(struct request *request, const char *node, struct buf *result,
                   const struct public_key *signer)
{
    struct cache_lookup *cache = &request->cache;
    buildlog_inputs(request, &cache->observed, &cache->match.inputs_digest);
    observations_add_all(&cache->observed, &cache->cpp_inputs);
    struct candidate_result candidate = {signer, NULL, &cache->observed, .result = buf_span(result),
                                         .has_blind_writes = true};
    request_finish(request, &candidate,
                   (struct delivery){HISTORY_CACHE, node, .result = buf_span(result)});
    buf_free(result);
}

void cache_lookup_count_hit(struct request *request, const char *node)
{
    const struct origin_options *options = &request->origin->options;
    bool is_own = !strcmp(node, options->credentials->name);
    remote_cache_count(options->remote_cache, is_own ? CACHE_HIT_HERE : CACHE_HIT_ON_PEER);
    request->cache.is_counted = true;
}

struct cache_attempt {
    struct request *request;
    struct hash key;
    struct buf result;
    struct public_key signer;
};

static bool try_own_manifest(void *context, struct span manifest)
{
    struct cache_attempt *attempt = context;
    struct buf sealed = {0};
    struct hash id;
    attempt->result.size = 0;
    bool is_hit = check(attempt->request, manifest, false, &id) &&
                  storage_fetch(storage_of(attempt->request), &attempt->key, &id, &sealed,
                                &attempt->signer) &&
                  open_candidate(attempt->request, buf_span(&sealed), &attempt->result);
    buf_free(&sealed);
    return is_hit;
}

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    return check(context, manifest, true, id);
}

static struct remote_lookup **current_search(struct cache_lookup *cache)
{
    return cache->has_cpp_key ? &cache->cpp_search : &cache->search;
}

static bool on_found(void *context, const struct cache_entry *entry, const char *node)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    struct hash id = entry_id(&request->cache.match.inputs_digest);
    struct buf result = {0};
    /* Another manifest may have been checked since this one. */
    if ((!hash_equal(&id, &entry->id) && !check(request, entry->manifest, true, &id)) ||
        !open_candidate(request, entry->sealed, &result)) {
        buf_free(&result);
        return false;
    }
    *current_search(&request->cache) = NULL;
    finish(request, node, &result, &entry->signer);
    origin_advance(origin);
    return true;
}

static void on_missed(void *context)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    forget_candidate(&request->cache);
    if (request->cache.has_cpp_key)
        request_resume(request);
    else
        request_dispatch(request);
    origin_advance(origin);
}

/* What a stand-in for the compiler made is kept under a key of its own, and never published. */
struct cache_key cache_lookup_cross_key(struct cache_key cache_key)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh mapped recipe 1"));
    hasher_add(&hasher, span_of(&cache_key.key, sizeof cache_key.key));
    cache_key.key = hasher_finish(&hasher);
    return cache_key;
}

static bool finish_from_mapped(struct request *request)
{
    request->cache.sought = cache_lookup_cross_key(request->cache.exact);
    struct cache_attempt attempt = {.request = request,
                                    .key = entry_key(&request->cache.sought.key)};
    bool is_hit =
        storage_each_manifest(storage_of(request), &attempt.key, try_own_manifest, &attempt);
    if (is_hit)
        finish(request, request->origin->options.credentials->name, &attempt.result,
               &attempt.signer);
    buf_free(&attempt.result);
    return is_hit;
}

static void look_up(struct request *request, struct cache_key cache_key, bool claims)
{
    static const struct remote_lookup_callbacks callbacks = {on_check, on_found, on_missed};
    struct origin *origin = request->origin;
    struct cache_attempt attempt = {.request = request, .key = entry_key(&cache_key.key)};
    request->cache.sought = cache_key;
    if (storage_each_manifest(storage_of(request), &attempt.key, try_own_manifest, &attempt)) {
        finish(request, origin->options.credentials->name, &attempt.result, &attempt.signer);
        return;
    }
    buf_free(&attempt.result);
    forget_candidate(&request->cache);
    *current_search(&request->cache) = remote_lookup_start(
        origin->options.remote_cache, &attempt.key, claims, &callbacks, request);
}

static bool hash_sources(struct request *request, struct hash *out)
{
    struct disk_view look;
    struct hasher hasher;
    bool is_read = true;
    disk_view_start(&look, origin_file_cache(request->origin), request->task.cwd);
    look.root = request->plan.root;
    hasher_start(&hasher);
    for (size_t i = 0; is_read && i < request->plan.sources.count; i++) {
        struct file_info info;
        is_read = disk_view_look(&look, request->plan.sources.items[i], ACCESS_READ, &info);
        hasher_add(&hasher, span_of(&info.digest.hash, sizeof info.digest.hash));
    }
    *out = hasher_finish(&hasher);
    disk_view_end(&look);
    return is_read;
}

void cache_lookup_begin(struct request *request)
{
    enum cache_mode mode = request->cache_mode;
    const struct plan *plan = &request->plan;
    struct cache_lookup *cache = &request->cache;
    struct hash sources;
    /* A plugin or another pass may read the clock, or anything else, without a trace. Precompiled
     * files hold times and real paths, and a link's mode and size do not suit the store. */
    if (mode == CACHE_OFF || plan->product != PRODUCT_OBJECT || plan->runs_other_code ||
        !hash_sources(request, &sources)) {
        request_dispatch(request);
        return;
    }
    cache->params =
        (struct cache_params){.mode = mode,
                              .root = mem_copy_text(plan->root),
                              .family = plan->family,
                              .clock_is_fixed = plan->clock_is_fixed,
                              .tries_cpp_key = request->is_reproducible,
                              .processor = plan->needs_same_cpu ? request->origin->processor : 0,
                              .sources = sources};
    cache->exact = cache_key_direct(&request->task, &cache->params);
    /* Nobody may be kept waiting for work that gives way to everybody. */
    if (!finish_from_mapped(request))
        look_up(request, cache->exact, mode == CACHE_SHARED && !request->prediction);
}

void cache_lookup_by_cpp_key(struct request *request, struct cache_key cpp_key)
{
    request->cache.has_cpp_key = true;
    look_up(request, cpp_key, false);
}

void cache_lookup_cancel_cpp(struct request *request)
{
    if (request->cache.cpp_search)
        remote_lookup_end(request->cache.cpp_search, false);
    request->cache.cpp_search = NULL;
}

void cache_lookup_release_lock(struct request *request)
{
    if (request->cache.search)
        remote_lookup_end(request->cache.search, request->cache.is_published);
    request->cache.search = NULL;
}

void cache_lookup_end(struct request *request)
{
    struct cache_lookup *cache = &request->cache;
    if (cache->params.mode != CACHE_OFF && !cache->is_counted && !request->prediction)
        remote_cache_count(request->origin->options.remote_cache, CACHE_MISS);
    cache_lookup_release_lock(request);
    cache_lookup_cancel_cpp(request);
    forget_candidate(cache);
    observations_free(&cache->cpp_inputs);
    cache_params_free(&cache->params);
}
