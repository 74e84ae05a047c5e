#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/action/result.h"

static struct result result;
static struct buf block; /* "new", compressed */

static int setup(void **state)
{
    compress_block(span_of_text("new"), COMPRESS_FAST, &block);
    result.out = result.errors = buf_span(&block);
    return plan_fixture_setup(state);
}

static int teardown(void **state)
{
    result_free(&result);
    buf_free(&block);
    return plan_fixture_teardown(state);
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void add(enum change_kind kind, const char *path)
{
    struct change change = {.kind = kind,
                            .path = mem_copy_text(plan_fixture_path(path)),
                            .mode = 0666,
                            .content = buf_span(&block)};
    VEC_PUSH(result.changes, change);
}

static int carry(struct result *copy, struct buf *bytes)
{
    struct wire_doc doc;
    struct wire_out message = wire_begin(bytes);
    result_write(&result, &message);
    assert_int_equal(wire_parse(&doc, buf_span(bytes), NULL), 0);
    int status = result_read(copy, &doc.root, NULL);
    wire_doc_free(&doc);
    return status;
}

/* Sends the result over the wire, and applies it with its output in the files "1" and "2". */
static int deliver(void)
{
    struct result copy;
    struct buf bytes = {0};
    int saved[3], status = carry(&copy, &bytes);
    fflush(NULL);
    for (int fd = 1; fd <= 2; fd++) {
        int file = creat(plan_fixture_path(fd == 1 ? "1" : "2"), 0600);
        saved[fd] = dup(fd);
        dup2(file, fd);
        close(file);
    }
    mode_t mask = umask(027);
    status = status ? status : result_apply(&copy, NULL);
    umask(mask);
    for (int fd = 1; fd <= 2; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    result_free(&copy);
    buf_free(&bytes);
    return status;
}

static void assert_fails_silently(void)
{
    int status = deliver();
    assert_true(status == -1 || status == RESULT_CONFLICT);
    plan_fixture_shell("test ! -s 1; test ! -s 2");
}

static void a_created_file_obeys_the_umask(void **state)
{
    (void)state;
    add(CHANGE_CREATE, "a.o");
    assert_int_equal(deliver(), 0);
    plan_fixture_shell("test $(cat a.o 1 2) = newnewnew; test $(stat -c %a a.o) = 640");
}

static void overwriting_keeps_the_inode_and_replacing_does_not(void **state)
{
    (void)state;
    plan_fixture_shell("echo older >a; echo older >b; chmod 600 a; ln a a2; ln b b2; ln -s b2 c");
    add(CHANGE_OVERWRITE, "a");
    add(CHANGE_REPLACE, "b");
    add(CHANGE_REPLACE, "c");
    assert_int_equal(deliver(), 0);
    plan_fixture_shell("test $(cat a2 b c b2) = newnewnewolder; test $(stat -c %a a) = 600");
}

static void add_move(const char *from, const char *to)
{
    add(CHANGE_MOVE, to);
    result.changes.items[result.changes.count - 1].from = mem_copy_text(plan_fixture_path(from));
}

static void moves_keep_their_files_even_in_a_circle(void **state)
{
    (void)state;
    plan_fixture_shell("mkdir -p d/e; put a; put d/e/b; put d/gone; ln a a2; ln d/e/b b2");
    add_move("a", "d");
    add_move("d", "a");
    add_move("d/e/b", "a/c");
    add(CHANGE_UNLINK, "d/gone");
    add(CHANGE_OVERWRITE, "a/c");
    assert_int_equal(deliver(), 0);
    plan_fixture_shell("test d -ef a2; test a/c -ef b2; test $(cat b2) = new; test -d a/e");
    plan_fixture_shell("test $(find a | wc -l) = 3; test -z \"$(find . -name '.mesh-*')\"");
}

static void a_file_that_is_not_as_it_was_found_is_left_alone(void **state)
{
    (void)state;
    struct stat status;
    plan_fixture_shell("printf old >a");
    assert_int_equal(stat(plan_fixture_path("a"), &status), 0);
    add(CHANGE_OVERWRITE, "a");
    result.changes.items[0].found = (struct precondition){status.st_ino, 3, 1};
    assert_int_equal(deliver(), RESULT_CONFLICT);
    plan_fixture_shell("test $(cat a) = old; touch -d @0.000000001 a");
    assert_int_equal(deliver(), 0);
}

static void files_are_unlinked_and_appended_to(void **state)
{
    (void)state;
    plan_fixture_shell("put gone; printf old >log");
    add(CHANGE_UNLINK, "gone");
    add(CHANGE_UNLINK, "never");
    add(CHANGE_APPEND, "log");
    add(CHANGE_APPEND, "fresh");
    assert_int_equal(deliver(), 0);
    plan_fixture_shell("test ! -e gone; test $(cat log fresh) = oldnewnew");
}

static void a_failure_prints_and_appends_nothing(void **state)
{
    (void)state;
    plan_fixture_shell("printf old >log; printf old >taken");
    add(CHANGE_APPEND, "log");
    add(CHANGE_CREATE, "taken");
    assert_fails_silently();
    plan_fixture_shell("test $(cat log taken) = oldold");
}

static void nothing_is_written_through_a_symlink(void **state)
{
    (void)state;
    plan_fixture_shell("printf old >target; ln -s target link");
    add(CHANGE_OVERWRITE, "link");
    assert_fails_silently();
    plan_fixture_shell("test $(cat target) = old");
}

static void nothing_is_made_below_a_symlink(void **state)
{
    (void)state;
    plan_fixture_shell("mkdir new; ln -s new old");
    add(CHANGE_CREATE, "old/file");
    assert_fails_silently();
    result.changes.items[0].kind = CHANGE_MAKE_DIR;
    assert_fails_silently();
    result_free(&result);
    add(CHANGE_SYMLINK, "fresh");
    add(CHANGE_CREATE, "fresh/file");
    assert_fails_silently();
    plan_fixture_shell("test ! -L fresh; rmdir new");
}

static void a_dir_goes_only_with_all_that_it_holds(void **state)
{
    (void)state;
    plan_fixture_shell("mkdir d; touch d/a d/b");
    add(CHANGE_CREATE, "d");
    add(CHANGE_REMOVE_DIR, "d");
    add(CHANGE_UNLINK, "d/a");
    assert_fails_silently();
    plan_fixture_shell("test -e d/a");
    add(CHANGE_UNLINK, "d/b");
    assert_int_equal(deliver(), 0);
    plan_fixture_shell("test $(cat d) = new; test -z \"$(find . -name '.mesh-*')\"");
}

static void a_late_failure_puts_everything_back(void **state)
{
    (void)state;
    char too_long[300] = "made/";
    memset(too_long + strlen(too_long), 'x', 280);
    plan_fixture_shell("mkdir d; printf old >d/a; printf old >b");
    result.out = result.errors = span_of(NULL, 0);
    add(CHANGE_UNLINK, "d/a");
    add(CHANGE_REMOVE_DIR, "d");
    add(CHANGE_REPLACE, "b");
    add(CHANGE_MAKE_DIR, "made");
    add(CHANGE_CREATE, too_long);
    assert_fails_silently();
    plan_fixture_shell("test $(cat d/a b) = oldold; test ! -e made");
}

static void damaged_content_changes_nothing(void **state)
{
    (void)state;
    add(CHANGE_CREATE, "a.o");
    add(CHANGE_CREATE, "a.d");
    result.changes.items[1].content.size--;
    assert_fails_silently();
    plan_fixture_shell("test ! -e a.o");
}

static void malformed_results_are_refused(void **state)
{
    (void)state;
    add(CHANGE_KIND_COUNT, "a.o");
    assert_fails_silently();
    result.changes.items[0].kind = CHANGE_CREATE;
    result.changes.items[0].mode = 04755;
    assert_fails_silently();
    result.changes.items[0].mode = 0644;
    result.exit_status = 256;
    assert_fails_silently();
    result.exit_status = 0;
    add(CHANGE_CREATE, "work/../b.o");
    assert_fails_silently();
}

static void damage_late_in_large_content_changes_nothing(void **state)
{
    (void)state;
    static uint8_t zeros[8 << 20];
    struct buf large = {0};
    compress_block(span_of(zeros, sizeof zeros), COMPRESS_FAST, &large);
    add(CHANGE_CREATE, "work/large.o");
    result.changes.items[0].content = span_of(large.data, large.size - 1);
    assert_fails_silently();
    assert_int_equal(access(plan_fixture_path("work/large.o"), F_OK), -1);
    buf_free(&large);
}

static void only_a_failure_that_comes_of_the_inputs_may_be_cached(void **state)
{
    (void)state;
    static const struct {
        const char *messages;
        uint32_t status;
        bool blames_inputs;
    } cases[] = {
        {"conftest.c:1:10: fatal error: x.h: No such file or directory", 1, true},
        {"undefined reference to `x'\ncollect2: error: ld returned 1 exit status", 1, true},
        {"conftest.c:1:1: error: unknown type name", 4, false},
        {"something went wrong", 1, false},
        {"gcc: fatal error: Killed signal terminated program cc1", 1, false},
        {"fatal error: error writing to /tmp/cc.s: Disk quota exceeded", 1, false},
        {"fatal error: x.h: Too many open files in system", 1, false},
        {"ld: error while loading shared libraries: Error 23\ncollect2: error: ld", 1, false},
        {"ld: final link failed: memory exhausted\ncollect2: error: ld", 1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf messages = {0};
        compress_block(span_of_text(cases[i].messages), COMPRESS_FAST, &messages);
        struct result failure = {.exit_status = cases[i].status, .errors = buf_span(&messages)};
        if (result_blames_inputs(&failure) != cases[i].blames_inputs)
            fail_msg("misjudged: %s", cases[i].messages);
        buf_free(&messages);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_created_file_obeys_the_umask),
        TEST(overwriting_keeps_the_inode_and_replacing_does_not),
        TEST(files_are_unlinked_and_appended_to),
        TEST(moves_keep_their_files_even_in_a_circle),
        TEST(a_file_that_is_not_as_it_was_found_is_left_alone),
        TEST(a_failure_prints_and_appends_nothing),
        TEST(nothing_is_written_through_a_symlink),
        TEST(nothing_is_made_below_a_symlink),
        TEST(a_dir_goes_only_with_all_that_it_holds),
        TEST(a_late_failure_puts_everything_back),
        TEST(damaged_content_changes_nothing),
        TEST(damage_late_in_large_content_changes_nothing),
        TEST(malformed_results_are_refused),
        cmocka_unit_test(only_a_failure_that_comes_of_the_inputs_may_be_cached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
