#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/frame.h"
#include "tests/unit/unit.h"

static void a_frame_is_taken_only_when_whole(void **state)
{
    (void)state;
    struct buf bytes = {0};
    struct span message;
    frame_append(&bytes, span_of_text("hello"));
    assert_memory_equal(bytes.data, "\0\0\0\5hello", 9);
    for (size_t size = 0; size < bytes.size; size++) {
        struct span part = span_of(bytes.data, size);
        assert_int_equal(frame_take(&part, 5, &message, NULL), 0);
        assert_int_equal(part.size, size);
    }
    frame_append(&bytes, span_of_text(""));
    struct span stream = buf_span(&bytes);
    assert_int_equal(frame_take(&stream, 5, &message, NULL), 1);
    assert_true(span_equal(message, span_of_text("hello")));
    assert_int_equal(frame_take(&stream, 5, &message, NULL), 1);
    assert_int_equal(message.size + stream.size, 0);
    buf_free(&bytes);
}

static void a_large_claim_is_refused_before_its_bytes_come(void **state)
{
    (void)state;
    struct span stream = span_of("\0\0\0\6", FRAME_HEADER), message;
    struct err err;
    assert_int_equal(frame_take(&stream, 5, &message, &err), -1);
    assert_non_null(strstr(err.text, "limit"));
}

static void frames_cross_a_socket_until_it_closes(void **state)
{
    (void)state;
    struct buf message = {0};
    struct err err;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(frame_send(ends[0], span_of_text("first"), NULL), 0);
    assert_int_equal(frame_send(ends[0], span_of_text("two"), NULL), 0);
    assert_int_equal(write(ends[0], "\0\0\0\5cut", 7), 7);
    close(ends[0]);
    assert_int_equal(frame_receive(ends[1], 5, &message, NULL), 0);
    assert_int_equal(frame_receive(ends[1], 5, &message, NULL), 0);
    assert_string_equal(buf_text(&message), "two");
    assert_int_equal(frame_receive(ends[1], 5, &message, &err), -1);
    assert_non_null(strstr(err.text, "closed"));
    assert_int_equal(frame_send(ends[1], span_of_text("late"), &err), -1);
    assert_int_equal(err.number, EPIPE);
    close(ends[1]);
    buf_free(&message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_taken_only_when_whole),
        cmocka_unit_test(a_large_claim_is_refused_before_its_bytes_come),
        cmocka_unit_test(frames_cross_a_socket_until_it_closes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
