/* The file cache, fact_sync and the check of observations together, on a real directory. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/cas/cas.h"
#include "toolchain/cas/digest_cache.h"
#include "toolchain/inputs/fact_sync.h"
#include "toolchain/inputs/observations.h"

static struct file_cache *file_cache;
static struct fact_sync *fact_sync;
static const struct access_policy *policy;
static struct observations observed; /* all that the lender has been told */
static char culprit[LIMIT_PATH];
static const char *watched;
static struct fact latest; /* of the watched path; its pointers are dead */
static unsigned listings;

static void hear(void *context, const struct fact *fact)
{
    (void)context;
    if (fact->id)
        VEC_PUSH(observed.ids, fact->id);
    if (strcmp(fact->path, plan_fixture_path(watched)) != 0)
        return;
    if (fact->kind == FACT_LISTING)
        listings += fact->id != 0;
    else
        latest = *fact;
}

static void receive(void *context, struct span packed)
{
    assert_int_equal(fact_batch_read(packed, hear, context, NULL), 0);
}

static int setup(void **state)
{
    if (crypto_start(NULL) || plan_fixture_setup(state))
        return -1;
    file_cache = file_cache_new();
    fact_sync = fact_sync_new(file_cache, receive, NULL);
    return 0;
}

static int teardown(void **state)
{
    observations_free(&observed);
    fact_sync_free(fact_sync);
    file_cache_free(file_cache);
    return plan_fixture_teardown(state);
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void prepare(const char *script)
{
    plan_fixture_need("gcc");
    plan_fixture_shell(script);
    policy = plan_fixture_remote("work", "gcc -c a.c")->policy;
}

static void watch(const char *path)
{
    watched = path;
    latest = (struct fact){.kind = FACT_KIND_COUNT};
    listings = 0;
}

static struct cached_path *ask(const char *path, enum fact_want want)
{
    watch(path);
    struct cached_path *item =
        fact_sync_path(fact_sync, policy, plan_fixture_path(path), true, want);
    fact_sync_flush(fact_sync);
    return item;
}

static enum observations_state check(void)
{
    return observations_check(&observed, file_cache, -1, CHECK_AFRESH, culprit);
}

static bool is_taken_back(const char *path)
{
    watch(path);
    fact_sync_correct(fact_sync);
    fact_sync_flush(fact_sync);
    return latest.kind == FACT_UNKNOWN;
}

/* As on NFS, where inotify reports nothing. */
static void lose_events(void)
{
    char events[16 * KIB];
    for (int i = 0; i < 100 && read(file_cache->inotify_fd, events, sizeof events) > 0; i++)
        continue;
}

static struct hash hash_in_new_file_cache(const char *cas_dir, const char *path)
{
    struct file_cache *fresh = file_cache_new();
    struct cached_path *item = file_cache_find(fresh, path);
    fresh->cas_dir = cas_dir;

    assert_true(file_cache_hash(fresh, item));
    struct hash hash = item->hash;
    file_cache_free(fresh);
    return hash;
}

static void a_walk_says_where_and_why_it_stopped(void **state)
{
    (void)state;
    static const struct {
        const char *path, *end;
        bool follow;
        int error;
    } cases[] = {
        {"work/l/../l/f", "work/d/f", false, 0}, {"work/l", "work/l", false, 0},
        {"work/l", "work/d", true, 0},           {"work/l/", "work/d", false, 0},
        {"work/no/f", "work/no", true, ENOENT},  {"work/d/f/x", "work/d/f", true, ENOTDIR}};
    plan_fixture_shell(
        "mkdir -p work/d && touch work/d/f && ln -s d work/l && ln -s loop work/loop");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct file_cache_walk walk = {.follow = cases[i].follow};
        const struct cached_path *end =
            file_cache_walk(file_cache, NULL, plan_fixture_path(cases[i].path), &walk);
        assert_string_equal(end->path, plan_fixture_path(cases[i].end));
        assert_int_equal(walk.error, cases[i].error);
    }
    assert_string_equal(
        path_name(file_cache_find(file_cache, plan_fixture_path("work/no/f"))->path), "f");
    assert_null(file_cache_find(file_cache, plan_fixture_path("work/loop")));
}

