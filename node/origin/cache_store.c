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
        const struct loan *loan = origin->dispatch.lenders.items[i]->owner;
        const struct channel_peer *peer = loan->is_open ? channel_peer(loan->channel) : NULL;
        if (peer && !memcmp(&peer->public_key, signer, sizeof *signer) &&
            !trust_is_implied_at(&peer->address))
            return peer->certificate;
    }
    return (struct certificate){0};
}

/* `signer` is the peer that made it, or NULL. */
static void file(struct request *request, const struct label *label, struct span outcome,
                 const struct public_key *signer, bool publishes)
{
    struct buf bytes = {0};
    struct cached entry;
    if (!parcel_seal(label, request->recall.terms.root, outcome, &bytes, &entry))
        return;
    if (signer) {
        entry.signer = *signer;
        entry.certificate = certificate_of(request->origin, signer);
    }
    if (publishes)
        exchange_publish(request->origin->options.exchange, &entry);
    else
        vault_keep(exchange_vault(request->origin->options.exchange), &entry);
    buf_free(&bytes);
}

void keep_lent(struct request *request, const wire_value *result, struct span outcome,
               const struct public_key *signer)
{
    struct recall *recall = &request->recall;
    const wire_value *labels = wire_get(result, "labels");
    for (size_t i = 0; recall->terms.mode != CACHE_OFF && i < MIN_OF(wire_count(labels), 2); i++) {
        struct label label = {0};
        if (label_read(&label, wire_at(labels, i)) &&
            hash_equal(&label.key, i ? &recall->sought.key : &recall->exact.key))
            file(request, &label, outcome, signer, false);
        label_free(&label);
    }
    recall->is_published = wire_bool(result, "published");
}

static int file_traced(struct request *request, struct recipe recipe, const struct trace *trace,
                       const struct trace *preprocessing, const struct outcome *outcome,
                       struct span outcome_bytes, struct err *err)
{
    struct label label = {0};
    struct disk_look look;
    struct subject subject = recall_look(request, recipe, &look);
    look.scope = request->plan.scope;
    bool failed = label_make(&subject, trace, preprocessing, outcome, &label, err) ||
                  audit_result(&request->plan, look.catalog, &look.seen, outcome, err);
    /* What read more than a peer would be served stays here, with the names of those files. */
    bool publishes = request->recall.terms.mode == CACHE_SHARED && !look.went_past_scope;
    if (!failed)
        file(request, &label, outcome_bytes, NULL, publishes);
    if (!preprocessing && failed)
        logbook_uncached(request, err->text);
    else if (!preprocessing)
        logbook_inputs(request, &look.seen, &label.unlock);
    request->recall.is_published |=
        !failed && publishes && request->origin->options.credentials->key;
    disk_look_end(&look);
    label_free(&label);
    return failed ? -1 : 0;
}

void keep_mapped(struct request *request, const struct trace *trace, const struct seen *seen,
                 struct span bytes, const struct public_key *signer)
{
    struct wire_doc doc;
    struct outcome outcome = {0};
    struct label label = {0};
    struct disk_look look;
    struct err err = {.text = "a file has changed"};
    char culprit[LIMIT_PATH];
    if (wire_parse(&doc, bytes, NULL))
        return;
    struct subject subject = recall_look(request, recall_apart(request->recall.exact), &look);
    look.scope = request->plan.scope;
    /* The label is made from the disk, which must still be as the lender saw it afterwards. */
    if (outcome_read(&outcome, &doc.root, &err) ||
        label_make(&subject, trace, NULL, &outcome, &label, &err) ||
        seen_check(seen, look.catalog, -1, culprit) != SEEN_HOLDS)
        log_debug("%s is not cached: %s", path_name(request->plan.sources.items[0]), err.text);
    else
        file(request, &label, bytes, signer, false);
    disk_look_end(&look);
    label_free(&label);
    outcome_free(&outcome);
    wire_doc_free(&doc);
}

void keep_own(struct request *request, const struct trace *trace, const struct trace *preprocessing,
              struct span bytes)
{
    struct recall *recall = &request->recall;
    struct wire_doc doc;
    struct outcome outcome = {0};
    struct err err;
    if (wire_parse(&doc, bytes, NULL)) {
        logbook_uncached(request,
                         trace->flaw[0] ? trace->flaw : "its outputs could not be collected");
        return;
    }
    if (outcome_read(&outcome, &doc.root, &err) ||
        file_traced(request, recall->exact, trace, NULL, &outcome, bytes, &err) ||
        (preprocessing &&
         file_traced(request, recall->sought, trace, preprocessing, &outcome, bytes, &err)))
        log_debug("%s is not cached: %s", path_name(plan_name(&request->plan)), err.text);
    outcome_free(&outcome);
    wire_doc_free(&doc);
}
