#include "node/origin/remote_result.h"

#include "base/log.h"
#include "base/path.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/cache_store.h"
#include "node/origin/lender_conn.h"
#include "node/origin/prediction.h"
#include "node/origin/request.h"
#include "node/origin/result_check.h"
#include "node/origin/verify.h"
#include "node/proto/control.h"
#include "toolchain/inputs/validate.h"

void remote_result_on_result(struct lender_conn *conn, struct dispatch_lease *lease,
                             const struct peer_result *reply, struct span accesses)
{
    struct origin *origin = conn->origin;
    struct request *request = lease->job->owner;
    struct result_check check = {0};
    struct candidate_result candidate = {.where = conn->lender->is_own ? WHERE_LOCAL : WHERE_REMOTE,
                                         .node = conn->member.status.name,
                                         .signer = &channel_peer(conn->channel)->public_key,
                                         .lender = &conn->member,
                                         .observed = &check.observed,
                                         .cpu_ms = reply->cpu_ms,
                                         .arch_tag = {lease->job->kind, lease->note},
                                         .has_blind_writes = reply->blind_writes};
    enum result_verdict verdict =
        result_check_remote(&check, request, reply, candidate.signer, candidate.arch_tag);
    candidate.result = check.trimmed.size ? buf_span(&check.trimmed) : reply->result;

    uint32_t cpu_ms = arch_match_cpu_ms(lease, reply->cpu_ms);
    log_debug("%s ran %s: %u ms of CPU, %u expected, in %ju ms", candidate.node,
              path_name(plan_name(&request->plan)), reply->cpu_ms, lease->job->expected_ms,
              (uintmax_t)(uv_now(origin->loop) - lease->since));
    dispatch_lease_progress(lease, uv_now(origin->loop), cpu_ms);
    struct buildlog_attempt attempt = {.fate = verdict == VERDICT_ACCEPT ? ATTEMPT_USED
                                                                         : ATTEMPT_REFUSED,
                                       .fetch = reply->fetch_us,
                                       .wall = reply->wall_us,
                                       .cpu_ms = reply->cpu_ms};
    buildlog_lease_ended(request->log, lease->id, attempt);
    bool may_rerun = dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease,
                                        result_lease_ending(verdict));

    if (verdict == VERDICT_FAULT) {
        err_wrap(&check.why, "it failed on %s", candidate.node);
        log_info("a task is taken back: %s", check.why.text);
    } else if (verdict == VERDICT_STALE) {
        log_debug("a result from %s is stale: %s", candidate.node, check.why.text);
    }
    struct reason reason =
        reason_format(result_reason(verdict, reply->read_clock), "%s", check.why.text);
    switch (result_decide(verdict, request->prediction != NULL, may_rerun)) {
    case ACTION_ACCEPT:
        estimates_learn(&origin->estimates, &request->plan,
                        (struct estimate){cpu_ms, reply->peak_kb / 1024});
        request->answered_lease = reply->lease;
        if (!check.trimmed.size && !check.is_outdated)
            cache_store_remote(request, &candidate, reply, accesses);
        request_finish(request, &candidate);
        break;
    case ACTION_RETRY:
        /* One that is stopping will be dismissed instead, and its user is told why. */
        if (request->generic.is_stopping)
            request->reason = reason;
        break;
    case ACTION_OTHER_LENDER:
        request->reason = reason;
        break;
    case ACTION_RUN_LOCALLY:
        request_fall_back(request, reason);
        break;
    case ACTION_FAIL_PREDICTION:
        log_debug("a compile ahead came to nothing: %s", check.why.text);
        prediction_failed(request->prediction, verdict == VERDICT_STALE ? NULL : &check.observed,
                          cpu_ms);
        break;
    }
    buf_free(&check.trimmed);
    observations_free(&check.observed);
}

/* Passes rustc's .rmeta file on. If anything is amiss, the whole result's check will say so. */
static void on_early_output(struct request *request, const struct peer_checkpoint *checkpoint)
{
    struct result_check check = {0};
    struct result result;
    if (!request->wrapper || request->early_output || verify_may_be_due(request) ||
        result_parse(&result, checkpoint->stream, NULL))
        return;
    const struct change *change = result.changes.items;
    if (result.changes.count == 1 && change_is_plain(change) &&
        text_ends_with(change->path, ".rmeta") &&
        !validate_outputs(&request->plan, &result, &check.why) &&
        result_check_checkpoint(&check, request, checkpoint->observations) == VERDICT_ACCEPT &&
        !result_check_named_files(request, &check.observed, false, &check.why)) {
        log_debug("%s is delivered early", path_name(change->path));
        request->early_output = mem_copy_text(change->path);
        observations_add_all(&request->early_observed, &check.observed);
        SEND(request->wrapper, control_stream, .stream = checkpoint->stream);
    }
    observations_free(&check.observed);
    result_free(&result);
}

void remote_result_on_checkpoint(struct lender_conn *conn, struct dispatch_lease *lease,
                                 const wire_value *message)
{
    struct request *request = lease->job->owner;
    struct peer_checkpoint checkpoint = WIRE_READ(peer_checkpoint, message);
    if (request->plan.family == COMPILER_RUSTC) {
        on_early_output(request, &checkpoint);
        return;
    }
    struct result_check check = {.why.text = "its peer does not keep to the protocol"};
    /* A lender waits for each piece of output to be written. */
    bool is_expected = request->task.is_generic && channel_backlog(request->wrapper) < LIMIT_FRAME;
    enum result_verdict verdict =
        is_expected ? result_check_checkpoint(&check, request, checkpoint.observations)
                    : VERDICT_FAULT;
    observations_free(&check.observed);
    if (verdict == VERDICT_ACCEPT) {
        if (checkpoint.stream.size && !request->generic.is_pinned)
            SEND(request->wrapper, control_stream, .run = lease->id, .stream = checkpoint.stream);
        return;
    }
    log_debug("a run on %s is stopped: %s", conn->member.status.name, check.why.text);
    SEND(conn->channel, peer_cancel, .lease = lease->id);
    bool may_rerun = lender_conn_end_lease(lease, result_lease_ending(verdict), ATTEMPT_REFUSED);
    if (result_decide(verdict, false, may_rerun) == ACTION_RUN_LOCALLY)
        request_fall_back(request,
                          reason_format(result_reason(verdict, false), "%s", check.why.text));
}

void remote_result_on_cpp_key(struct lender_conn *conn, const struct dispatch_lease *lease,
                              const wire_value *message)
{
    struct request *request = lease->job->owner;
    struct peer_cpp_key told;
    struct observations observed = {0};
    struct err why;
    bool is_whole = WIRE_READ_INTO(peer_cpp_key, message, &told);
    bool is_expected =
        is_whole && request->cache.params.tries_cpp_key && !request->cache.has_cpp_key;
    bool is_read = is_expected && !observations_read(&observed, told.observations, &why);
    if (!is_read || !result_check_is_fresh(request, &observed, &why)) {
        observations_free(&observed);
        SEND(conn->channel, peer_answer, .lease = lease->id);
        return;
    }
    if (request->prediction)
        request->cache.cpp_inputs = observed;
    else
        observations_free(&observed);
    request->cache.cpp_lease = lease->id;
    cache_lookup_by_cpp_key(request, (struct cache_key){.key = told.key,
                                                        .is_portable = told.portable,
                                                        .maps_root = told.maps_root});
}
