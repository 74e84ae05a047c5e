#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/unit.h"

static int enter_scratch(void **state)
{
    char dir[] = "/tmp/mesh-test-XXXXXX";
    if (!mkdtemp(dir))
        return -1;
    *state = mem_copy_text(dir);
    return chdir(dir);
}

static int leave_scratch(void **state)
{
    file_remove_tree(AT_FDCWD, *state);
    free(*state);
    return chdir("/");
}

static void a_replaced_file_has_the_new_content_and_mode(void **state)
{
    (void)state;
    struct buf content = {0};
    struct stat info;
    assert_int_equal(file_replace("key", span_of_text("the old one"), 0644, NULL), 0);
    assert_int_equal(file_replace("key", span_of_text("new"), 0600, NULL), 0);
    assert_int_equal(file_read("key", 3, &content, NULL), 0);
    assert_string_equal(buf_text(&content), "new");
    assert_int_equal(stat("key", &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
    buf_free(&content);
}

static void a_failed_replacement_leaves_no_draft(void **state)
{
    (void)state;
    struct err err;
    assert_int_equal(file_make_dirs("a/b", 0700, NULL), 0);
    assert_int_equal(file_replace("a/b", span_of_text("x"), 0600, &err), -1);
    assert_int_equal(err.number, EISDIR);
    assert_int_equal(rmdir("a/b"), 0);
    assert_int_equal(rmdir("a"), 0);
}

static void reads_are_bounded_and_name_the_file(void **state)
{
    (void)state;
    struct buf content = {0};
    struct err err;
    assert_int_equal(file_read("/dev/zero", 100, &content, &err), -1);
    assert_string_equal(err.text, "/dev/zero: larger than 100 bytes");
    assert_int_equal(file_read("absent", 100, &content, &err), -1);
    assert_int_equal(err.number, ENOENT);
    buf_free(&content);
}

static void one_line_files(void **state)
{
    (void)state;
    char line[8];
    assert_int_equal(file_write_text("value", "1\n", NULL), -1);
    assert_false(file_read_line("value", line, sizeof line));
    assert_int_equal(file_replace("value", span_of_text(""), 0600, NULL), 0);
    assert_int_equal(file_write_text("value", "one\ntwo\n", NULL), 0);
    assert_true(file_read_line("value", line, sizeof line));
    assert_string_equal(line, "one");
}

static void removing_a_tree_follows_no_link(void **state)
{
    (void)state;
    assert_int_equal(file_make_dirs("tree/deep/er", 0700, NULL), 0);
    assert_int_equal(file_make_dirs("kept/inside", 0700, NULL), 0);
    assert_int_equal(symlink("../../kept", "tree/deep/link"), 0);
    file_remove_tree(AT_FDCWD, "tree");
    assert_int_equal(access("tree", F_OK), -1);
    assert_int_equal(access("kept/inside", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_replaced_file_has_the_new_content_and_mode, enter_scratch,
                                        leave_scratch),
        cmocka_unit_test_setup_teardown(a_failed_replacement_leaves_no_draft, enter_scratch,
                                        leave_scratch),
        cmocka_unit_test_setup_teardown(reads_are_bounded_and_name_the_file, enter_scratch,
                                        leave_scratch),
        cmocka_unit_test_setup_teardown(one_line_files, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(removing_a_tree_follows_no_link, enter_scratch,
                                        leave_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
