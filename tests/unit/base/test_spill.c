#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/spill.h"
#include "tests/unit/unit.h"

static char dir[32];

static int setup(void **state)
{
    (void)state;
    strcpy(dir, "/tmp/mesh-spill-XXXXXX");
    spill_set_dir(mkdtemp(dir));
    return 0;
}

/* Fails if a file was left behind. */
static int teardown(void **state)
{
    (void)state;
    return rmdir(dir);
}

static void fill(struct buf *buf, size_t size)
{
    for (size_t at = buf->size; at < size; at += sizeof at)
        buf_append(buf, &at, sizeof at);
}

static void assert_filled(const struct buf *buf, size_t size)
{
    assert_int_equal(buf->size, size);
    for (size_t at = 0; at < size; at += sizeof at)
        assert_true(!memcmp(buf->data + at, &at, sizeof at));
}

static void a_growing_buffer_moves_to_a_file(void **state)
{
    (void)state;
    struct buf buf = {0};
    fill(&buf, BUF_LARGEST_ON_HEAP);
    assert_null(spill_holding(buf_span(&buf)));
    fill(&buf, 5 * BUF_LARGEST_ON_HEAP);
    struct span inner = span_of(buf.data + 1, 1);
    assert_non_null(spill_holding(inner));
    assert_filled(&buf, 5 * BUF_LARGEST_ON_HEAP);
    buf_free(&buf);
    assert_null(spill_holding(inner));
}

static void without_room_a_try_fails_and_a_plain_append_takes_memory(void **state)
{
    (void)state;
    struct buf buf = {0};
    struct err err;
    struct rlimit before;
    buf_reserve(&buf, 2 * BUF_LARGEST_ON_HEAP);
    fill(&buf, 2 * BUF_LARGEST_ON_HEAP);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){buf.capacity, before.rlim_max});
    assert_null(buf_try_reserve(&buf, buf.capacity, &err));
    assert_int_equal(err.number, EFBIG);
    fill(&buf, 5 * BUF_LARGEST_ON_HEAP);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_null(buf.spill);
    assert_filled(&buf, 5 * BUF_LARGEST_ON_HEAP);
    buf_free(&buf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_growing_buffer_moves_to_a_file),
        cmocka_unit_test(without_room_a_try_fails_and_a_plain_append_takes_memory),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
