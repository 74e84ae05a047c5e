#include "node/origin/cache_lookup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/host/usage.h"
#include "node/origin/request.h"
#include "node/origin/result_check.h"
#include "toolchain/inputs/validate.h"

/* A lock is inherited once, so twice this is the longest wait for compiles that stand still. */
#define LOCK_PATIENCE_MS 5000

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

static void start_view(struct request *request, struct disk_view *view)
{
    disk_view_start(view, origin_file_cache(request->origin), request->task.cwd,
                    request->cache.is_arriving ? channel_made_us(request->wrapper) : CHECK_AFRESH);
}

struct fs_view cache_lookup_view(struct request *request, struct cache_key cache_key,
                                 struct disk_view *view)
{
    start_view(request, view);
    view->root = request->cache.params.root;
    return (struct fs_view){&request->task, &request->cache.params, cache_key, disk_view_look,
                            view};
}

static void forget_match(struct cache_lookup *cache)
{
    manifest_match_free(&cache->match);
    observations_free(&cache->observed);
}

/* A manifest from another PC could name any file, and learn of it from the id that is asked for. */
static bool check_manifest(struct request *request, struct span manifest, bool is_foreign,
                           struct hash *id)
{
    struct cache_lookup *cache = &request->cache;
    struct disk_view view;
    struct fs_view fs_view = cache_lookup_view(request, cache->sought, &view);
    view.policy = is_foreign ? request->plan.policy : NULL;
    view.obeys_policy = true;
    forget_match(cache);
    bool is_checked = entry_check_manifest(manifest, &fs_view, &cache->match);
    cache->observed = view.observed;
    cache->file_cache_serial = request->origin->file_cache_serial;
    *id = entry_id(&cache->match.inputs_digest);
    return is_checked;
}

struct cache_query cache_lookup_query(const struct request *request)
{
    const struct cache_lookup *cache = &request->cache;
    return (struct cache_query){
        &request->task, &request->plan, &cache->params, &cache->exact,
        cache->params.mode == CACHE_OFF ? NULL : origin_file_cache(request->origin)};
}

static bool holds_in_container(const struct request *request)
{
    int root = request_open_root(request);
    if (root < 0)
        return false;
    bool holds = observations_hold_for(&request->cache.observed, request->origin->file_cache, root);
    close(root);
    return holds;
}

static int decrypt(const struct request *request, struct span sealed, struct buf *bytes,
                   struct err *err)
{
    const struct cache_lookup *cache = &request->cache;
    const struct strings *outputs = &cache->match.outputs;
    enum change_kind *kinds = mem_new(outputs->count * sizeof *kinds);
    int status = 0;
    for (size_t i = 0; !status && i < outputs->count; i++)
        if (!result_check_output(request, outputs->items[i], &kinds[i]))
            status = err_set(err, "its outputs are in the way");
    if (!status)
        status = entry_decrypt(sealed, &cache->match, &cache->params, kinds, bytes, err);
    free(kinds);
    return status;
}

/* Checks the entry of the manifest that matched last, as a lender's result would be. */
static int check_entry(const struct request *request, struct span sealed, struct buf *bytes,
                       struct err *err)
{
    const struct cache_lookup *cache = &request->cache;
    const struct origin *origin = request->origin;
    struct result result;
    if (!origin->file_cache || cache->file_cache_serial != origin->file_cache_serial)
        return err_set(err, "the node has forgotten the files that it read");
    if (request->has_own_mounts && !holds_in_container(request))
        return err_set(err, "its container shows other files");
    if (result_check_named_files(request, &cache->observed, false, err))
        return -1;
    if (decrypt(request, sealed, bytes, err))
        return -1;
    if (result_parse(&result, buf_span(bytes), err))
        return -1;
    int status =
        validate_result(&request->plan, origin->file_cache, &cache->observed, &result, err);
    result_free(&result);
    return status;
}

