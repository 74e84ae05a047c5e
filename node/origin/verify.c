#include "node/origin/verify.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/control/payload.h"
#include "node/proto/control.h"
#include "node/config/config_keys.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/request.h"
#include "node/origin/blocklist.h"
#include "toolchain/cache/arg_search.h"

static bool has_option(const struct task *task, const char *prefix)
{
    for (size_t i = 1; i < task->argv.count; i++)
        if (text_starts_with(task->argv.items[i], prefix))
            return true;
    return false;
}

/* A general command or a plugin may have effects that must not happen twice. The rest are known to
 * differ from run to run, so a comparison would prove nothing. */
bool sample_is_repeatable(const struct request *request)
{
    const struct plan *plan = &request->plan;
    const struct task *task = &request->task;
    bool is_seeded_at_random = plan->product == PRODUCT_OBJECT && plan->family == COMPILER_GCC &&
                               has_option(task, "-flto") && !has_option(task, "-frandom-seed=");
    return !task->is_general && !plan->runs_other_code && plan->product != PRODUCT_PRECOMPILED &&
           !plan->stamps_modules && !mention_asks_for_clock(task) && !is_seeded_at_random;
}

bool sample_is_foreign(const struct origin *origin, const struct candidate *result)
{
    const struct public_key *signer = result->signer;
    return !sodium_is_zero(signer->bytes, sizeof signer->bytes) &&
           memcmp(signer, &origin->options.credentials->identity->public_key, sizeof *signer) != 0;
}

/* False if a second run would not start from what the first did. */
static bool list_changed(const struct plan *plan, struct span bytes, struct strings *paths)
{
    struct wire_doc doc;
    struct outcome outcome = {0};
    if (wire_parse(&doc, bytes, NULL))
        return false;
    bool is_comparable = !outcome_read(&outcome, &doc.root, NULL);
    for (size_t i = 0; i < outcome.changes.count; i++) {
        const struct change *change = &outcome.changes.items[i];
        is_comparable &=
            change->kind != CHANGE_APPEND && !strings_contain(&plan->link.inputs, change->path);
        strings_add(paths, change->path);
    }
    outcome_free(&outcome);
    wire_doc_free(&doc);
    return is_comparable;
}

static bool is_output(const struct plan *plan, const struct strings *changed, const char *path)
{
    return strings_contain(changed, path) || strings_contain(&plan->outputs, path);
}

/* Leaves out the outputs, which the runs at home will change. */
static void keep_inputs(struct sample *sample, const struct request *request,
                        const struct seen *seen, const struct strings *changed)
{
    struct seen *inputs = &sample->inputs;
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(request->origin->catalog, seen->ids.items[i]);
        if (!item || !is_output(&request->plan, changed, item->path))
            VEC_PUSH(inputs->ids, seen->ids.items[i]);
    }
    for (size_t i = 0; i < seen->absent.count; i++)
        if (!is_output(&request->plan, changed, seen->absent.items[i]))
            strings_add(&inputs->absent, seen->absent.items[i]);
    sample->catalog_serial = request->origin->catalog_serial;
}

bool sample_take(struct sample *sample, const struct request *request,
                 const struct candidate *result)
{
    struct strings changed = {0};
    sample->signer = node_id_of(result->signer);
    sample->has_lender = result->lender != NULL;
    if (result->lender)
        sample->lender = *result->lender;
    bool is_comparable = list_changed(&request->plan, result->outcome, &changed);
    keep_inputs(sample, request, result->seen, &changed);
    strings_free(&changed);
    return is_comparable;
}

bool sample_draw(struct request *request, const struct candidate *result)
{
    struct origin *origin = request->origin;
    struct sample *sample = &request->sample;
    if (!origin->verify_percent || origin->verify_percent == VERIFY_AUTO ||
        !sample_is_foreign(origin, result) || !sample_is_repeatable(request) ||
        randombytes_uniform(100) >= origin->verify_percent)
        return false;
    sample->is_drawn = true;
    if (sample_take(sample, request, result))
        buf_try_append(&sample->outcome, result->outcome, NULL);

    recall_give_up_loosely(request);
    recall_give_up_claim(request);
    request->reason = reason_of(REASON_VERIFYING);
    if (request_is_at_home(request))
        request_run_at_home(request);
    else
        request_send_home(request, request->reason);
    return true;
}

bool sample_ask(struct request *request, struct wire_out *message)
{
    struct sample *sample = &request->sample;
    if (!sample->outcome.size)
        return false;
    channel_attach(request->wrapper, payload_put(message, "compare", buf_span(&sample->outcome)));
    wire_put_strings(message, "outputs", &request->plan.outputs);
    buf_free(&sample->outcome);
    return true;
}

bool sample_inputs_hold(const struct sample *sample, const struct origin *origin)
{
    char culprit[LIMIT_PATH];
    return origin->catalog && origin->catalog_serial == sample->catalog_serial &&
           seen_check(&sample->inputs, origin->catalog, -1, culprit) == SEEN_HOLDS;
}

void sample_hear(struct request *request, const wire_value *message)
{
    const struct sample *sample = &request->sample;
    const char *name = path_name(plan_name(&request->plan));
    bool differs = wire_type(message) == CONTROL_COMPARED && wire_bool(message, "differs");
    if (differs && wire_bool(message, "repeats") && sample_inputs_hold(sample, request->origin))
        shun_signer(request->origin, &sample->signer, sample->has_lender ? &sample->lender : NULL,
                    name);
    else if (differs)
        log_info("a peer's result could not be verified: %s",
                 wire_bool(message, "repeats") ? "its inputs changed meanwhile"
                                               : "two runs here differ from each other too");
    else
        log_debug("a peer's result for %s is verified", name);
    request_free(request);
}

void sample_free(struct sample *sample)
{
    buf_free(&sample->outcome);
    seen_free(&sample->inputs);
}
