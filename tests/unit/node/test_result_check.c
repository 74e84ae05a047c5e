/* What the origin makes of a lender's result for `cc -c a.c`, with real files. Nothing is run. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/file.h"
#include "base/path.h"
#include "node/origin/result_check.h"
#include "node/proto/result_signature.h"
#include "toolchain/sandbox/protocol.h"

static char dir[LIMIT_PATH];
static struct origin origin;
static struct request request = {.origin = &origin};
static struct identity lender, stranger;

/* How a lender's report differs from that of a good compile. */
struct lender_quirks {
    bool is_faulted, is_refused, is_forged, is_garbled, skips_source, is_edited_since;
    uint32_t exit_status;
    const char *errors, *output;
};

static void write_source(const char *text)
{
    char *path = path_join(dir, "a.c");
    assert_int_equal(file_replace(path, span_of_text(text), 0644, NULL), 0);
    free(path);
}

static int set_up(void **state)
{
    (void)state;
    char pattern[] = "/tmp/mesh-result-XXXXXX";
    assert_true(sodium_init() >= 0 && mkdtemp(pattern) && realpath(pattern, dir));
    write_source("int a;\n");
    identity_generate(&lender);
    identity_generate(&stranger);
    static char *argv[] = {"cc", "-c", "a.c", NULL};
    request.task = (struct task){"/usr/bin/cc", dir, strings_borrow(argv), .umask = 022};
    origin.planner = planner_new();
    plan_make(origin.planner, &request.task, &request.plan);
    assert_int_equal(request.plan.placement, PLACE_ANYWHERE);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    plan_free(&request.plan);
    planner_free(origin.planner);
    file_remove_tree(AT_FDCWD, dir);
    return 0;
}

static void write_observations(const struct lender_quirks *quirks, struct buf *out)
{
    struct observations observed = {0};
    const char *paths[] = {request.task.program, request.plan.sources.items[0]};
    for (size_t i = 0; i < (quirks->skips_source ? 1 : 2); i++) {
        struct cached_path *item = file_cache_find(origin.file_cache, paths[i]);
        file_cache_hash(origin.file_cache, item);
        VEC_PUSH(observed.ids, item->id);
    }
    observations_pack(&observed, out);
    observations_free(&observed);
}

static void write_result(const struct lender_quirks *quirks, struct buf *out)
{
    struct buf object = {0}, errors = {0};
    compress_block(span_of_text("object"), COMPRESS_FAST, &object);
    if (quirks->errors)
        compress_block(span_of_text(quirks->errors), COMPRESS_FAST, &errors);
    struct change change = {CHANGE_CREATE, path_join(dir, quirks->output ? quirks->output : "a.o"),
                            0666, .content = buf_span(&object)};
    struct wire_out map = wire_begin(out);
    result_write(&(struct result){quirks->exit_status, .errors = buf_span(&errors),
                                  .changes = {&change, 1, 1}},
                 &map);
    out->size -= quirks->is_garbled;
    free(change.path);
    buf_free(&object);
    buf_free(&errors);
}

static void expect(struct lender_quirks quirks, enum result_verdict verdict, const char *why)
{
    struct buf observations = {0}, result = {0};
    struct result_check check = {0};
    origin.file_cache = file_cache_new();
    write_observations(&quirks, &observations);
    write_result(&quirks, &result);
    struct signed_result claim = {&request.task, 7, buf_span(&observations), buf_span(&result)};
    struct peer_result reply = {
        .lease = 7,
        .ending = quirks.is_faulted   ? RUN_FAULT
                  : quirks.is_refused ? RUN_LOCAL
                                      : RUN_FINISHED,
        .reason = span_of_text("the lender's own words"),
        .observations = claim.observations,
        .result = claim.result,
        .signature = result_signature_make(&claim, quirks.is_forged ? &stranger : &lender)};
    if (quirks.is_edited_since)
        write_source("int edited;\n");
    enum result_verdict found = result_check_remote(&check, &request, &reply, &lender.public_key,
                                                    (struct arch_match_tag){0});
    if (found != verdict || !strstr(check.why.text, why))
        fail_msg("verdict %d, not %d: %s", found, verdict, check.why.text);
    assert_int_equal(check.trimmed.size, 0);
    write_source("int a;\n");
    observations_free(&check.observed);
    file_cache_free(origin.file_cache);
    buf_free(&observations);
    buf_free(&result);
}

static void a_signed_and_fresh_result_is_accepted(void **state)
{
    (void)state;
    expect((struct lender_quirks){0}, VERDICT_ACCEPT, "");
    expect((struct lender_quirks){.errors = "a.c:1: warning: unused"}, VERDICT_ACCEPT, "");
}

