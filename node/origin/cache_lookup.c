#include "node/origin/cache_lookup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/buildlog/writer.h"
#include "node/origin/validate_named.h"
#include "node/origin/request.h"
#include "node/origin/remote_result.h"
#include "toolchain/inputs/validate.h"

enum cache_mode recall_mode(const struct strings *env)
{
    const char *value = strings_value(env, "MESH_CACHE");
    if (!value || !*value || !strcmp(value, "on") || !strcmp(value, "shared"))
        return CACHE_SHARED;
    return strcmp(value, "private") != 0 ? CACHE_OFF : CACHE_PRIVATE;
}

static struct vault *vault_of(const struct request *request)
{
    return exchange_vault(request->origin->options.exchange);
}

struct subject recall_look(struct request *request, struct recipe recipe, struct disk_look *look)
{
    disk_look_start(look, origin_catalog(request->origin), request->task.cwd);
    look->root = request->recall.terms.root;
    return (struct subject){&request->task, &request->recall.terms, recipe, disk_look, look};
}

static bool choose_kinds(const struct request *request, const struct strings *outputs,
                         enum change_kind *kinds)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (!result_choose_kind(request, outputs->items[i], &kinds[i]))
            return false;
    return true;
}

static bool passes_audit(const struct request *request, const struct seen *seen, struct span bytes,
                         struct err *err)
{
    struct wire_doc doc;
    struct outcome outcome = {0};
    if (wire_parse(&doc, bytes, err))
        return false;
    bool passes = !outcome_read(&outcome, &doc.root, err) &&
                  !audit_result(&request->plan, request->origin->catalog, seen, &outcome, err);
    outcome_free(&outcome);
    wire_doc_free(&doc);
    return passes;
}

static void forget_candidate(struct recall *recall)
{
    reading_free(&recall->reading);
    seen_free(&recall->seen);
}

/* A manifest from another PC could name any file, and learn of it from the id that is asked for. */
static bool check(struct request *request, struct span manifest, bool is_foreign, struct hash *id)
{
    struct recall *recall = &request->recall;
    struct disk_look look;
    struct subject subject = recall_look(request, recall->sought, &look);
    look.scope = is_foreign ? request->plan.scope : NULL;
    look.keeps_to_scope = true;
    forget_candidate(recall);
    bool is_checked = parcel_check(manifest, &subject, &recall->reading);
    recall->seen = look.seen;
    recall->catalog_serial = request->origin->catalog_serial;
    *id = parcel_id(&recall->reading.unlock);
    return is_checked;
}

static bool open_candidate(struct request *request, struct span sealed, struct buf *outcome)
{
    struct recall *recall = &request->recall;
    struct err err = {.text = "its outputs are in the way, or its container shows other files"};
    int root = request->has_own_mounts ? request_open_root(request) : -1;
    enum change_kind *kinds = mem_new(recall->reading.outputs.count * sizeof *kinds);
    bool is_open = request->origin->catalog &&
                   recall->catalog_serial == request->origin->catalog_serial &&
                   (!request->has_own_mounts ||
                    (root >= 0 && seen_holds_for(&recall->seen, request->origin->catalog, root))) &&
                   !named_check(request, &recall->seen, false, &err) &&
                   choose_kinds(request, &recall->reading.outputs, kinds) &&
                   !parcel_open(sealed, &recall->reading, &recall->terms, kinds, outcome, &err) &&
                   passes_audit(request, &recall->seen, buf_span(outcome), &err);
    if (!is_open) {
        log_debug("a cached result is passed over: %s", err.text);
        logbook_passed_over(request, err.text);
    }
    if (root >= 0)
        close(root);
    free(kinds);
    return is_open;
}

static void finish(struct request *request, const char *node, struct buf *outcome,
                   const struct public_key *signer)
{
    struct recall *recall = &request->recall;
    logbook_inputs(request, &recall->seen, &recall->reading.unlock);
    seen_add_all(&recall->seen, &recall->sketched);
    struct candidate result = {signer, NULL, &recall->seen, .outcome = buf_span(outcome),
                               .has_blind_writes = true};
    request_conclude(request, &result,
                     (struct delivery){ENTRY_CACHE, node, .outcome = buf_span(outcome)});
    buf_free(outcome);
}

void recall_count_hit(struct request *request, const char *node)
{
    const struct origin_options *options = &request->origin->options;
    bool is_own = !strcmp(node, options->credentials->name);
    exchange_count(options->exchange, is_own ? CACHE_HIT_HERE : CACHE_HIT_ON_PEER);
    request->recall.is_counted = true;
}

struct attempt {
    struct request *request;
    struct hash key;
    struct buf outcome;
    struct public_key signer;
};

static bool try_own_manifest(void *context, struct span manifest)
{
    struct attempt *attempt = context;
    struct buf sealed = {0};
    struct hash id;
    attempt->outcome.size = 0;
    bool is_hit = check(attempt->request, manifest, false, &id) &&
                  vault_fetch_signed(vault_of(attempt->request), &attempt->key, &id, &sealed,
                                     &attempt->signer) &&
                  open_candidate(attempt->request, buf_span(&sealed), &attempt->outcome);
    buf_free(&sealed);
    return is_hit;
}

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    return check(context, manifest, true, id);
}