static int open_item(void *item)
{
    return file_cache_open(item);
}

static void a_header_is_digested_by_the_read_that_hashes_it(void **state)
{
    (void)state;
    struct input_digests others = {0};
    struct input_digest once, twice;
    plan_fixture_shell("echo source > a.c && echo 'in /project' > a.h");
    struct cached_path *source = file_cache_find(file_cache, plan_fixture_path("a.c"));
    struct cached_path *header = file_cache_find(file_cache, plan_fixture_path("a.h"));
    assert_true(file_cache_digest(file_cache, source, "/project", &once));
    assert_true(file_cache_hash(file_cache, header));
    struct input_file file = {&header->hash, header->path, open_item, header};
    assert_true(input_digest_of(&others, &file, "/project", &twice));

    plan_fixture_shell("rm a.h");
    assert_true(file_cache_digest(file_cache, header, "/project", &once));
    assert_true(hash_equal(&once.hash, &twice.hash) && !hash_equal(&once.hash, &header->hash));
    assert_int_equal(once.flags, INPUT_NAMES_ROOT);
    assert_false(file_cache_digest(file_cache, header, "/elsewhere", &once));
    input_digests_free(&others);
}

static void a_big_system_file_is_hashed_once_for_all_builds(void **state)
{
    (void)state;
    char path[LIMIT_PATH], cas_dir[LIMIT_PATH];
    int fd = realpath("/bin/bash", path) ? open(path, O_RDONLY) : -1;
    bool would_last = digest_cache_would_keep(fd);
    close(fd);
    if (!would_last) {
        print_message("skipped: /bin/bash is missing, new, or has a coarse change time\n");
        skip();
    }
    plan_fixture_shell("mkdir local");
    assert_int_equal(cas_open(plan_fixture_path("local"), cas_dir, sizeof cas_dir, NULL), 0);
    struct hash plain = hash_in_new_file_cache(NULL, path),
                found = hash_in_new_file_cache(cas_dir, path);
    assert_true(hash_equal(&found, &plain));
    plan_fixture_shell("printf %0128d 0 >$(ls local/store-v2/verified/*)");
    found = hash_in_new_file_cache(cas_dir, path);
    assert_true(hash_equal(&found, &(struct hash){0}));
    plan_fixture_shell("printf 1%0127d 0 >$(ls local/store-v2/verified/*)");
    found = hash_in_new_file_cache(cas_dir, path);
    assert_true(hash_equal(&found, &plain));
}

static void every_kind_of_change_makes_a_result_stale(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "touch -r v1/x.h time; echo two >v1/x.h; touch -r time v1/x.h",
        "echo two >new; touch -r v1/x.h new; mv new v1/x.h",
        "rm v1/x.h",
        "chmod 600 v1/x.h",
        "rm -r v1; mkdir v1; echo two >v1/x.h",
        "mv v1 old; mv v2 v1",
        "mv v1 old; ln -s old v1",
        "ln -sfn v2 now",
    };
    prepare(":");
    for (size_t i = 0; i < 2 * COUNT_OF(changes); i++) {
        char script[256];
        plan_fixture_shell("cd work; rm -rf v1 v2 old now; mkdir v1 v2; echo one >v1/x.h; "
                           "chmod 644 v1/x.h; echo two >v2/x.h; ln -s v1 now");
        file_cache_catch_up(file_cache);
        fact_sync_free(fact_sync);
        fact_sync = fact_sync_new(file_cache, receive, NULL);
        observations_free(&observed);
        assert_true(ask("work/now/x.h", WANT_CONTENT)->is_hashed);
        assert_int_equal(check(), OBSERVATIONS_HOLD);
        text_format(script, sizeof script, "cd work; %s", changes[i / 2]);
        plan_fixture_shell(script);
        if (i % 2)
            lose_events();
        if (check() != OBSERVATIONS_STALE)
            fail_msg("`%s` went unnoticed %s inotify", script, i % 2 ? "without" : "with");
    }
}

