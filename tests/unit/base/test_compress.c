#include <string.h>

#include "base/compress.h"
#include "tests/unit/unit.h"

static const uint8_t plain[10000] = "text, then zeros";

static void a_block_unpacks_after_what_the_buffer_holds(void **state)
{
    (void)state;
    struct buf block = {0}, out = {0};
    compress_block(span_of(plain, sizeof plain), COMPRESS_FAST, &block);
    assert_in_range(block.size, 1, 100);
    compress_release();
    buf_append(&out, ">", 1);
    assert_int_equal(decompress_block(buf_span(&block), sizeof plain, &out, NULL), 0);
    assert_int_equal(out.size, 1 + sizeof plain);
    assert_memory_equal(out.data + 1, plain, sizeof plain);
    buf_free(&block);
    buf_free(&out);
}

static void an_empty_block_unpacks(void **state)
{
    (void)state;
    struct buf block = {0}, out = {0};
    compress_block(span_of(NULL, 0), COMPRESS_FAST, &block);
    assert_int_equal(decompress_block(buf_span(&block), 0, &out, NULL), 0);
    assert_int_equal(out.size, 0);
    buf_free(&block);
    buf_free(&out);
}

static void large_and_damaged_blocks_add_nothing(void **state)
{
    (void)state;
    struct buf block = {0}, out = {0};
    compress_block(span_of(plain, sizeof plain), COMPRESS_FAST, &block);
    assert_int_equal(decompress_block(buf_span(&block), sizeof plain - 1, &out, NULL), -1);
    assert_int_equal(out.capacity, 0);
    for (size_t size = 0; size < block.size; size++)
        assert_int_equal(decompress_block(span_of(block.data, size), sizeof plain, &out, NULL), -1);
    assert_int_equal(out.size, 0);
    buf_free(&block);
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_unpacks_after_what_the_buffer_holds),
        cmocka_unit_test(an_empty_block_unpacks),
        cmocka_unit_test(large_and_damaged_blocks_add_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
