/* Join codes, key files and what a node stores. Checksums are put right, to get past them. */
#include "base/file.h"
#include "base/path.h"
#include "crypto/hash.h"
#include "node/cluster/join_code.h"
#include "node/cluster/saved_state.h"
#include "node/config/overrides.h"
#include "tests/fuzz/fuzz.h"

static const struct mesh_key key = {{1, 2, 3}};

static void seed_code(struct buf *out)
{
    struct join_code code = {.is_guest = true, .addresses = {fuzz_address}, .address_count = 1};
    ticket_issue(&code.ticket, &key, "ada", 2000000000);
    join_code_write(&code, out);
}

static bool run_code(struct span input, struct buf *again)
{
    struct join_code code;
    char *text = fuzz_text(input);
    bool is_accepted = !join_code_read(&code, text, NULL);
    if (is_accepted)
        join_code_write(&code, again);
    free(text);
    return is_accepted;
}

static void seed_code_body(struct buf *out)
{
    struct buf label = {0};
    struct ticket ticket;
    ticket_issue(&ticket, &key, "ada", 2000000000);
    ticket_write_label(&ticket, &label);
    buf_append(out, "\1", 1);
    buf_append(out, ticket.secret, sizeof ticket.secret);
    buf_append(out, &(uint8_t){(uint8_t)label.size}, 1);
    buf_append(out, label.data, label.size);
    buf_append(out, "\6\177\0\0\1\30\346", 7);
    buf_free(&label);
}

static bool run_code_body(struct span input, struct buf *again)
{
    uint8_t bytes[256] = {0};
    size_t size = 2 + MIN_OF(input.size, 249);
    bytes[0] = (uint8_t)(size + 4);
    bytes[1] = (uint8_t)~bytes[0];
    memcpy(bytes + 2, input.data, size - 2);
    struct hash sum = hash_bytes(span_of(bytes, size));
    memcpy(bytes + size, &sum, 4);
    struct buf text = {0}, written = {0};
    buf_printf(&text, "mesh1-");
    for (size_t bit = 0; bit < 8 * (size + 4); bit += 5) {
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | bytes[bit / 8 + 1];
        buf_append(&text, &"0123456789abcdefghjkmnpqrstvwxyz"[pair >> (11 - bit % 8) & 31], 1);
    }
    bool is_accepted = run_code(buf_span(&text), &written);
    buf_free(&text);
    buf_free(&written);
    return is_accepted;
}

static void seed_key(struct buf *out)
{
    key_text_write(&key, out);
}

static bool run_key(struct span input, struct buf *again)
{
    struct mesh_key read;
    if (key_file_read(&read, fuzz_file("key", input), NULL))
        return false;
    key_text_write(&read, again);
    return true;
}

static void take_file(const char *name, struct buf *out)
{
    char *path = path_join(fuzz_dir(), name);
    file_read(path, MIB, out, NULL);
    free(path);
}

static void seed_membership(struct buf *out)
{
    struct saved_state saved = {.key = key, .state = {true, true, 3, 9000, {7}, 1}};
    saved_state_add_contact(&saved, &fuzz_address);
    saved_state_save(&saved, fuzz_dir(), NULL);
    take_file("membership", out);
    out->size -= sizeof(struct hash);
}

static bool run_membership(struct span input, struct buf *again)
{
    struct saved_state saved;
    struct buf bytes = {0};
    struct hash sum = hash_bytes(input);
    buf_append(&bytes, input.data, input.size);
    buf_append(&bytes, &sum, sizeof sum);
    fuzz_file("membership", buf_span(&bytes));
    buf_free(&bytes);
    int status = saved_state_load(&saved, fuzz_dir(), NULL);
    assert(status && saved.contact_count <= SAVED_CONTACTS &&
           saved.state.network_count <= CLUSTER_STATE_NETWORKS);
    return status > 0;
}

static void seed_choices(struct buf *out)
{
    struct overrides choices = {.has_policy = true, .replaced = "shared"};
    overrides_pause(&choices, 1000, 3600);
    overrides_save(&choices, fuzz_dir(), NULL);
    take_file("choices", out);
}

static bool run_choices(struct span input, struct buf *again)
{
    struct overrides choices;
    struct err err;
    fuzz_file("choices", input);
    int status = overrides_load(&choices, fuzz_dir(), &err);
    assert(choices.is_unreadable == (status != 0));
    assert(!status || (!choices.pause_count && !choices.has_policy));
    overrides_pause_seconds(&choices);
    return !status;
}

const struct parser fuzz_keys[] = {
    {"code", run_code, .seed = seed_code},
    {"code-body", run_code_body, .seed = seed_code_body},
    {"key", run_key, .seed = seed_key},
    {"membership", run_membership, .seed = seed_membership},
    {"choices", run_choices, .seed = seed_choices},
    {0},
};