static void an_edit_is_taken_back_and_told_anew(void **state)
{
    (void)state;
    prepare("echo one >work/x.h");
    uint32_t old = ask("work/x.h", WANT_CONTENT)->id;
    assert_non_null(fact_sync_fetchable(fact_sync, old));
    plan_fixture_shell("cd work; touch -r x.h time; echo two >x.h; touch -r time x.h");
    assert_int_equal(check(), OBSERVATIONS_STALE);
    assert_string_equal(culprit, plan_fixture_path("work/x.h"));
    assert_null(fact_sync_fetchable(fact_sync, old));
    assert_true(is_taken_back("work/x.h"));
    ask("work/x.h", WANT_CONTENT);
    struct hash hash = hash_bytes(span_of_text("two\n"));
    assert_true(latest.has_hash && hash_equal(&latest.hash, &hash));
}

static void changes_elsewhere_spoil_nothing(void **state)
{
    (void)state;
    prepare("put work/other.h");
    ask("work/a.c", WANT_CONTENT);
    plan_fixture_shell("echo more >>work/other.h; put work/b.o work/sub/new.h");
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    ask("work/a.c", WANT_CONTENT);
    assert_int_equal(latest.kind, FACT_KIND_COUNT);
}

static void a_header_that_appears_where_one_was_sought_is_noticed(void **state)
{
    (void)state;
    prepare("mkdir work/first");
    ask("work/first/x.h", WANT_CONTENT);
    assert_int_equal(latest.kind, FACT_ABSENT);
    plan_fixture_shell("put work/first/x.h");
    lose_events();
    assert_int_equal(check(), OBSERVATIONS_STALE);
    assert_true(is_taken_back("work/first/x.h"));
}

static void so_is_one_whose_absence_was_inferred_from_a_listing(void **state)
{
    (void)state;
    prepare("mkdir work/first");
    ask("work/first", WANT_LISTING);
    assert_int_equal(listings, 1);
    observations_free(&observed);
    strings_add(&observed.absent, plan_fixture_path("work/first/x.h"));
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    plan_fixture_shell("put work/first/x.h");
    lose_events();
    assert_int_equal(check(), OBSERVATIONS_STALE);
    assert_true(is_taken_back("work/first/x.h"));
}

static void a_new_name_outdates_a_listing(void **state)
{
    (void)state;
    prepare(":");
    ask("work", WANT_LISTING);
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    plan_fixture_shell("put work/new.h");
    lose_events();
    assert_int_equal(check(), OBSERVATIONS_STALE);
}

static void outside_the_scope_only_existence_is_told(void **state)
{
    (void)state;
    prepare("put home/taxes.pdf; ln -s ../home/taxes.pdf work/x.h");
    const struct cached_path *secret = ask("home/taxes.pdf", WANT_CONTENT);
    assert_int_equal(latest.kind, FACT_OPAQUE);
    assert_true(!latest.has_hash && !latest.size && !latest.mtime_ns);
    assert_ptr_equal(ask("work/x.h", WANT_CONTENT), secret);
    assert_ptr_equal(ask("work/../home/taxes.pdf", WANT_CONTENT), secret);
    fact_sync_guess(fact_sync, policy, file_cache->root, plan_fixture_path("home/taxes.pdf"));
    assert_null(fact_sync_fetchable(fact_sync, secret->id));
    ask("home", WANT_LISTING);
    assert_int_equal(listings, 0);
}

static void a_licence_is_for_one_lender(void **state)
{
    (void)state;
    prepare(":");
    uint32_t id = ask("work/a.c", WANT_CONTENT)->id;
    struct fact_sync *other = fact_sync_new(file_cache, receive, NULL);
    assert_null(fact_sync_fetchable(other, id));
    fact_sync_free(other);
    assert_null(fact_sync_fetchable(fact_sync, 0));
    assert_null(fact_sync_fetchable(fact_sync, id + ((uint64_t)1 << 32)));
}

static void loops_and_pipes_hang_nothing(void **state)
{
    (void)state;
    prepare("ln -s loop work/loop; mkfifo work/pipe.h");
    assert_null(ask("work/loop", WANT_CONTENT));
    assert_int_equal(latest.kind, FACT_SYMLINK);
    assert_null(ask("work/loop/x.h", WANT_CONTENT));
    ask("work/pipe.h", WANT_CONTENT);
    assert_int_equal(latest.kind, FACT_OPAQUE);
}

