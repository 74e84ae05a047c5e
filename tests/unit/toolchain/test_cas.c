#include <fcntl.h>
#include <unistd.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/cas/cas.h"
#include "toolchain/cas/digest_cache.h"

static struct cas_scope mine, theirs;

static int setup(void **state)
{
    char cas_dir[sizeof mine.cas_dir];
    if (crypto_start(NULL) || plan_fixture_setup(state) ||
        cas_open(plan_fixture_path("local"), cas_dir, sizeof cas_dir, NULL))
        return -1;
    cas_scope_start(&mine, cas_dir, &(struct node_id){{1}});
    cas_scope_start(&theirs, cas_dir, &(struct node_id){{2}});
    return 0;
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, plan_fixture_teardown)

static const char *place_of(const struct cas_scope *cas_scope, const char *text, bool is_public)
{
    static char path[LIMIT_PATH];
    struct hash hash = hash_bytes(span_of_text(text));
    cas_scope_path(cas_scope, &hash, is_public, path);
    return path;
}

static bool has(const struct cas_scope *cas_scope, const char *text, bool is_public)
{
    return !access(place_of(cas_scope, text, is_public), F_OK);
}

static struct cas_writer *draft_of(const struct cas_scope *cas_scope, const char *text,
                                   bool is_public)
{
    struct hash hash = hash_bytes(span_of_text(text));
    struct cas_writer *writer = cas_writer_start(cas_scope, &hash, is_public, NULL);
    assert_non_null(writer);
    assert_int_equal(cas_writer_add(writer, span_of_text(text), NULL), 0);
    return writer;
}

static void put(const struct cas_scope *cas_scope, const char *text, bool is_public)
{
    assert_int_equal(cas_writer_publish(draft_of(cas_scope, text, is_public), NULL), 0);
}

static void only_public_files_are_shared(void **state)
{
    (void)state;
    put(&mine, "secret", false);
    put(&mine, "stdio", true);
    put(&theirs, "other", false);
    assert_true(has(&mine, "secret", false) && has(&theirs, "stdio", true));
    assert_false(has(&theirs, "secret", false) || has(&theirs, "secret", true));
    cas_scope_delete(&mine);
    assert_false(has(&mine, "secret", false));
    assert_true(has(&theirs, "other", false));
    cas_clear_private(mine.cas_dir);
    assert_false(has(&theirs, "other", false));
    assert_true(has(&mine, "stdio", true));
}

static void wrong_or_abandoned_drafts_leave_nothing(void **state)
{
    (void)state;
    struct cas_writer *writer = draft_of(&mine, "text", false);
    assert_false(has(&mine, "text", false));
    cas_writer_add(writer, span_of_text("more"), NULL);
    assert_int_equal(cas_writer_publish(writer, NULL), -1);
    cas_writer_discard(draft_of(&mine, "text", true));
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
    cas_trim(mine.cas_dir, 150 * KIB);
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
    assert_true(digest_cache_hash(mine.cas_dir, fd, &found) && hash_equal(&found, &hash));
    assert_int_equal(pwrite(fd, "n", 1, 0), 1);
    assert_true(digest_cache_hash(mine.cas_dir, fd, &found) && !hash_equal(&found, &hash));
    close(fd);
}

static int gather(void *out, struct span bytes)
{
    buf_append(out, bytes.data, bytes.size);
    return 0;
}

static bool opens_as(const struct cas_scope *cas_scope, int fd, const char *text)
{
    struct buf read = {0};
    struct hash hash = hash_bytes(span_of_text(text));
    bool opens = !cas_scope_read(cas_scope, fd, &hash, gather, &read);
    assert_true(!opens || !strcmp(buf_text(&read), text));
    buf_free(&read);
    return opens;
}

static void a_private_file_opens_only_whole_and_with_its_key(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 100, 32 * KIB, 100 * KIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *text = memset(mem_new(sizes[i] + 1), 'a', sizes[i]);
        put(&mine, text, false);
        plan_fixture_shell("! grep -rq aaaaaaaa local");
        int fd = open(place_of(&mine, text, false), O_RDWR);
        assert_true(opens_as(&mine, fd, text));
        assert_false(opens_as(&theirs, fd, text) || opens_as(&mine, fd, "another"));
        /* With a whole number of records, this takes off just the empty final one. */
        off_t cut = lseek(fd, 0, SEEK_END) - (off_t)crypto_secretstream_xchacha20poly1305_ABYTES;
        assert_int_equal(ftruncate(fd, cut), 0);
        assert_false(opens_as(&mine, fd, text));
        close(fd);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_public_files_are_shared),
        TEST(wrong_or_abandoned_drafts_leave_nothing),
        TEST(trimming_takes_the_oldest),
        TEST(damage_is_found),
        TEST(a_private_file_opens_only_whole_and_with_its_key),
        TEST(a_second_copy_leaves_the_first_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
