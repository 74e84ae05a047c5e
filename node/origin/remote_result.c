#include "node/origin/remote_result.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/writer.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/cache_store.h"
#include "node/origin/generic_task.h"
#include "node/origin/prediction.h"
#include "node/origin/request.h"
#include "node/origin/validate_named.h"
#include "node/origin/verify.h"
#include "node/proto/peer.h"
#include "node/proto/result_signature.h"
#include "toolchain/action/crash.h"
#include "toolchain/inputs/validate.h"
#include "toolchain/sandbox/protocol.h"

enum result_verdict {
    VERDICT_ACCEPT,
    VERDICT_LOCAL,
    VERDICT_ERRORS, /* the command failed, which only a run at home can confirm */
    VERDICT_STALE,
    VERDICT_FAULT,
};

static enum result_verdict check_freshness(const struct request *request,
                                           const struct observations *observed, struct err *why)
{
    char culprit[LIMIT_PATH];
    int root = request->has_own_mounts ? request_open_root(request) : -1;
    if (request->has_own_mounts && root < 0) {
        err_system(why, "cannot look into its container");
        return VERDICT_LOCAL;
    }
    enum observations_state check =
        observations_check(observed, request->origin->file_cache, root, culprit);
    if (root >= 0)
        close(root);
    if (check == OBSERVATIONS_HOLD)
        return VERDICT_ACCEPT;
    err_set(why,
            check == OBSERVATIONS_STALE ? "%s kept changing" : "it sees another %s than the node",
            culprit);
    return check == OBSERVATIONS_STALE ? VERDICT_STALE : VERDICT_LOCAL;
}

bool result_check_is_fresh(const struct request *request, const struct observations *observed,
                           struct err *why)
{
    return check_freshness(request, observed, why) == VERDICT_ACCEPT;
}

bool result_check_output(const struct request *request, const char *path, enum change_kind *kind)
{
    struct stat status;
    int root = request->has_own_mounts ? request_open_root(request) : AT_FDCWD;
    int error =
        fstatat(root, path + request->has_own_mounts, &status, AT_SYMLINK_NOFOLLOW) ? errno : 0;
    if (root >= 0)
        close(root);
    *kind = error ? CHANGE_CREATE : CHANGE_REPLACE;
    if (error)
        return error == ENOENT;
    return status.st_mode == (S_IFREG | (0666 & ~request->task.umask)) && status.st_nlink == 1 &&
           status.st_uid == geteuid();
}

/* `trimmed` gets the outcome to apply, if that is not the one in `bytes`. */
static enum result_verdict check_result(const struct request *request,
                                        const struct observations *observed, struct span bytes,
                                        struct buf *trimmed, struct err *why)
{
    struct wire_doc doc;
    struct result result;
    if (wire_parse(&doc, bytes, why))
        return VERDICT_FAULT;
    enum result_verdict verdict = VERDICT_FAULT;
    if (!result_read(&result, &doc.root, why)) {
        if (generic_task_trim(request, &result)) {
            struct wire_out out = wire_begin(trimmed);
            result_write(&result, &out);
        }
        const char *crash = request->plan.is_generic ? NULL : crash_sign(&result);
        if (crash)
            err_set(why, "the compiler crashed (%s)", crash);
        else if (validate_result(&request->plan, request->origin->file_cache, observed, &result,
                                 why))
            verdict = result.exit_status && !request->plan.accepts_failure ? VERDICT_ERRORS
                                                                           : VERDICT_LOCAL;
        else
            verdict = VERDICT_ACCEPT;
        result_free(&result);
    }
    wire_doc_free(&doc);
    return verdict;
}

static const struct public_key *signer_of(const struct dispatch_lease *lease)
{
    const struct lender_conn *conn = lease->lender->owner;
    return &channel_peer(conn->channel)->public_key;
}

static struct arch_match_tag arch_tag_of(const struct dispatch_lease *lease)
{
    return (struct arch_match_tag){lease->job->kind, lease->note};
}

