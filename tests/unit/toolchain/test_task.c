#include <string.h>

#include "base/limits.h"
#include "tests/unit/unit.h"
#include "toolchain/action/task.h"

static int carry(const struct task *task, struct task *copy)
{
    struct buf bytes = {0};
    struct wire_doc doc;
    struct wire_out message = wire_begin(&bytes);
    wire_put_text(&message, "from a later release", "ignored");
    task_write(task, &message);
    assert_int_equal(wire_parse(&doc, buf_span(&bytes), NULL), 0);
    int status = task_read(copy, &doc.root, NULL);
    wire_doc_free(&doc);
    buf_free(&bytes);
    return status;
}

static void a_task_is_read_back_whole(void **state)
{
    (void)state;
    char *argv[] = {"cc", "", "\xff\n"}, *env[] = {"A=b"};
    struct task copy, task = {.program = "../cc",
                              .cwd = "/a b",
                              .argv = {argv, 3, 3},
                              .env = {env, 1, 1},
                              .umask = 027,
                              .terminals = {[1] = {true, 0, 0}, [2] = {true, 80, 24}},
                              .output_is_merged = true};
    assert_int_equal(carry(&task, &copy), 0);
    assert_string_equal(copy.program, "../cc");
    assert_string_equal(copy.cwd, "/a b");
    assert_int_equal(copy.argv.count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_string_equal(copy.argv.items[i], argv[i]);
    assert_string_equal(strings_value(&copy.env, "A"), "b");
    assert_true(copy.umask == 027 && copy.output_is_merged);
    assert_true(!copy.terminals[0].is_terminal && copy.terminals[1].is_terminal);
    assert_true(copy.terminals[2].columns == 80 && copy.terminals[2].rows == 24);
    task_free(&copy);
}

static void malformed_tasks_are_refused(void **state)
{
    (void)state;
    static char huge[LIMIT_COMMAND];
    memset(huge, 'x', sizeof huge - 1);
    char *argv[] = {"cc", huge};
    const struct task bad[] = {
        {.program = "", .cwd = "/", .argv = {argv, 1, 1}},
        {.program = huge, .cwd = "/", .argv = {argv, 1, 1}},
        {.program = "cc", .cwd = "a", .argv = {argv, 1, 1}},
        {.program = "cc", .cwd = "/a/..", .argv = {argv, 1, 1}},
        {.program = "cc", .cwd = "/"},
        {.program = "cc", .cwd = "/", .argv = {argv, 2, 2}},
    };
    struct task copy;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(carry(&bad[i], &copy), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_is_read_back_whole),
        cmocka_unit_test(malformed_tasks_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
