#include "node/origin/result_check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "node/origin/arch_match.h"
#include "node/origin/generic_task.h"
#include "node/origin/request.h"
#include "node/proto/result_signature.h"
#include "toolchain/action/result.h"
#include "toolchain/inputs/validate.h"
#include "toolchain/sandbox/protocol.h"

static enum result_verdict check_freshness(const struct request *request,
                                           const struct observations *observed, uint64_t since_us,
                                           struct err *why)
{
    char culprit[LIMIT_PATH];
    int root = request->has_own_mounts ? request_open_root(request) : -1;
    if (request->has_own_mounts && root < 0) {
        err_system(why, "cannot look into its container");
        return VERDICT_LOCAL;
    }
    enum observations_state check =
        observations_check(observed, request->origin->file_cache, root, since_us, culprit);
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
    return check_freshness(request, observed, CHECK_AFRESH, why) == VERDICT_ACCEPT;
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
    /* rustc and its linker make a new file of all but the dependency file. */
    if (request->plan.family == COMPILER_RUSTC && !text_ends_with(path, ".d"))
        return S_ISREG(status.st_mode);
    return status.st_mode == (S_IFREG | (0666 & ~request->task.umask)) && status.st_nlink == 1 &&
           status.st_uid == geteuid();
}

static int check_path(struct file_cache *file_cache, const struct observations *observed,
                      const char *path, struct err *err)
{
    /* By the file cache alone: whatever a result observed has just been compared with the disk. */
    const struct cached_path *item = file_cache_find(file_cache, path);
    for (size_t i = 0; item && i < observed->ids.count; i++)
        if (observed->ids.items[i] == item->id)
            return 0;
    return err_set(err, "the result did not observe %s", path);
}

int result_check_named_files(const struct request *request, const struct observations *observed,
                             bool is_cross, struct err *err)
{
    struct file_cache *file_cache = request->origin->file_cache;
    const struct strings *sources = &request->plan.sources;
    char *program = path_join(request->task.cwd, request->task.program);
    int status = is_cross ? 0 : check_path(file_cache, observed, program, err);
    free(program);
    for (size_t i = 0; !status && i < sources->count; i++)
        status = check_path(file_cache, observed, sources->items[i], err);
    return status;
}

/* What the command printed and changed, and how it ended. */
static enum result_verdict check_effects(struct result_check *check, const struct request *request,
                                         struct span bytes)
{
    const struct plan *plan = &request->plan;
    struct result result;
    if (result_parse(&result, bytes, &check->why))
        return VERDICT_FAULT;
    if (generic_task_trim(request, &result)) {
        struct wire_out out = wire_begin(&check->trimmed);
        result_write(&result, &out);
    }
    enum result_verdict verdict = VERDICT_ACCEPT;
    const char *crash = plan->family == COMPILER_UNKNOWN ? NULL : crash_sign(&result);
    if (crash) {
        err_set(&check->why, "the compiler crashed (%s)", crash);
        verdict = VERDICT_FAULT;
    } else if (validate_result(plan, request->origin->file_cache, &check->observed, &result,
                               &check->why)) {
        verdict = !plan->accepts_failure && compiler_may_have_broken(plan->family, &result)
                      ? VERDICT_ERRORS
                      : VERDICT_LOCAL;
    }
    result_free(&result);
    return verdict;
}

/* As with plain rustc, a source that is edited after the .rmeta file is out counts for the next
 * build. This one must go on with the crate that its dependants know. */
static enum result_verdict check_after_early_output(struct result_check *check,
                                                    const struct request *request)
{
    struct observations later = {0};
    observations_forget(&check->observed, request->origin->file_cache, request->early_output);
    enum result_verdict verdict =
        check_freshness(request, &check->observed, CHECK_AFRESH, &check->why);
    check->is_outdated = verdict == VERDICT_STALE;
    if (check->is_outdated) {
        observations_subtract(&check->observed, &request->early_observed, &later);
        verdict = check_freshness(request, &later, CHECK_AFRESH, &check->why);
    }
    observations_free(&later);
    return verdict;
}