/* Leaves `bytes` empty on failure. */
static bool open_entry(struct request *request, struct span sealed, struct buf *bytes)
{
    struct err err = {0};
    if (!check_entry(request, sealed, bytes, &err))
        return true;
    log_debug("a cached result is passed over: %s", err.text);
    buildlog_cache_passed_over(request->log, err.text);
    buf_free(bytes);
    return false;
}

static void finish(struct request *request, const char *node, struct buf *result,
                   const struct public_key *signer)
{
    struct cache_lookup *cache = &request->cache;
    struct cache_query query = cache_lookup_query(request);
    buildlog_stored(request->origin->buildlog, request->log, &query, &cache->observed,
                    &cache->match.inputs_digest);
    observations_add_all(&cache->observed, &cache->cpp_inputs);
    request_finish(
        request, &(struct candidate_result){WHERE_CACHE, node, signer, .observed = &cache->observed,
                                            .result = buf_span(result), .has_blind_writes = true});
    buf_free(result);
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
    struct request *request = attempt->request;
    struct buf sealed = {0};
    struct hash id;
    if (!check_manifest(request, manifest, false, &id))
        return false;
    bool is_hit = storage_fetch(storage_of(request), &attempt->key, &id, &sealed, &attempt->signer);
    if (is_hit)
        is_hit = open_entry(request, buf_span(&sealed), &attempt->result);
    buf_free(&sealed);
    return is_hit;
}

/* Finishes the request if this PC has its result under `key`. */
static bool look_up_locally(struct request *request, struct cache_key key)
{
    struct cache_attempt attempt = {.request = request, .key = entry_key(&key.key)};
    request->cache.sought = key;
    if (!storage_each_manifest(storage_of(request), &attempt.key, try_own_manifest, &attempt))
        return false;
    finish(request, request->origin->options.credentials->name, &attempt.result, &attempt.signer);
    return true;
}

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    return check_manifest(context, manifest, true, id);
}

static struct remote_lookup **current_lookup(struct cache_lookup *cache)
{
    return cache->has_cpp_key ? &cache->cpp_lookup : &cache->lookup;
}

static bool on_found(void *context, const struct cache_entry *entry, const char *node)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    struct hash id = entry_id(&request->cache.match.inputs_digest);
    struct buf result = {0};
    /* Another manifest may have been checked since this one. */
    if (!hash_equal(&id, &entry->id) && !check_manifest(request, entry->manifest, true, &id))
        return false;
    if (!open_entry(request, entry->sealed, &result))
        return false;
    *current_lookup(&request->cache) = NULL;
    finish(request, node, &result, &entry->signer);
    origin_advance(origin);
    return true;
}

static void on_missed(void *context)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    forget_match(&request->cache);
    if (request->cache.has_cpp_key)
        request_resume(request);
    else
        request_dispatch(request);
    origin_advance(origin);
}

/* What a substitute for the compiler made is kept under a key of its own, and never published. */
struct cache_key cache_lookup_cross_key(struct cache_key cache_key)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh mapped recipe 1"));
    hasher_add(&hasher, span_of(&cache_key.key, sizeof cache_key.key));
    cache_key.key = hasher_finish(&hasher);
    return cache_key;
}

static void look_up_remotely(struct request *request, struct cache_key key, bool takes_lock)
{
    static const struct remote_lookup_callbacks callbacks = {on_check, on_found, on_missed};
    struct hash name = entry_key(&key.key);
    request->cache.sought = key;
    forget_match(&request->cache);
    *current_lookup(&request->cache) = remote_lookup_start(request->origin->options.remote_cache,
                                                           &name, takes_lock, &callbacks, request);
}

