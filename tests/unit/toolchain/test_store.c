#include <fcntl.h>
#include <unistd.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/files/receipt.h"
#include "toolchain/files/store.h"

static struct shelf mine = {.origin = "aa"}, theirs = {.origin = "bb"};

static int setup(void **state)
{
    return crypto_start(NULL) || plan_fixture_setup(state) ||
           store_open(plan_fixture_path("local"), mine.store, sizeof mine.store, NULL) ||
           store_open(plan_fixture_path("local"), theirs.store, sizeof theirs.store, NULL);
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, plan_fixture_teardown)

static const char *place_of(const struct shelf *shelf, const char *text, bool is_public)
{
    static char path[LIMIT_PATH];
    struct hash hash = hash_bytes(span_of_text(text));
    shelf_path(shelf, &hash, is_public, path);
    return path;
}

static bool has(const struct shelf *shelf, const char *text, bool is_public)
{
    return !access(place_of(shelf, text, is_public), F_OK);
}

static struct draft *draft_of(const struct shelf *shelf, const char *text, bool is_public)
{
    struct hash hash = hash_bytes(span_of_text(text));
    struct draft *draft = draft_start(shelf, &hash, is_public, NULL);
    assert_non_null(draft);
    assert_int_equal(draft_add(draft, span_of_text(text), NULL), 0);
    return draft;
}

static void put(const struct shelf *shelf, const char *text, bool is_public)
{
    assert_int_equal(draft_publish(draft_of(shelf, text, is_public), NULL), 0);
}

static void only_public_files_are_shared(void **state)
{
    (void)state;
    put(&mine, "secret", false);
    put(&mine, "stdio", true);
    put(&theirs, "other", false);
    assert_true(has(&mine, "secret", false) && has(&theirs, "stdio", true));
    assert_false(has(&theirs, "secret", false) || has(&theirs, "secret", true));
    store_forget(mine.store, mine.origin);
    assert_false(has(&mine, "secret", false));
    assert_true(has(&theirs, "other", false));
    store_forget(mine.store, NULL);
    assert_false(has(&theirs, "other", false));
    assert_true(has(&mine, "stdio", true));
}

static void wrong_or_abandoned_drafts_leave_nothing(void **state)
{
    (void)state;
    struct draft *draft = draft_of(&mine, "text", false);
    assert_false(has(&mine, "text", false));
    draft_add(draft, span_of_text("more"), NULL);
    assert_int_equal(draft_publish(draft, NULL), -1);
    draft_discard(draft_of(&mine, "text", true));
    plan_fixture_shell("test -z \"$(find local -type f)\"");
}

static void trimming_takes_the_oldest(void **state)
{
    (void)state;
    static char big[2][100 * KIB + 1];
    for (size_t i = 0; i < 100 * KIB; i++) {
        big[0][i] = 'a';
        big[1][i] = 'b';
    }
    put(&mine, big[0], true);
    put(&mine, big[1], true);
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    assert_int_equal(utimensat(AT_FDCWD, place_of(&mine, big[1], true), long_ago, 0), 0);
    store_trim(mine.store, 150 * KIB);
    assert_true(has(&mine, big[0], true));
    assert_false(has(&mine, big[1], true));
}

static void a_second_copy_leaves_the_first_in_place(void **state)
{
    (void)state;
    struct stat status;
    put(&mine, "text", true);
    int fd = open(place_of(&mine, "text", true), O_RDONLY);
    put(&mine, "text", true);
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(status.st_nlink, 1);
    close(fd);
}

static void damage_is_found(void **state)
{
    (void)state;
    struct hash hash = hash_bytes(span_of_text("text"));
    put(&mine, "text", true);
    int fd = open(place_of(&mine, "text", true), O_RDWR);
    struct hash found;
    assert_true(receipt_hash(mine.store, fd, &found) && hash_equal(&found, &hash));
    assert_int_equal(pwrite(fd, "n", 1, 0), 1);
    assert_true(receipt_hash(mine.store, fd, &found) && !hash_equal(&found, &hash));
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_public_files_are_shared),
        TEST(wrong_or_abandoned_drafts_leave_nothing),
        TEST(trimming_takes_the_oldest),
        TEST(damage_is_found),
        TEST(a_second_copy_leaves_the_first_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