static void a_wrapper_with_other_files_is_foreign(void **state)
{
    (void)state;
    prepare(":");
    ask("work/a.c", WANT_CONTENT);
    int same = open("/", O_PATH), other = open(plan_fixture_path("home"), O_PATH);
    assert_int_equal(observations_check(&observed, file_cache, same, CHECK_AFRESH, culprit),
                     OBSERVATIONS_HOLD);
    assert_int_equal(observations_check(&observed, file_cache, other, CHECK_AFRESH, culprit),
                     OBSERVATIONS_FOREIGN);
    close(same);
    close(other);
}

static void observations_travel_and_invented_ones_fail(void **state)
{
    (void)state;
    struct buf packed = {0};
    struct observations copy;
    const uint32_t ids[] = {900, 7, 900, UINT32_MAX}, sorted[] = {7, 900, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        VEC_PUSH(observed.ids, ids[i]);
    assert_int_equal(check(), OBSERVATIONS_STALE);
    strings_add(&observed.absent, "/a/b.h");
    observations_pack(&observed, &packed);
    assert_int_equal(observations_read(&copy, buf_span(&packed), NULL), 0);
    assert_int_equal(copy.ids.count, COUNT_OF(sorted));
    assert_memory_equal(copy.ids.items, sorted, sizeof sorted);
    assert_true(strings_contain(&copy.absent, "/a/b.h"));
    observations_free(&copy);
    packed.size = 0;
    strings_add(&observed.absent, "/a/../b.h");
    observations_pack(&observed, &packed);
    assert_int_equal(observations_read(&copy, buf_span(&packed), NULL), -1);
    buf_free(&packed);
}

static void only_a_check_since_the_command_began_stands_in_for_its_own(void **state)
{
    (void)state;
    prepare("mkdir -p work/.git && echo 1 >work/a.h && touch work/a.c");
    ask("work/a.h", WANT_CONTENT);
    uint64_t before_us = clock_us() - 1;
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    uint64_t after_us = clock_us();
    plan_fixture_shell("echo 22 >work/a.h");
    lose_events();
    assert_int_equal(observations_check(&observed, file_cache, -1, before_us, culprit),
                     OBSERVATIONS_HOLD);
    assert_int_equal(observations_check(&observed, file_cache, -1, after_us, culprit),
                     OBSERVATIONS_STALE);
}

static void a_change_that_inotify_reports_overrules_any_earlier_check(void **state)
{
    (void)state;
    prepare("mkdir -p work/.git && echo 1 >work/a.h && touch work/a.c");
    ask("work/a.h", WANT_CONTENT);
    strings_add(&observed.absent, plan_fixture_path("work/b.h"));
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    plan_fixture_shell("touch work/b.h");
    assert_int_equal(observations_check(&observed, file_cache, -1, 0, culprit), OBSERVATIONS_STALE);
    plan_fixture_shell("rm work/b.h");
    assert_int_equal(check(), OBSERVATIONS_HOLD);
    plan_fixture_shell("echo 22 >work/a.h");
    assert_int_equal(observations_check(&observed, file_cache, -1, 0, culprit), OBSERVATIONS_STALE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_big_system_file_is_hashed_once_for_all_builds),
        TEST(a_walk_says_where_and_why_it_stopped),
        TEST(a_header_is_digested_by_the_read_that_hashes_it),
        TEST(every_kind_of_change_makes_a_result_stale),
        TEST(an_edit_is_taken_back_and_told_anew),
        TEST(changes_elsewhere_spoil_nothing),
        TEST(a_header_that_appears_where_one_was_sought_is_noticed),
        TEST(so_is_one_whose_absence_was_inferred_from_a_listing),
        TEST(a_new_name_outdates_a_listing),
        TEST(outside_the_scope_only_existence_is_told),
        TEST(a_licence_is_for_one_lender),
        TEST(loops_and_pipes_hang_nothing),
        TEST(a_wrapper_with_other_files_is_foreign),
        TEST(observations_travel_and_invented_ones_fail),
        TEST(only_a_check_since_the_command_began_stands_in_for_its_own),
        TEST(a_change_that_inotify_reports_overrules_any_earlier_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