static int check_signature(const struct dispatch_lease *lease, const wire_value *message,
                           struct span result, struct err *why)
{
    const struct request *request = lease->job->owner;
    struct signed_result signed_result = {&request->task, lease->id, wire_bytes(message, "seen"),
                                          result};
    struct signature signature;
    if (!wire_exact(message, "signature", &signature, sizeof signature) ||
        !result_signature_is_valid(&signed_result, &signature, signer_of(lease)))
        return err_set(why, "the result does not bear its lender's signature");
    return 0;
}

/* Freshness comes first: a task that failed or was refused may only have seen old files. */
static enum result_verdict judge(const struct dispatch_lease *lease, const wire_value *message,
                                 struct span result, struct observations *observed,
                                 struct buf *trimmed, struct err *why)
{
    const struct request *request = lease->job->owner;
    uint64_t ending = wire_uint(message, "ending");
    wire_text(message, "reason", why->text, sizeof why->text);
    if (ending == RUN_LOCAL && !wire_get(message, "seen"))
        return VERDICT_LOCAL;
    if ((ending != RUN_FINISHED && ending != RUN_LOCAL) ||
        (ending == RUN_FINISHED && check_signature(lease, message, result, why)) ||
        observations_read(observed, wire_bytes(message, "seen"), why))
        return VERDICT_FAULT;
    enum result_verdict verdict = check_freshness(request, observed, why);
    if (verdict == VERDICT_ACCEPT)
        verdict = ending == RUN_LOCAL ? VERDICT_LOCAL
                                      : check_result(request, observed, result, trimmed, why);
    if (verdict == VERDICT_ACCEPT && generic_task_must_hold_throughout(request) &&
        result_check_named_files(request, observed, lease->note != 0, why))
        verdict = VERDICT_FAULT;
    if (verdict == VERDICT_ACCEPT &&
        arch_match_validate(request, arch_tag_of(lease), observed, why))
        verdict = VERDICT_LOCAL;
    if (verdict == VERDICT_ACCEPT && !trimmed->size)
        arch_match_store(lease, message, observed, result, signer_of(lease));
    if (verdict == VERDICT_ACCEPT)
        buildlog_lent_inputs(request, observed, message);
    return verdict;
}

static enum reason_code reason_for(enum result_verdict verdict, const wire_value *message)
{
    switch (verdict) {
    case VERDICT_ERRORS:
        return REASON_ERRORS;
    case VERDICT_STALE:
        return REASON_UNSTABLE_INPUT;
    case VERDICT_FAULT:
        return REASON_PEER_FAULT;
    default:
        return wire_bool(message, "read_clock") ? REASON_CLOCK : REASON_COMMAND;
    }
}

static enum lease_ending ending_for(enum result_verdict verdict)
{
    return verdict == VERDICT_STALE   ? LEASE_STALE
           : verdict == VERDICT_FAULT ? LEASE_FAILED
                                      : LEASE_FINISHED;
}

