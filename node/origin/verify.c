#include "node/origin/verify.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/config/config_keys.h"
#include "node/origin/blocklist.h"
#include "node/origin/request.h"
#include "node/proto/control.h"

/* A configure test cannot be spot-checked later, since its files are gone by then. */
#define PROBE_PERCENT 2

bool verify_is_foreign(const struct origin *origin, const struct candidate_result *candidate)
{
    const struct public_key *signer = candidate->signer;
    return !sodium_is_zero(signer->bytes, sizeof signer->bytes) &&
           memcmp(signer, &origin->options.credentials->identity->public_key, sizeof *signer) != 0;
}

void verify_copy_inputs(const struct request *request, const struct observations *observed,
                        const struct strings *outputs, struct observations *inputs)
{
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item =
            file_cache_by_id(request->origin->file_cache, observed->ids.items[i]);
        if (!item || !strings_contain(outputs, item->path))
            VEC_PUSH(inputs->ids, observed->ids.items[i]);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!strings_contain(outputs, observed->absent.items[i]))
            strings_add(&inputs->absent, observed->absent.items[i]);
}

bool verify_sample_take(struct verify_sample *sample, const struct request *request,
                        const struct candidate_result *candidate)
{
    const struct plan *plan = &request->plan;
    struct strings outputs = {0};
    struct result result;
    sample->signer = node_id_of(candidate->signer);
    sample->has_lender = candidate->lender != NULL;
    if (candidate->lender)
        sample->lender = *candidate->lender;
    bool is_comparable = !result_parse(&result, candidate->result, NULL);
    for (size_t i = 0; i < result.changes.count; i++) {
        const struct change *change = &result.changes.items[i];
        is_comparable &=
            change->kind != CHANGE_APPEND && !strings_contain(&plan->link.inputs, change->path);
        strings_add(&outputs, change->path);
    }
    /* The local runs will change the outputs. */
    for (size_t i = 0; i < plan->outputs.count; i++)
        strings_add(&outputs, plan->outputs.items[i]);
    verify_copy_inputs(request, candidate->observed, &outputs, &sample->inputs);
    sample->file_cache_serial = request->origin->file_cache_serial;
    strings_free(&outputs);
    result_free(&result);
    return is_comparable;
}

static uint32_t percent_for(const struct request *request)
{
    uint32_t percent = request->plan.is_repeatable ? request->origin->verify_percent : 0;
    if (percent != VERIFY_AUTO)
        return percent;
    return request->plan.placement == PLACE_PROBE ? PROBE_PERCENT : 0;
}

bool verify_may_be_due(const struct request *request)
{
    return percent_for(request);
}

bool verify_is_due(const struct request *request, const struct candidate_result *candidate)
{
    return verify_may_be_due(request) && verify_is_foreign(request->origin, candidate) &&
           randombytes_uniform(100) < percent_for(request);
}

bool verify_sample_inputs_hold(const struct verify_sample *sample, const struct origin *origin)
{
    char culprit[LIMIT_PATH];
    return origin->file_cache && origin->file_cache_serial == sample->file_cache_serial &&
           observations_check(&sample->inputs, origin->file_cache, -1, CHECK_AFRESH, culprit) ==
               OBSERVATIONS_HOLD;
}

void verify_on_comparison(struct request *request, const wire_value *message)
{
    const struct verify_sample *sample = &request->sample;
    const char *name = path_name(plan_name(&request->plan));
    struct control_compared finding = WIRE_READ(control_compared, message);
    bool differs = wire_type(message) == CONTROL_COMPARED && finding.differs;
    if (differs && finding.repeats && verify_sample_inputs_hold(sample, request->origin))
        blocklist_add(request->origin, &sample->signer, sample->has_lender ? &sample->lender : NULL,
                      name);
    else if (differs)
        log_info("a peer's result could not be verified: %s",
                 finding.repeats ? "its inputs changed meanwhile"
                                 : "two runs here differ from each other too");
    else
        log_debug("a peer's result for %s is verified", name);
    request_end(request);
}

void verify_sample_free(struct verify_sample *sample)
{
    buf_free(&sample->result);
    observations_free(&sample->inputs);
}
