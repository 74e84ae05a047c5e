#include "base/compress.h"
#include "base/limits.h"
#include "tests/unit/unit.h"
#include "toolchain/action/result_digest.h"

struct file {
    const char *path, *text;
};

static struct result_digest digest_of(struct file file, size_t most_bytes)
{
    struct buf block = {0};
    struct result_digest digest = {0};
    compress_block(span_of_text(file.text), COMPRESS_FAST, &block);
    struct change change = {.path = (char *)file.path, .content = buf_span(&block)};
    struct result result = {.changes = {.items = &change, .count = 1}};
    assert_int_equal(result_digest_make(&digest, &result, most_bytes), 0);
    buf_free(&block);
    return digest;
}

static bool differs(struct file made, struct file claimed, size_t most_bytes)
{
    struct result_digest run = digest_of(made, most_bytes), claim = digest_of(claimed, most_bytes);
    struct strings outputs = strings_borrow((char *[]){"/link/a.o", NULL});
    bool is_different = result_digest_diff(&run, &claim, &outputs);
    result_digest_free(&run);
    result_digest_free(&claim);
    return is_different;
}

static void contents_are_compared_and_past_the_limit_sizes(void **state)
{
    (void)state;
    struct file made = {"/p/a.o", "right"};
    assert_false(differs(made, made, KIB));
    assert_true(differs(made, (struct file){"/p/a.o", "wrong"}, KIB));
    assert_false(differs(made, (struct file){"/p/a.o", "wrong"}, 4));
    assert_true(differs(made, (struct file){"/p/a.o", "padded"}, 4));
}

static void only_an_output_may_not_be_left_out(void **state)
{
    (void)state;
    struct file other = {"/p/a.d", "other"};
    assert_true(differs((struct file){"/p/a.o", "right"}, other, KIB));
    assert_false(differs((struct file){"/p/a.mod", "right"}, other, KIB));
}

static void an_output_may_have_moved_with_a_symlink(void **state)
{
    (void)state;
    struct file made = {"/p/a.o", "right"};
    assert_false(differs(made, (struct file){"/q/a.o", "right"}, KIB));
    assert_true(differs(made, (struct file){"/q/a.o", "wrong"}, KIB));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contents_are_compared_and_past_the_limit_sizes),
        cmocka_unit_test(only_an_output_may_not_be_left_out),
        cmocka_unit_test(an_output_may_have_moved_with_a_symlink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
