#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/limits.h"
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

static int gather(void *out, struct span piece, struct err *err)
{
    return buf_try_append(out, piece, err);
}

static void a_file_is_packed_and_unpacked_in_pieces(void **state)
{
    (void)state;
    struct buf content = {0}, block = {0}, whole = {0}, streamed = {0};
    for (uint32_t i = 0, noise = 1; i < 300000; i++, noise = noise * 1103515245 + 12345)
        buf_append(&content, i < 200000 ? (void *)&noise : "same", 4);
    int fd = memfd_create("content", 0);
    assert_int_equal(pwrite(fd, content.data, content.size, 0), content.size);
    assert_int_equal(compress_fd(fd, content.size + 1, COMPRESS_FAST, &block, NULL), -1);
    block.size = 0;
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(compress_fd(fd, content.size, COMPRESS_FAST, &block, NULL), 0);
    assert_int_equal(decompress_block(buf_span(&block), content.size, &whole, NULL), 0);
    assert_int_equal(decompress_stream(buf_span(&block), content.size, gather, &streamed, NULL), 0);
    assert_true(span_equal(buf_span(&whole), buf_span(&content)));
    assert_true(span_equal(buf_span(&streamed), buf_span(&content)));
    close(fd);
    buf_free(&content);
    buf_free(&block);
    buf_free(&whole);
    buf_free(&streamed);
}

static void a_stream_must_be_whole_and_within_its_bound(void **state)
{
    (void)state;
    struct buf block = {0};
    compress_block(span_of(plain, sizeof plain), COMPRESS_FAST, &block);
    assert_int_equal(decompress_stream(buf_span(&block), sizeof plain - 1, NULL, NULL, NULL), -1);
    for (size_t size = 0; size < block.size; size++)
        assert_int_equal(
            decompress_stream(span_of(block.data, size), sizeof plain, NULL, NULL, NULL), -1);
    assert_int_equal(decompress_stream(buf_span(&block), sizeof plain, NULL, NULL, NULL), 0);
    buf_append(&block, "x", 1);
    assert_int_equal(decompress_stream(buf_span(&block), sizeof plain, NULL, NULL, NULL), -1);
    buf_free(&block);
}

static void a_search_finds_text_across_any_boundary(void **state)
{
    (void)state;
    static const char *const texts[] = {"absent", "needle", NULL};
    const size_t size = 300 * KIB;
    for (size_t boundary = 16 * KIB; boundary <= 256 * KIB; boundary *= 2) {
        for (size_t at = boundary - 7; at <= boundary + 1; at++) {
            uint8_t *bytes = mem_new(size);
            struct buf block = {0};
            bytes[0] = 'n';
            memcpy(bytes + at, texts[1], strlen(texts[1]) + 1);
            compress_block(span_of(bytes, size), COMPRESS_FAST, &block);
            assert_int_equal(decompress_search(buf_span(&block), size, texts), 2);
            assert_int_equal(decompress_search(buf_span(&block), size - 1, texts) & 3, 3);
            buf_free(&block);
            free(bytes);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_unpacks_after_what_the_buffer_holds),
        cmocka_unit_test(an_empty_block_unpacks),
        cmocka_unit_test(large_and_damaged_blocks_add_nothing),
        cmocka_unit_test(a_file_is_packed_and_unpacked_in_pieces),
        cmocka_unit_test(a_stream_must_be_whole_and_within_its_bound),
        cmocka_unit_test(a_search_finds_text_across_any_boundary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
