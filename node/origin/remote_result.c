#include "node/origin/remote_result.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/path.h"
#include "node/proto/result_signature.h"
#include "node/buildlog/writer.h"
#include "node/origin/arch_match.h"
#include "node/origin/generic_task.h"
#include "node/origin/cache_store.h"
#include "node/origin/validate_named.h"
#include "node/origin/prediction.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/request.h"
#include "node/origin/verify.h"
#include "node/proto/peer.h"
#include "node/io/send.h"
#include "toolchain/inputs/validate.h"
#include "toolchain/action/crash.h"
#include "toolchain/sandbox/protocol.h"

enum verdict {
    VERDICT_ACCEPT,
    VERDICT_HOME,
    VERDICT_ERRORS, /* the command failed, which only a run at home can confirm */
    VERDICT_STALE,
    VERDICT_FAULT,
};

static enum verdict check_freshness(const struct request *request, const struct seen *seen,
                                    struct err *why)
{
    char culprit[LIMIT_PATH];
    int root = request->has_own_mounts ? request_open_root(request) : -1;
    if (request->has_own_mounts && root < 0) {
        err_system(why, "cannot look into its container");
        return VERDICT_HOME;
    }
    enum seen_check check = seen_check(seen, request->origin->catalog, root, culprit);
    if (root >= 0)
        close(root);
    if (check == SEEN_HOLDS)
        return VERDICT_ACCEPT;
    err_set(why, check == SEEN_STALE ? "%s kept changing" : "it sees another %s than the node",
            culprit);
    return check == SEEN_STALE ? VERDICT_STALE : VERDICT_HOME;
}

bool result_is_fresh(const struct request *request, const struct seen *seen, struct err *why)
{
    return check_freshness(request, seen, why) == VERDICT_ACCEPT;
}

bool result_choose_kind(const struct request *request, const char *path, enum change_kind *kind)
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
static enum verdict check_outcome(const struct request *request, const struct seen *seen,
                                  struct span bytes, struct buf *trimmed, struct err *why)
{
    struct wire_doc doc;
    struct outcome outcome;
    if (wire_parse(&doc, bytes, why))
        return VERDICT_FAULT;
    enum verdict verdict = VERDICT_FAULT;
    if (!outcome_read(&outcome, &doc.root, why)) {
        if (errand_trim(request, &outcome)) {
            struct wire_out out = wire_begin(trimmed);
            outcome_write(&outcome, &out);
        }
        const char *crash = request->plan.is_general ? NULL : crash_sign(&outcome);
        if (crash)
            err_set(why, "the compiler crashed (%s)", crash);
        else if (audit_result(&request->plan, request->origin->catalog, seen, &outcome, why))
            verdict = outcome.exit_status && !request->plan.accepts_failure ? VERDICT_ERRORS
                                                                            : VERDICT_HOME;
        else
            verdict = VERDICT_ACCEPT;
        outcome_free(&outcome);
    }
    wire_doc_free(&doc);
    return verdict;
}

static const struct public_key *signer_of(const struct lease *lease)
{
    const struct loan *loan = lease->lender->owner;
    return &channel_peer(loan->channel)->public_key;
}

static struct provenance provenance_of(const struct lease *lease)
{
    return (struct provenance){lease->job->kind, lease->note};
}

static int check_signature(const struct lease *lease, const wire_value *message,
                           struct span outcome, struct err *why)
{
    const struct request *request = lease->job->owner;
    struct attestation attestation = {&request->task, lease->id, wire_bytes(message, "seen"),
                                      outcome};
    struct signature signature;
    if (!wire_exact(message, "signature", &signature, sizeof signature) ||
        !attestation_is_signed(&attestation, &signature, signer_of(lease)))
        return err_set(why, "the result does not bear its lender's signature");
    return 0;
}

/* Freshness comes first: a task that failed or was refused may only have seen old files. */
static enum verdict judge(const struct lease *lease, const wire_value *message, struct span outcome,
                          struct seen *seen, struct buf *trimmed, struct err *why)
{
    const struct request *request = lease->job->owner;
    uint64_t ending = wire_uint(message, "ending");
    wire_text(message, "reason", why->text, sizeof why->text);
    if (ending == RUN_UNFIT && !wire_get(message, "seen"))
        return VERDICT_HOME;
    if ((ending != RUN_FINISHED && ending != RUN_UNFIT) ||
        (ending == RUN_FINISHED && check_signature(lease, message, outcome, why)) ||
        seen_read(seen, wire_bytes(message, "seen"), why))
        return VERDICT_FAULT;
    enum verdict verdict = check_freshness(request, seen, why);
    if (verdict == VERDICT_ACCEPT)
        verdict = ending == RUN_UNFIT ? VERDICT_HOME
                                      : check_outcome(request, seen, outcome, trimmed, why);
    if (verdict == VERDICT_ACCEPT && errand_must_hold_throughout(request) &&
        named_check(request, seen, lease->note != 0, why))
        verdict = VERDICT_FAULT;
    if (verdict == VERDICT_ACCEPT && abroad_audit(request, provenance_of(lease), seen, why))
        verdict = VERDICT_HOME;
    if (verdict == VERDICT_ACCEPT && !trimmed->size)
        abroad_keep(lease, message, seen, outcome, signer_of(lease));
    if (verdict == VERDICT_ACCEPT)
        logbook_lent_inputs(request, seen, message);
    return verdict;
}

static enum reason_code reason_for(enum verdict verdict, const wire_value *message)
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