enum result_verdict result_check_remote(struct result_check *check, const struct request *request,
                                        const struct peer_result *reply,
                                        const struct public_key *signer,
                                        struct arch_match_tag arch_tag)
{
    struct signed_result claim = {&request->task, reply->lease, reply->observations, reply->result};
    struct err *why = &check->why;
    span_to_text(reply->reason, why->text, sizeof why->text);
    if (reply->ending == RUN_LOCAL && !reply->observations.size)
        return VERDICT_LOCAL;
    if (reply->ending != RUN_FINISHED && reply->ending != RUN_LOCAL)
        return VERDICT_FAULT;
    if (reply->ending == RUN_FINISHED &&
        !result_signature_is_valid(&claim, &reply->signature, signer)) {
        err_set(why, "the result does not bear its lender's signature");
        return VERDICT_FAULT;
    }
    if (observations_read(&check->observed, reply->observations, why))
        return VERDICT_FAULT;

    uint64_t since_us = request->task.is_generic ? CHECK_AFRESH : request->running_since_us;
    /* Freshness comes first: a task that failed or was refused may only have seen old files. */
    enum result_verdict verdict = request->early_output
                                      ? check_after_early_output(check, request)
                                      : check_freshness(request, &check->observed, since_us, why);
    if (verdict != VERDICT_ACCEPT)
        return verdict;
    if (reply->ending == RUN_LOCAL)
        return VERDICT_LOCAL;
    verdict = check_effects(check, request, reply->result);
    if (verdict != VERDICT_ACCEPT)
        return verdict;
    if (generic_task_must_hold_throughout(request) && !check->is_outdated &&
        result_check_named_files(request, &check->observed, arch_tag.note != 0, why))
        return VERDICT_FAULT;
    return arch_match_validate(request, arch_tag, &check->observed, why) ? VERDICT_LOCAL
                                                                         : VERDICT_ACCEPT;
}

enum result_verdict result_check_checkpoint(struct result_check *check,
                                            const struct request *request, struct span observations)
{
    if (observations_read(&check->observed, observations, &check->why))
        return VERDICT_FAULT;
    enum result_verdict verdict =
        check_freshness(request, &check->observed, CHECK_AFRESH, &check->why);
    if (verdict == VERDICT_ACCEPT &&
        validate_reads(&request->plan, request->origin->file_cache, &check->observed, &check->why))
        return VERDICT_LOCAL;
    return verdict;
}

enum result_action result_decide(enum result_verdict verdict, bool is_predicted, bool may_rerun)
{
    if (verdict == VERDICT_ACCEPT)
        return ACTION_ACCEPT;
    if (verdict == VERDICT_FAULT)
        return may_rerun ? ACTION_OTHER_LENDER : ACTION_RUN_LOCALLY;
    if (is_predicted)
        return ACTION_FAIL_PREDICTION;
    return verdict == VERDICT_STALE && may_rerun ? ACTION_RETRY : ACTION_RUN_LOCALLY;
}

enum lease_ending result_lease_ending(enum result_verdict verdict)
{
    return verdict == VERDICT_STALE   ? LEASE_STALE
           : verdict == VERDICT_FAULT ? LEASE_FAILED
                                      : LEASE_FINISHED;
}

enum reason_code result_reason(enum result_verdict verdict, bool read_clock)
{
    static const enum reason_code codes[] = {[VERDICT_LOCAL] = REASON_COMMAND,
                                             [VERDICT_ERRORS] = REASON_ERRORS,
                                             [VERDICT_STALE] = REASON_UNSTABLE_INPUT,
                                             [VERDICT_FAULT] = REASON_PEER_FAULT};
    return verdict == VERDICT_LOCAL && read_clock ? REASON_CLOCK : codes[verdict];
}
