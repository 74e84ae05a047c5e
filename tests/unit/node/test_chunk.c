#include "tests/unit/unit.h"

#include "base/spill.h"
#include "node/io/chunk.h"

#define LARGEST 10

static int add(struct chunk_reader *reader, uint64_t id, uint64_t size, const char *data)
{
    struct chunk chunk = {.id = id, .size = size, .data = span_of_text(data)};
    return chunk_reader_add(reader, &chunk, LARGEST, NULL);
}

static void chunks_must_add_up_to_the_stated_size(void **state)
{
    (void)state;
    struct chunk_reader reader = {0};
    assert_int_equal(add(&reader, 1, LARGEST + 1, "abc"), -1);
    assert_null(reader.bytes.data);
    assert_int_equal(add(&reader, 1, 5, "abc"), 0);
    assert_int_equal(add(&reader, 2, 5, "de"), -1);
    assert_int_equal(add(&reader, 1, 6, "de"), -1);
    assert_int_equal(add(&reader, 1, 5, "def"), -1);
    assert_int_equal(add(&reader, 1, 5, ""), -1);
    assert_int_equal(add(&reader, 1, 5, "de"), 1);
    assert_int_equal(add(&reader, 1, 5, "f"), -1);
    assert_string_equal(buf_text(&reader.bytes), "abcde");
    chunk_reader_clear(&reader);
}

static void without_disk_space_the_chunks_are_only_counted(void **state)
{
    (void)state;
    struct chunk_reader reader = {0};
    struct chunk chunk = {.size = 2 * BUF_LARGEST_ON_HEAP, .data = span_of_text("abc")};
    struct err why = {0};
    spill_set_dir("/nonexistent");
    assert_int_equal(chunk_reader_add(&reader, &chunk, chunk.size, &why), 0);
    assert_true(reader.discards && why.text[0]);
    assert_int_equal(reader.received, 3);
    assert_null(reader.bytes.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_must_add_up_to_the_stated_size),
        cmocka_unit_test(without_disk_space_the_chunks_are_only_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