static struct search **current_search(struct recall *recall)
{
    return recall->has_loose_key ? &recall->loose_search : &recall->search;
}

static bool on_found(void *context, const struct cached *entry, const char *node)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    struct hash id = parcel_id(&request->recall.reading.unlock);
    struct buf outcome = {0};
    /* Another manifest may have been checked since this one. */
    if ((!hash_equal(&id, &entry->id) && !check(request, entry->manifest, true, &id)) ||
        !open_candidate(request, entry->sealed, &outcome)) {
        buf_free(&outcome);
        return false;
    }
    *current_search(&request->recall) = NULL;
    finish(request, node, &outcome, &entry->signer);
    origin_advance(origin);
    return true;
}

static void on_missed(void *context)
{
    struct request *request = context;
    struct origin *origin = request->origin;
    forget_candidate(&request->recall);
    if (request->recall.has_loose_key)
        request_resume(request);
    else
        request_proceed(request);
    origin_advance(origin);
}

/* What a stand-in for the compiler made is kept under a key of its own, and never published. */
struct recipe recall_apart(struct recipe recipe)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh mapped recipe 1"));
    hasher_add(&hasher, span_of(&recipe.key, sizeof recipe.key));
    recipe.key = hasher_finish(&hasher);
    return recipe;
}

static bool finish_from_mapped(struct request *request)
{
    request->recall.sought = recall_apart(request->recall.exact);
    struct attempt attempt = {.request = request, .key = parcel_key(&request->recall.sought.key)};
    bool is_hit = vault_each_manifest(vault_of(request), &attempt.key, try_own_manifest, &attempt);
    if (is_hit)
        finish(request, request->origin->options.credentials->name, &attempt.outcome,
               &attempt.signer);
    buf_free(&attempt.outcome);
    return is_hit;
}

static void look_up(struct request *request, struct recipe recipe, bool claims)
{
    static const struct search_callbacks callbacks = {on_check, on_found, on_missed};
    struct origin *origin = request->origin;
    struct attempt attempt = {.request = request, .key = parcel_key(&recipe.key)};
    request->recall.sought = recipe;
    if (vault_each_manifest(vault_of(request), &attempt.key, try_own_manifest, &attempt)) {
        finish(request, origin->options.credentials->name, &attempt.outcome, &attempt.signer);
        return;
    }
    buf_free(&attempt.outcome);
    forget_candidate(&request->recall);
    *current_search(&request->recall) =
        search_start(origin->options.exchange, &attempt.key, claims, &callbacks, request);
}

static bool hash_sources(struct request *request, struct hash *out)
{
    struct disk_look look;
    struct hasher hasher;
    bool is_read = true;
    disk_look_start(&look, origin_catalog(request->origin), request->task.cwd);
    look.root = request->plan.root;
    hasher_start(&hasher);
    for (size_t i = 0; is_read && i < request->plan.sources.count; i++) {
        struct sight sight;
        is_read = disk_look(&look, request->plan.sources.items[i], PROBE_READ, &sight);
        hasher_add(&hasher, span_of(&sight.essence.hash, sizeof sight.essence.hash));
    }
    *out = hasher_finish(&hasher);
    disk_look_end(&look);
    return is_read;
}

void recall_begin(struct request *request)
{
    enum cache_mode mode = request->cache_mode;
    const struct plan *plan = &request->plan;
    struct recall *recall = &request->recall;
    struct hash sources;
    /* A plugin or another pass may read the clock, or anything else, without a trace. Precompiled
     * files hold times and real paths, and a link's mode and size do not suit the store. */
    if (mode == CACHE_OFF || plan->product != PRODUCT_OBJECT || plan->runs_other_code ||
        !hash_sources(request, &sources)) {
        request_proceed(request);
        return;
    }
    recall->terms =
        (struct terms){.mode = mode,
                       .root = mem_copy_text(plan->root),
                       .family = plan->family,
                       .clock_is_fixed = plan->clock_is_fixed,
                       .may_loosen = request->is_reproducible,
                       .processor = plan->needs_same_cpu ? request->origin->processor : 0,
                       .sources = sources};
    recall->exact = recipe_exact(&request->task, &recall->terms);
    /* Nobody may be kept waiting for work that gives way to everybody. */
    if (!finish_from_mapped(request))
        look_up(request, recall->exact, mode == CACHE_SHARED && !request->prediction);
}

void recall_loosely(struct request *request, struct recipe loose)
{
    request->recall.has_loose_key = true;
    look_up(request, loose, false);
}

void recall_give_up_loosely(struct request *request)
{
    if (request->recall.loose_search)
        search_end(request->recall.loose_search, false);
    request->recall.loose_search = NULL;
}

void recall_give_up_claim(struct request *request)
{
    if (request->recall.search)
        search_end(request->recall.search, request->recall.is_published);
    request->recall.search = NULL;
}

void recall_end(struct request *request)
{
    struct recall *recall = &request->recall;
    if (recall->terms.mode != CACHE_OFF && !recall->is_counted && !request->prediction)
        exchange_count(request->origin->options.exchange, CACHE_MISS);
    recall_give_up_claim(request);
    recall_give_up_loosely(request);
    forget_candidate(recall);
    seen_free(&recall->sketched);
    terms_free(&recall->terms);
}