static bool hash_sources(struct request *request, struct hash *out)
{
    struct disk_view view;
    struct hasher hasher;
    bool is_read = true;
    start_view(request, &view);
    view.root = request->plan.root;
    hasher_start(&hasher);
    for (size_t i = 0; is_read && i < request->plan.sources.count; i++) {
        struct file_info info;
        is_read = disk_view_look(&view, request->plan.sources.items[i], ACCESS_READ, &info);
        hasher_add(&hasher, span_of(&info.digest.hash, sizeof info.digest.hash));
    }
    *out = hasher_finish(&hasher);
    disk_view_end(&view);
    return is_read;
}

void cache_lookup_begin(struct request *request)
{
    enum cache_mode mode = request->cache_mode;
    const struct plan *plan = &request->plan;
    struct cache_lookup *cache = &request->cache;
    struct hash sources;
    bool is_probe = plan->placement == PLACE_PROBE;
    /* A plugin or another pass may read the clock, or anything else, without a trace. */
    if (mode == CACHE_OFF || !plan_caches_product(plan) || plan->runs_other_code ||
        !hash_sources(request, &sources)) {
        request_dispatch(request);
        return;
    }
    cache->params =
        (struct cache_params){.mode = mode,
                              .root = mem_copy_text(plan->root),
                              .family = plan->family,
                              .clock_is_fixed = plan->clock_is_fixed,
                              .tries_cpp_key = request->is_reproducible && !is_probe,
                              .processor = plan->needs_same_cpu ? request->origin->processor : 0,
                              .sources = sources,
                              .is_probe = is_probe,
                              .scratch_dir = plan->scratch_dir};
    cache->exact = cache_key_direct(&request->task, &cache->params);
    /* Nobody may be kept waiting for work that gives way to everybody, or is over at once. */
    bool takes_lock = mode == CACHE_SHARED && !request->prediction && !is_probe;
    cache->is_arriving = request->wrapper != NULL;
    bool is_hit = look_up_locally(request, cache->exact) ||
                  look_up_locally(request, cache_lookup_cross_key(cache->exact));
    cache->is_arriving = false;
    if (!is_hit)
        look_up_remotely(request, cache->exact, takes_lock);
}

void cache_lookup_by_cpp_key(struct request *request, struct cache_key cpp_key)
{
    request->cache.has_cpp_key = true;
    if (!look_up_locally(request, cpp_key))
        look_up_remotely(request, cpp_key, false);
}

void cache_lookup_cancel_cpp(struct request *request)
{
    if (request->cache.cpp_lookup)
        remote_lookup_end(request->cache.cpp_lookup, false);
    request->cache.cpp_lookup = NULL;
}

void cache_lookup_release_lock(struct request *request)
{
    if (request->cache.lookup)
        remote_lookup_end(request->cache.lookup, request->cache.is_published);
    request->cache.lookup = NULL;
}

void cache_lookup_free(struct cache_lookup *cache)
{
    forget_match(cache);
    observations_free(&cache->cpp_inputs);
    cache_params_free(&cache->params);
}

/* The cause does not matter: a full pipe, a signal, a queue, a lender or a network directory. */
static bool has_stalled(struct request *request, uint64_t now)
{
    struct cpu_progress *progress = &request->cache.progress;
    const struct job *job = request->job;
    struct usage usage = {0};
    for (size_t i = 0; job && i < COUNT_OF(job->leases); i++)
        usage.cpu_ms += job->leases[i] ? job->leases[i]->cpu_ms : 0;
    if (request_state_is_local(request->state))
        usage = usage_of_tree(request->pid);
    if (!progress->at)
        progress->at = now;
    progress_note(progress, now, usage.cpu_ms);
    return usage.is_suspended || now - progress->at >= LOCK_PATIENCE_MS;
}

void cache_lookup_review_locks(struct origin *origin)
{
    struct request *request;
    TAILQ_FOREACH (request, &origin->requests, in_origin)
        if (request->cache.lookup && request->state != REQUEST_LOOKING_UP &&
            has_stalled(request, uv_now(origin->loop)))
            cache_lookup_release_lock(request);
}
