#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/hashmap.h"
#include "tests/unit/unit.h"

static void a_buffer_grows_and_drops_its_front(void **state)
{
    (void)state;
    struct buf buf = {0};
    assert_string_equal(buf_text(&buf), "");
    buf_append(&buf, NULL, 0);
    buf_printf(&buf, "%5000d", 42);
    buf_append(&buf, "!", 1);
    buf_drop_front(&buf, 4998);
    assert_string_equal(buf_text(&buf), "42!");
    assert_true(span_equal(buf_span(&buf), span_of_text("42!")));
    assert_false(span_equal(buf_span(&buf), span_of_text("42")));
    buf_free(&buf);
    assert_true(span_equal(buf_span(&buf), span_of_text("")));
}

static void a_vector_fills_a_gap_with_its_last_item(void **state)
{
    (void)state;
    VEC(int) numbers = {0};
    for (int i = 0; i < 100; i++)
        VEC_PUSH(numbers, i);
    VEC_SWAP_REMOVE(numbers, 3);
    assert_int_equal(numbers.count, 99);
    assert_int_equal(numbers.items[3], 99);
    assert_int_equal(numbers.items[98], 98);
    free(numbers.items);
}

static void a_table_agrees_with_an_array(void **state)
{
    (void)state;
    enum {
        KEYS = 500,
        STEPS = 20000
    };
    static char values[STEPS];
    void *model[KEYS] = {0};
    struct hashmap table = {0};
    unsigned seed = 1;
    size_t count = 0;
    for (size_t step = 0; step < STEPS; step++) {
        int number = rand_r(&seed) % KEYS;
        struct span key = span_of(&number, sizeof number);
        void *before = model[number], *after = rand_r(&seed) % 3 ? &values[step] : NULL;
        assert_ptr_equal(hashmap_get(&table, key), before);
        void *replaced = after ? hashmap_put(&table, key, after) : hashmap_remove(&table, key);
        assert_ptr_equal(replaced, before);
        model[number] = after;
        count = count + (after != NULL) - (before != NULL);
        assert_int_equal(table.count, count);
    }
    hashmap_free(&table, NULL);
}

static void count_release(void *value)
{
    ++*(int *)value;
}

static void a_table_releases_each_value_once(void **state)
{
    (void)state;
    struct hashmap table = {0};
    int releases = 0;
    for (size_t size = 0; size < 3; size++)
        hashmap_put(&table, span_of("\0\0", size), &releases);
    hashmap_free(&table, count_release);
    assert_int_equal(releases, 3);
    assert_null(hashmap_get(&table, span_of_text("")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_grows_and_drops_its_front),
        cmocka_unit_test(a_vector_fills_a_gap_with_its_last_item),
        cmocka_unit_test(a_table_agrees_with_an_array),
        cmocka_unit_test(a_table_releases_each_value_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
