/* Frames, msgpack, compressed blocks and text. */
#include "base/compress.h"
#include "base/frame.h"
#include "base/json.h"
#include "base/limits.h"
#include "tests/fuzz/fuzz.h"

static void seed_message(struct buf *out)
{
    struct wire_out root = wire_begin_message(out, 7);
    wire_put_text(&root, "text", "words");
    wire_put_int(&root, "number", -70000);
    struct wire_out list = wire_put_array(&root, "list");
    wire_put_text(&list, NULL, "item");
    struct wire_out inner = wire_put_map(&root, "map");
    wire_put_bool(&inner, "flag", true);
}

static bool run_message(const wire_value *map, struct buf *again)
{
    char text[8];
    struct strings list = {0};
    span_to_text(wire_as_bytes(wire_get(map, "text")), text, sizeof text);
    wire_as_strings(wire_get(map, "list"), &list, 4);
    assert(list.count <= 4);
    struct wire_out root = wire_begin(again);
    wire_put_uint(&root, "t", wire_type(map));
    wire_put_text(&root, "text", text);
    wire_put_int(&root, "number", wire_as_int(wire_get(map, "number")));
    wire_put_strings(&root, "list", &list);
    struct wire_out inner = wire_put_map(&root, "map");
    wire_put_bool(&inner, "flag", wire_as_bool(wire_get(wire_get(map, "map"), "flag")));
    strings_free(&list);
    return true;
}

static void seed_frames(struct buf *out)
{
    frame_append(out, span_of_text("one"));
    frame_append(out, span_of_text(""));
}

static bool run_frames(struct span input, struct buf *again)
{
    struct span rest = input, message;
    while (frame_take(&rest, KIB, &message, NULL) > 0) {
        assert(message.size <= KIB);
        frame_append(again, message);
    }
    assert(span_equal(buf_span(again), span_of(input.data, input.size - rest.size)));
    return !rest.size;
}

static void seed_block(struct buf *out)
{
    compress_block(span_of_text("again and again and again and again"), COMPRESS_FAST, out);
}

static bool run_block(struct span input, struct buf *again)
{
    struct buf bytes = {0};
    bool is_accepted = !decompress_block(input, 64 * KIB, &bytes, NULL);
    assert(bytes.size <= 64 * KIB);
    decompress_stream(input, 64 * KIB, NULL, NULL, NULL);
    if (is_accepted)
        compress_block(buf_span(&bytes), COMPRESS_FAST, again);
    buf_free(&bytes);
    return is_accepted;
}

static bool run_text(struct span input, struct buf *again)
{
    struct buf json = {0};
    char *text = fuzz_text(input);
    json_t *list = json_array();
    json_put_text(list, NULL, text);
    json_finish(list, &json);
    for (size_t i = 0; i + 1 < json.size; i++)
        assert(json.data[i] >= ' ' && json.data[i] < 0x80);
    text_make_printable(text);
    fuzz_check_printable(text);
    buf_printf(again, "%s", text);
    buf_free(&json);
    free(text);
    return true;
}

const struct parser fuzz_wire[] = {
    {"message", .run_map = run_message, .seed = seed_message},
    {"frames", run_frames, .seed = seed_frames},
    {"block", run_block, .seed = seed_block},
    {"text", run_text, .sample = "caf\xc3\xa9 \033[1m\"\\ \xf0\x9f\x99\x82\n"},
    {0},
};
