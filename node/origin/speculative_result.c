#include "node/origin/speculative_result.h"

#include <stdlib.h>
#include <string.h>

#include "node/origin/arch_match.h"
#include "node/origin/request.h"
#include "node/origin/remote_result.h"
#include "toolchain/inputs/validate.h"

/* Rough figures, which cover the watchlist too. */
#define PLAN_BYTES (16 * KIB)
#define ID_BYTES 24
#define ABSENT_PATH_BYTES 112

static bool is_changed(const struct outcome *outcome, const char *path)
{
    for (size_t i = 0; i < outcome->changes.count; i++)
        if (!strcmp(outcome->changes.items[i].path, path))
            return true;
    return false;
}

/* False unless it writes whole files of the usual mode, over none or over such files. */
static bool choose_kinds(const struct request *request, struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->changes.count; i++) {
        struct change *change = &outcome->changes.items[i];
        if (!change_is_plain(change) || change->mode != 0666 ||
            !result_choose_kind(request, change->path, &change->kind))
            return false;
    }
    return true;
}

/* Many recipes remove an output just before they make it, and libtool's two compiles share one. */
static void copy_observations(struct held *held, const struct request *request,
                              const struct candidate *result)
{
    const struct seen *seen = result->seen;
    struct wire_doc doc;
    struct outcome outcome = {0};
    bool is_parsed = result->has_blind_writes && !wire_parse(&doc, buf_span(&held->outcome), NULL);
    held->ignores_outputs =
        is_parsed && !outcome_read(&outcome, &doc.root, NULL) &&
        (held->where == ENTRY_CACHE ||
         (request->plan.product == PRODUCT_OBJECT && choose_kinds(request, &outcome)));
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(request->origin->catalog, seen->ids.items[i]);
        if (!held->ignores_outputs || !item || !is_changed(&outcome, item->path))
            VEC_PUSH(held->seen.ids, seen->ids.items[i]);
    }
    for (size_t i = 0; i < seen->absent.count; i++)
        if (!held->ignores_outputs || !is_changed(&outcome, seen->absent.items[i]))
            strings_add(&held->seen.absent, seen->absent.items[i]);
    outcome_free(&outcome);
    if (is_parsed)
        wire_doc_free(&doc);
}

struct held *held_new(const struct request *request, const struct candidate *result,
                      const struct delivery *delivery)
{
    struct held *held = mem_new(sizeof *held);
    *held = (struct held){.catalog_serial = request->origin->catalog_serial,
                          .trust_serial = request->origin->options.trust->serial,
                          .where = delivery->where,
                          .signer = *result->signer,
                          .has_lender = result->lender != NULL,
                          .cpu_ms = result->cpu_ms,
                          .provenance = result->provenance};
    if (result->lender)
        held->lender = *result->lender;
    text_copy(held->node, sizeof held->node, delivery->node);
    buf_append(&held->outcome, delivery->outcome.data, delivery->outcome.size);
    copy_observations(held, request, result);
    held->size = held->outcome.size + PLAN_BYTES + ID_BYTES * held->seen.ids.count +
                 ABSENT_PATH_BYTES * held->seen.absent.count;
    return held;
}

void held_free(struct held *held)
{
    if (!held)
        return;
    buf_free(&held->outcome);
    seen_free(&held->seen);
    free(held);
}

static bool outcome_suits(struct held *held, const struct request *real, struct outcome *outcome,
                          struct err *why)
{
    struct catalog *catalog = real->origin->catalog;
    if (held->ignores_outputs && !choose_kinds(real, outcome))
        return !err_set(why, "its outputs are in the way");
    return result_is_fresh(real, &held->seen, why) &&
           !audit_result(&real->plan, catalog, &held->seen, outcome, why) &&
           !abroad_audit(real, held->provenance, &held->seen, why);
}

bool held_suits(struct held *held, const struct request *real, struct err *why)
{
    const struct origin *origin = real->origin;
    struct node_id signer = node_id_of(&held->signer);
    struct wire_doc doc;
    struct outcome outcome = {0};
    struct buf rewritten = {0};
    if (!origin->catalog || origin->catalog_serial != held->catalog_serial)
        return !err_set(why, "the node has forgotten the files that it read");
    if (vault_shuns_node(exchange_vault(origin->options.exchange), &signer))
        return !err_set(why, "%s has been shunned since", held->node);
    if (held->trust_serial != origin->options.trust->serial)
        return !err_set(why, "%s may have been struck off since", held->node);
    if (wire_parse(&doc, buf_span(&held->outcome), why))
        return false;
    bool suits =
        !outcome_read(&outcome, &doc.root, why) && outcome_suits(held, real, &outcome, why);
    if (suits) {
        struct wire_out out = wire_begin(&rewritten);
        outcome_write(&outcome, &out);
    }
    outcome_free(&outcome);
    wire_doc_free(&doc);
    buf_free(&held->outcome);
    held->outcome = rewritten;
    return suits;
}

void held_deliver(struct held *held, struct request *request)
{
    struct span outcome = buf_span(&held->outcome);
    struct candidate result = {&held->signer,        held->has_lender ? &held->lender : NULL,
                               &held->seen,          outcome,
                               held->cpu_ms,         held->provenance,
                               held->ignores_outputs};
    request_conclude(request, &result,
                     (struct delivery){held->where, held->node, .outcome = outcome});
    held_free(held);
}