static void a_broken_result_is_the_fault_of_its_lender(void **state)
{
    (void)state;
    expect((struct lender_quirks){.is_faulted = true}, VERDICT_FAULT, "own words");
    expect((struct lender_quirks){.is_forged = true}, VERDICT_FAULT, "signature");
    expect((struct lender_quirks){.is_garbled = true}, VERDICT_FAULT, "");
    expect((struct lender_quirks){.skips_source = true}, VERDICT_FAULT, "did not observe");
    expect((struct lender_quirks){.exit_status = 1, .errors = "internal compiler error"},
           VERDICT_FAULT, "crashed");
}

static void errors_and_stray_writes_need_a_local_run(void **state)
{
    (void)state;
    expect((struct lender_quirks){.exit_status = 1, .errors = "a.c:1: error"}, VERDICT_ERRORS, "");
    expect((struct lender_quirks){.is_refused = true}, VERDICT_LOCAL, "own words");
    expect((struct lender_quirks){.output = "Makefile"}, VERDICT_LOCAL, "Makefile");
}

static void an_edit_outweighs_all_but_a_forgery(void **state)
{
    (void)state;
    expect((struct lender_quirks){.is_edited_since = true}, VERDICT_STALE, "kept changing");
    expect((struct lender_quirks){.is_edited_since = true, .exit_status = 1}, VERDICT_STALE, "");
    expect((struct lender_quirks){.is_edited_since = true, .is_refused = true}, VERDICT_STALE, "");
    expect((struct lender_quirks){.is_edited_since = true, .is_forged = true}, VERDICT_FAULT,
           "signature");
}

static void an_output_with_another_name_is_left_to_the_compiler(void **state)
{
    (void)state;
    char *output = path_join(dir, "b.o"), *other = path_join(dir, "c.o");
    enum change_kind kind;
    assert_true(result_check_output(&request, output, &kind) && kind == CHANGE_CREATE);
    assert_int_equal(file_replace(output, span_of_text("old"), 0644, NULL), 0);
    assert_int_equal(chmod(output, 0644), 0);
    assert_true(result_check_output(&request, output, &kind) && kind == CHANGE_REPLACE);
    assert_int_equal(link(output, other), 0);
    assert_false(result_check_output(&request, output, &kind));
    free(output);
    free(other);
}

static void each_verdict_has_its_consequence(void **state)
{
    (void)state;
    static const struct {
        enum result_verdict verdict;
        enum lease_ending ending;
        enum result_action first, last, predicted; /* `last` is when the reruns are used up */
    } cases[] = {
        {VERDICT_ACCEPT, LEASE_FINISHED, ACTION_ACCEPT, ACTION_ACCEPT, ACTION_ACCEPT},
        {VERDICT_LOCAL, LEASE_FINISHED, ACTION_RUN_LOCALLY, ACTION_RUN_LOCALLY,
         ACTION_FAIL_PREDICTION},
        {VERDICT_ERRORS, LEASE_FINISHED, ACTION_RUN_LOCALLY, ACTION_RUN_LOCALLY,
         ACTION_FAIL_PREDICTION},
        {VERDICT_STALE, LEASE_STALE, ACTION_RETRY, ACTION_RUN_LOCALLY, ACTION_FAIL_PREDICTION},
        {VERDICT_FAULT, LEASE_FAILED, ACTION_OTHER_LENDER, ACTION_RUN_LOCALLY, ACTION_OTHER_LENDER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(result_lease_ending(cases[i].verdict), cases[i].ending);
        assert_int_equal(result_decide(cases[i].verdict, false, true), cases[i].first);
        assert_int_equal(result_decide(cases[i].verdict, false, false), cases[i].last);
        assert_int_equal(result_decide(cases[i].verdict, true, true), cases[i].predicted);
    }
    /* The advice about the clock is not for a compile that failed or went stale. */
    assert_int_equal(result_reason(VERDICT_LOCAL, true), REASON_CLOCK);
    assert_int_equal(result_reason(VERDICT_LOCAL, false), REASON_COMMAND);
    assert_int_equal(result_reason(VERDICT_ERRORS, true), REASON_ERRORS);
    assert_int_equal(result_reason(VERDICT_STALE, true), REASON_UNSTABLE_INPUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signed_and_fresh_result_is_accepted),
        cmocka_unit_test(a_broken_result_is_the_fault_of_its_lender),
        cmocka_unit_test(errors_and_stray_writes_need_a_local_run),
        cmocka_unit_test(an_edit_outweighs_all_but_a_forgery),
        cmocka_unit_test(an_output_with_another_name_is_left_to_the_compiler),
        cmocka_unit_test(each_verdict_has_its_consequence),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