void remote_result_on_result(struct lender_conn *conn, struct dispatch_lease *lease,
                             const wire_value *message, struct span result)
{
    struct origin *origin = conn->origin;
    struct request *request = lease->job->owner;
    const char *node = conn->member.status.name;
    uint64_t lease_id = lease->id;
    struct err why = {0};
    struct buf trimmed = {0};
    struct observations observed = {0};
    struct candidate_result candidate = {signer_of(lease),
                                         &conn->member,
                                         &observed,
                                         result,
                                         wire_u32(message, "cpu_ms"),
                                         arch_tag_of(lease),
                                         wire_bool(message, "blind_writes")};
    enum result_verdict verdict = judge(lease, message, result, &observed, &trimmed, &why);
    uint32_t cpu_ms = arch_match_cpu_ms(lease, message);
    enum lease_ending ending = ending_for(verdict);
    log_debug("%s ran %s: %u ms of CPU, %u expected, in %ju ms", node,
              path_name(plan_name(&request->plan)), wire_u32(message, "cpu_ms"),
              lease->job->expected_ms, (uintmax_t)(uv_now(origin->loop) - lease->since));
    buildlog_result(lease, message, verdict == VERDICT_ACCEPT);
    dispatch_lease_progress(lease, uv_now(origin->loop), cpu_ms);
    bool may_rerun = dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease, ending);
    if (verdict == VERDICT_FAULT) {
        err_wrap(&why, "it failed on %s", node);
        request->reason = reason_format(REASON_PEER_FAULT, "%s", why.text);
        log_info("a task is taken back: %s", why.text);
    }
    if (verdict == VERDICT_STALE && request->generic.is_stopping)
        request->reason = reason_format(REASON_UNSTABLE_INPUT, "%s", why.text);
    if (verdict == VERDICT_STALE)
        log_debug("a result from %s is stale: %s", node, why.text);
    if (verdict == VERDICT_ACCEPT) {
        estimates_learn(&origin->estimates, &request->plan,
                        (struct estimate){cpu_ms, wire_u32(message, "peak_kb") / 1024});
        request->answered_lease = lease_id;
        if (!trimmed.size)
            cache_store_remote(request, message, result, candidate.signer);
        request_finish(request, &candidate,
                       (struct delivery){conn->lender->is_own ? HISTORY_LOCAL : HISTORY_REMOTE,
                                         node,
                                         .result = trimmed.size ? buf_span(&trimmed) : result});
    } else if (request->prediction && verdict != VERDICT_FAULT) {
        log_debug("a compile ahead came to nothing: %s", why.text);
        prediction_failed(request->prediction, verdict == VERDICT_STALE ? NULL : &observed, cpu_ms);
    } else if (ending == LEASE_FINISHED || !may_rerun) {
        request_fall_back(request, reason_format(reason_for(verdict, message), "%s", why.text));
    }
    buf_free(&trimmed);
    observations_free(&observed);
}

void remote_result_on_checkpoint(struct lender_conn *conn, struct dispatch_lease *lease,
                                 const wire_value *message)
{
    struct origin *origin = conn->origin;
    struct request *request = lease->job->owner;
    struct observations observed = {0};
    struct err why = {.text = "its peer does not keep to the protocol"};
    enum result_verdict verdict = VERDICT_FAULT;
    /* A lender waits for each piece of output to be written. */
    if (request->task.is_generic && channel_backlog(request->wrapper) < LIMIT_FRAME &&
        !observations_read(&observed, wire_bytes(message, "seen"), &why))
        verdict = check_freshness(request, &observed, &why);
    if (verdict == VERDICT_ACCEPT &&
        validate_reads(&request->plan, origin->file_cache, &observed, &why))
        verdict = VERDICT_LOCAL;
    observations_free(&observed);
    if (verdict == VERDICT_ACCEPT) {
        generic_task_pass_stream(lease, wire_bytes(message, "stream"));
        return;
    }
    log_debug("a run on %s is stopped: %s", conn->member.status.name, why.text);
    send_brief(conn->channel, PEER_CANCEL, "lease", lease->id);
    buildlog_lease_ended(lease, ATTEMPT_REFUSED);
    bool may_rerun =
        dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease, ending_for(verdict));
    if (verdict == VERDICT_LOCAL || !may_rerun)
        request_fall_back(request, reason_format(reason_for(verdict, message), "%s", why.text));
}

void remote_result_on_cpp_key(struct lender_conn *conn, const struct dispatch_lease *lease,
                              const wire_value *message)
{
    struct request *request = lease->job->owner;
    struct cache_key cpp_key = {.is_portable = wire_bool(message, "portable"),
                                .maps_root = wire_bool(message, "maps_root")};
    struct observations observed = {0};
    struct err why;
    bool is_sound = request->cache.params.tries_cpp_key && !request->cache.has_cpp_key &&
                    wire_exact(message, "key", &cpp_key.key, sizeof cpp_key.key) &&
                    !observations_read(&observed, wire_bytes(message, "seen"), &why) &&
                    result_check_is_fresh(request, &observed, &why);
    if (is_sound && request->prediction)
        request->cache.cpp_inputs = observed;
    else
        observations_free(&observed);
    if (!is_sound) {
        send_brief(conn->channel, PEER_ANSWER, "lease", lease->id);
        return;
    }
    request->cache.cpp_lease = lease->id;
    cache_lookup_by_cpp_key(request, cpp_key);
}
