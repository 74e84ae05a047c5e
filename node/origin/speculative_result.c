#include "node/origin/speculative_result.h"

#include <stdlib.h>
#include <string.h>

#include "node/origin/arch_match.h"
#include "node/origin/remote_result.h"
#include "node/origin/request.h"
#include "toolchain/inputs/validate.h"

/* Rough figures, which cover the watchlist too. */
#define PLAN_BYTES (16 * KIB)
#define ID_BYTES 24
#define ABSENT_PATH_BYTES 112

static bool is_changed(const struct result *result, const char *path)
{
    for (size_t i = 0; i < result->changes.count; i++)
        if (!strcmp(result->changes.items[i].path, path))
            return true;
    return false;
}

/* False unless it writes whole files of the usual mode, over none or over such files. */
static bool choose_kinds(const struct request *request, struct result *result)
{
    for (size_t i = 0; i < result->changes.count; i++) {
        struct change *change = &result->changes.items[i];
        if (!change_is_plain(change) || change->mode != 0666 ||
            !result_check_output(request, change->path, &change->kind))
            return false;
    }
    return true;
}

/* Many recipes remove an output just before they make it, and libtool's two compiles share one. */
static void copy_observations(struct speculative_result *held, const struct request *request,
                              const struct candidate_result *candidate)
{
    const struct observations *observed = candidate->observed;
    struct wire_doc doc;
    struct result result = {0};
    bool is_parsed =
        candidate->has_blind_writes && !wire_parse(&doc, buf_span(&held->result), NULL);
    held->ignores_outputs =
        is_parsed && !result_read(&result, &doc.root, NULL) &&
        (held->where == HISTORY_CACHE ||
         (request->plan.product == PRODUCT_OBJECT && choose_kinds(request, &result)));
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item =
            file_cache_by_id(request->origin->file_cache, observed->ids.items[i]);
        if (!held->ignores_outputs || !item || !is_changed(&result, item->path))
            VEC_PUSH(held->observed.ids, observed->ids.items[i]);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!held->ignores_outputs || !is_changed(&result, observed->absent.items[i]))
            strings_add(&held->observed.absent, observed->absent.items[i]);
    result_free(&result);
    if (is_parsed)
        wire_doc_free(&doc);
}

struct speculative_result *speculative_result_new(const struct request *request,
                                                  const struct candidate_result *candidate,
                                                  const struct delivery *delivery)
{
    struct speculative_result *held = mem_new(sizeof *held);
    *held = (struct speculative_result){.file_cache_serial = request->origin->file_cache_serial,
                                        .trust_serial = request->origin->options.trust->serial,
                                        .where = delivery->where,
                                        .signer = *candidate->signer,
                                        .has_lender = candidate->lender != NULL,
                                        .cpu_ms = candidate->cpu_ms,
                                        .arch_tag = candidate->arch_tag};
    if (candidate->lender)
        held->lender = *candidate->lender;
    text_copy(held->node, sizeof held->node, delivery->node);
    buf_append(&held->result, delivery->result.data, delivery->result.size);
    copy_observations(held, request, candidate);
    held->size = held->result.size + PLAN_BYTES + ID_BYTES * held->observed.ids.count +
                 ABSENT_PATH_BYTES * held->observed.absent.count;
    return held;
}

void speculative_result_free(struct speculative_result *held)
{
    if (!held)
        return;
    buf_free(&held->result);
    observations_free(&held->observed);
    free(held);
}

static bool result_suits(struct speculative_result *held, const struct request *real,
                         struct result *result, struct err *why)
{
    struct file_cache *file_cache = real->origin->file_cache;
    if (held->ignores_outputs && !choose_kinds(real, result))
        return !err_set(why, "its outputs are in the way");
    return result_check_is_fresh(real, &held->observed, why) &&
           !validate_result(&real->plan, file_cache, &held->observed, result, why) &&
           !arch_match_validate(real, held->arch_tag, &held->observed, why);
}

bool speculative_result_suits(struct speculative_result *held, const struct request *real,
                              struct err *why)
{
    const struct origin *origin = real->origin;
    struct node_id signer = node_id_of(&held->signer);
    struct wire_doc doc;
    struct result result = {0};
    struct buf rewritten = {0};
    if (!origin->file_cache || origin->file_cache_serial != held->file_cache_serial)
        return !err_set(why, "the node has forgotten the files that it read");
    if (storage_blocks_node(remote_cache_storage(origin->options.remote_cache), &signer))
        return !err_set(why, "%s has been shunned since", held->node);
    if (held->trust_serial != origin->options.trust->serial)
        return !err_set(why, "%s may have been struck off since", held->node);
    if (wire_parse(&doc, buf_span(&held->result), why))
        return false;
    bool suits = !result_read(&result, &doc.root, why) && result_suits(held, real, &result, why);
    if (suits) {
        struct wire_out out = wire_begin(&rewritten);
        result_write(&result, &out);
    }
    result_free(&result);
    wire_doc_free(&doc);
    buf_free(&held->result);
    held->result = rewritten;
    return suits;
}

void speculative_result_deliver(struct speculative_result *held, struct request *request)
{
    struct span result = buf_span(&held->result);
    struct candidate_result candidate = {
        &held->signer,        held->has_lender ? &held->lender : NULL,
        &held->observed,      result,
        held->cpu_ms,         held->arch_tag,
        held->ignores_outputs};
    request_finish(request, &candidate,
                   (struct delivery){held->where, held->node, .result = result});
    speculative_result_free(held);
}