static enum lease_ending ending_for(enum verdict verdict)
{
    return verdict == VERDICT_STALE   ? LEASE_STALE
           : verdict == VERDICT_FAULT ? LEASE_FAILED
                                      : LEASE_FINISHED;
}

void result_judge(struct loan *loan, struct lease *lease, const wire_value *message,
                  struct span outcome)
{
    struct origin *origin = loan->origin;
    struct request *request = lease->job->owner;
    const char *node = loan->member.vitals.name;
    uint64_t lease_id = lease->id;
    struct err why = {0};
    struct buf trimmed = {0};
    struct seen seen = {0};
    struct candidate result = {signer_of(lease),
                               &loan->member,
                               &seen,
                               outcome,
                               wire_u32(message, "cpu_ms"),
                               provenance_of(lease),
                               wire_bool(message, "blind_writes")};
    enum verdict verdict = judge(lease, message, outcome, &seen, &trimmed, &why);
    uint32_t cpu_ms = abroad_cpu_ms(lease, message);
    enum lease_ending ending = ending_for(verdict);
    log_debug("%s ran %s: %u ms of CPU, %u expected, in %ju ms", node,
              path_name(plan_name(&request->plan)), wire_u32(message, "cpu_ms"),
              lease->job->expected_ms, (uintmax_t)(uv_now(origin->loop) - lease->since));
    logbook_result(lease, message, verdict == VERDICT_ACCEPT);
    dispatch_lease_progress(lease, uv_now(origin->loop), cpu_ms);
    bool may_rerun = dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease, ending);
    if (verdict == VERDICT_FAULT) {
        err_wrap(&why, "it failed on %s", node);
        request->reason = reason_format(REASON_PEER_FAULT, "%s", why.text);
        log_info("a task is taken back: %s", why.text);
    }
    if (verdict == VERDICT_STALE && request->errand.is_stopping)
        request->reason = reason_format(REASON_UNSTABLE_INPUT, "%s", why.text);
    if (verdict == VERDICT_STALE)
        log_debug("a result from %s is stale: %s", node, why.text);
    if (verdict == VERDICT_ACCEPT) {
        estimates_learn(&origin->estimates, &request->plan,
                        (struct estimate){cpu_ms, wire_u32(message, "peak_kb") / 1024});
        request->answered_lease = lease_id;
        if (!trimmed.size)
            keep_lent(request, message, outcome, result.signer);
        request_conclude(request, &result,
                         (struct delivery){loan->lender->is_own ? ENTRY_LOCAL : ENTRY_REMOTE, node,
                                           .outcome = trimmed.size ? buf_span(&trimmed) : outcome});
    } else if (request->prediction && verdict != VERDICT_FAULT) {
        log_debug("a compile ahead came to nothing: %s", why.text);
        prediction_failed(request->prediction, verdict == VERDICT_STALE ? NULL : &seen, cpu_ms);
    } else if (ending == LEASE_FINISHED || !may_rerun) {
        request_send_home(request, reason_format(reason_for(verdict, message), "%s", why.text));
    }
    buf_free(&trimmed);
    seen_free(&seen);
}

void result_judge_checkpoint(struct loan *loan, struct lease *lease, const wire_value *message)
{
    struct origin *origin = loan->origin;
    struct request *request = lease->job->owner;
    struct seen seen = {0};
    struct err why = {.text = "its peer does not keep to the protocol"};
    enum verdict verdict = VERDICT_FAULT;
    /* A lender waits for each piece of output to be written. */
    if (request->task.is_general && channel_backlog(request->wrapper) < LIMIT_FRAME &&
        !seen_read(&seen, wire_bytes(message, "seen"), &why))
        verdict = check_freshness(request, &seen, &why);
    if (verdict == VERDICT_ACCEPT && audit_reads(&request->plan, origin->catalog, &seen, &why))
        verdict = VERDICT_HOME;
    seen_free(&seen);
    if (verdict == VERDICT_ACCEPT) {
        errand_pass_stream(lease, wire_bytes(message, "stream"));
        return;
    }
    log_debug("a run on %s is stopped: %s", loan->member.vitals.name, why.text);
    send_brief(loan->channel, PEER_CANCEL, "lease", lease->id);
    logbook_lease_ended(lease, FATE_REFUSED);
    bool may_rerun =
        dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease, ending_for(verdict));
    if (verdict == VERDICT_HOME || !may_rerun)
        request_send_home(request, reason_format(reason_for(verdict, message), "%s", why.text));
}

void result_judge_sketch(struct loan *loan, const struct lease *lease, const wire_value *message)
{
    struct request *request = lease->job->owner;
    struct recipe loose = {.is_portable = wire_bool(message, "portable"),
                           .maps_root = wire_bool(message, "maps_root")};
    struct seen seen = {0};
    struct err why;
    bool is_sound = request->recall.terms.may_loosen && !request->recall.has_loose_key &&
                    wire_exact(message, "key", &loose.key, sizeof loose.key) &&
                    !seen_read(&seen, wire_bytes(message, "seen"), &why) &&
                    result_is_fresh(request, &seen, &why);
    if (is_sound && request->prediction)
        request->recall.sketched = seen;
    else
        seen_free(&seen);
    if (!is_sound) {
        send_brief(loan->channel, PEER_ANSWER, "lease", lease->id);
        return;
    }
    request->recall.sketched_lease = lease->id;
    recall_loosely(request, loose);
}
