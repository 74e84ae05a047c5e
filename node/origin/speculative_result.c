#include "node/origin/speculative_result.h"

#include <stdlib.h>

#include "node/origin/arch_match.h"
#include "node/origin/result_check.h"
#include "node/origin/verify.h"
#include "toolchain/inputs/validate.h"

/* Rough figures, which cover the invalidation set too. */
#define PLAN_BYTES (16 * KIB)
#define ID_BYTES 24
#define ABSENT_PATH_BYTES 112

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

/* Lists the outputs whose state need not last, and returns whether that is all of them. Many
 * recipes remove an output just before they make it, and libtool's two compiles share one. */
static bool list_ignored_outputs(const struct request *request,
                                 const struct candidate_result *candidate, struct strings *paths)
{
    struct result result;
    if (!candidate->has_blind_writes || result_parse(&result, candidate->result, NULL))
        return false;
    bool are_ignored = candidate->where == WHERE_CACHE ||
                       (request->plan.product == PRODUCT_OBJECT && choose_kinds(request, &result));
    for (size_t i = 0; are_ignored && i < result.changes.count; i++)
        strings_add(paths, result.changes.items[i].path);
    result_free(&result);
    return are_ignored;
}

struct speculative_result *speculative_result_new(const struct request *request,
                                                  const struct candidate_result *candidate)
{
    struct speculative_result *held = mem_new(sizeof *held);
    struct strings outputs = {0};
    *held = (struct speculative_result){*candidate, .signer = *candidate->signer,
                                        .file_cache_serial = request->origin->file_cache_serial,
                                        .trust_serial = request->origin->options.trust->serial};
    held->candidate.has_blind_writes = list_ignored_outputs(request, candidate, &outputs);
    verify_copy_inputs(request, candidate->observed, &outputs, &held->observed);
    strings_free(&outputs);
    text_copy(held->node, sizeof held->node, candidate->node);
    buf_append(&held->result, candidate->result.data, candidate->result.size);
    if (candidate->lender) {
        held->lender = *candidate->lender;
        held->candidate.lender = &held->lender;
    }
    held->candidate.node = held->node;
    held->candidate.signer = &held->signer;
    held->candidate.observed = &held->observed;
    held->candidate.result = buf_span(&held->result);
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

int speculative_result_check(struct speculative_result *held, const struct request *real,
                             struct err *why)
{
    const struct origin *origin = real->origin;
    struct node_id signer = node_id_of(&held->signer);
    struct result result;
    if (!origin->file_cache || origin->file_cache_serial != held->file_cache_serial)
        return err_set(why, "the node has forgotten the files that it read");
    if (storage_blocks_node(remote_cache_storage(origin->options.remote_cache), &signer))
        return err_set(why, "%s has been blocked since", held->node);
    if (held->trust_serial != origin->options.trust->serial)
        return err_set(why, "%s may no longer be trusted", held->node);
    if (result_parse(&result, buf_span(&held->result), why))
        return -1;
    int status = 0;
    if (held->candidate.has_blind_writes && !choose_kinds(real, &result))
        status = err_set(why, "its outputs are in the way");
    if (!status && !result_check_is_fresh(real, &held->observed, why))
        status = -1;
    if (!status)
        status = validate_result(&real->plan, origin->file_cache, &held->observed, &result, why);
    if (!status)
        status = arch_match_validate(real, held->candidate.arch_tag, &held->observed, why);
    if (!status) {
        struct buf rewritten = {0};
        struct wire_out out = wire_begin(&rewritten);
        result_write(&result, &out);
        buf_free(&held->result);
        held->result = rewritten;
        held->candidate.result = buf_span(&rewritten);
    }
    result_free(&result);
    return status;
}
