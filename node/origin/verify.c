#include "node/origin/verify.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/config/config_keys.h"
#include "node/control/payload.h"
#include "node/origin/blocklist.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/request.h"
#include "node/proto/control.h"

bool verify_is_foreign(const struct origin *origin, const struct candidate_result *candidate)
{
    const struct public_key *signer = candidate->signer;
    return !sodium_is_zero(signer->bytes, sizeof signer->bytes) &&
           memcmp(signer, &origin->options.credentials->identity->public_key, sizeof *signer) != 0;
}

/* False if a second run would not start from what the first did. */
static bool list_changed(const struct plan *plan, struct span bytes, struct strings *paths)
{
    struct wire_doc doc;
    struct result result = {0};
    if (wire_parse(&doc, bytes, NULL))
        return false;
    bool is_comparable = !result_read(&result, &doc.root, NULL);
    for (size_t i = 0; i < result.changes.count; i++) {
        const struct change *change = &result.changes.items[i];
        is_comparable &=
            change->kind != CHANGE_APPEND && !strings_contain(&plan->link.inputs, change->path);
        strings_add(paths, change->path);
    }
    result_free(&result);
    wire_doc_free(&doc);
    return is_comparable;
}

static bool is_output(const struct plan *plan, const struct strings *changed, const char *path)
{
    return strings_contain(changed, path) || strings_contain(&plan->outputs, path);
}

/* Leaves out the outputs, which the runs at home will change. */
static void keep_inputs(struct verify_sample *sample, const struct request *request,
                        const struct observations *observed, const struct strings *changed)
{
    struct observations *inputs = &sample->inputs;
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item =
            file_cache_by_id(request->origin->file_cache, observed->ids.items[i]);
        if (!item || !is_output(&request->plan, changed, item->path))
            VEC_PUSH(inputs->ids, observed->ids.items[i]);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!is_output(&request->plan, changed, observed->absent.items[i]))
            strings_add(&inputs->absent, observed->absent.items[i]);
    sample->file_cache_serial = request->origin->file_cache_serial;
}

bool verify_sample_take(struct verify_sample *sample, const struct request *request,
                        const struct candidate_result *candidate)
{
    struct strings changed = {0};
    sample->signer = node_id_of(candidate->signer);
    sample->has_lender = candidate->lender != NULL;
    if (candidate->lender)
        sample->lender = *candidate->lender;
    bool is_comparable = list_changed(&request->plan, candidate->result, &changed);
    keep_inputs(sample, request, candidate->observed, &changed);
    strings_free(&changed);
    return is_comparable;
}

bool verify_sample_draw(struct request *request, const struct candidate_result *candidate)
{
    struct origin *origin = request->origin;
    struct verify_sample *sample = &request->sample;
    if (!origin->verify_percent || origin->verify_percent == VERIFY_AUTO ||
        !verify_is_foreign(origin, candidate) ||
        !plan_is_repeatable(&request->plan, &request->task) ||
        randombytes_uniform(100) >= origin->verify_percent)
        return false;
    sample->is_drawn = true;
    if (verify_sample_take(sample, request, candidate))
        buf_try_append(&sample->result, candidate->result, NULL);

    cache_lookup_cancel_cpp(request);
    cache_lookup_release_lock(request);
    request->reason = reason_of(REASON_VERIFYING);
    if (request_is_local(request))
        request_run_locally(request);
    else
        request_fall_back(request, request->reason);
    return true;
}

bool verify_sample_ask(struct request *request, struct wire_out *message)
{
    struct verify_sample *sample = &request->sample;
    if (!sample->result.size)
        return false;
    channel_attach(request->wrapper, payload_put(message, "compare", buf_span(&sample->result)));
    wire_put_strings(message, "outputs", &request->plan.outputs);
    buf_free(&sample->result);
    return true;
}

bool verify_sample_inputs_hold(const struct verify_sample *sample, const struct origin *origin)
{
    char culprit[LIMIT_PATH];
    return origin->file_cache && origin->file_cache_serial == sample->file_cache_serial &&
           observations_check(&sample->inputs, origin->file_cache, -1, culprit) ==
               OBSERVATIONS_HOLD;
}

void verify_on_comparison(struct request *request, const wire_value *message)
{
    const struct verify_sample *sample = &request->sample;
    const char *name = path_name(plan_name(&request->plan));
    bool differs = wire_type(message) == CONTROL_COMPARED && wire_bool(message, "differs");
    if (differs && wire_bool(message, "repeats") &&
        verify_sample_inputs_hold(sample, request->origin))
        blocklist_add(request->origin, &sample->signer, sample->has_lender ? &sample->lender : NULL,
                      name);
    else if (differs)
        log_info("a peer's result could not be verified: %s",
                 wire_bool(message, "repeats") ? "its inputs changed meanwhile"
                                               : "two runs here differ from each other too");
    else
        log_debug("a peer's result for %s is verified", name);
    request_free(request);
}

void verify_sample_free(struct verify_sample *sample)
{
    buf_free(&sample->result);
    observations_free(&sample->inputs);
}
