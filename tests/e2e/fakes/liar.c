/* Linked into mesh in place of two functions, this makes a lender that lies as $LIE says:
 * "bytes" changes its files, "nothing" leaves them out, "blind" claims to have observed nothing,
 * and "signature" signs another outcome than it sends. */
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "node/lender/lease.h"
#include "node/proto/result_signature.h"
#include "toolchain/action/result.h"
#include "toolchain/inputs/observations.h"

void honest_finish(struct lease *lease, const wire_value *reply) __asm__("__real_hold_finish");
void lying_finish(struct lease *lease, const wire_value *reply) __asm__("__wrap_hold_finish");
struct signature honest_sign(const struct signed_result *signed_result,
                             const struct identity *lender) __asm__("__real_attestation_sign");
struct signature lying_sign(const struct signed_result *signed_result,
                            const struct identity *lender) __asm__("__wrap_attestation_sign");

static bool tells(const char *lie)
{
    const char *chosen = getenv("LIE");
    return chosen && !strcmp(chosen, lie);
}

static void replace(const wire_value *reply, const char *key, const struct buf *bytes)
{
    wire_value *field = (wire_value *)wire_get(reply, key);
    field->via.bin = (msgpack_object_bin){(uint32_t)bytes->size, (const char *)bytes->data};
}

static void forge(const wire_value *reply, struct buf *forged)
{
    struct wire_doc doc;
    struct result result;
    struct buf content = {0};
    if (wire_parse(&doc, wire_bytes(reply, "outcome"), NULL) ||
        result_read(&result, &doc.root, NULL))
        abort();
    compress_block(span_of_text("forged"), COMPRESS_FAST, &content);
    for (size_t i = 0; i < result.changes.count; i++)
        result.changes.items[i].content = buf_span(&content);
    struct wire_out out = wire_begin(forged);
    result_write(tells("nothing") ? &(struct result){0} : &result, &out);
    replace(reply, "outcome", forged);
    buf_free(&content);
    result_free(&result);
    wire_doc_free(&doc);
}

void lying_finish(struct lease *lease, const wire_value *reply)
{
    struct buf forged = {0};
    if (tells("bytes") || tells("nothing"))
        forge(reply, &forged);
    if (tells("blind")) {
        observations_pack(&(struct observations){0}, &forged);
        replace(reply, "seen", &forged);
    }
    honest_finish(lease, reply);
    buf_free(&forged);
}

struct signature lying_sign(const struct signed_result *signed_result,
                            const struct identity *lender)
{
    struct signed_result signed_for = *signed_result;
    if (tells("signature"))
        signed_for.result = span_of_text("another outcome");
    return honest_sign(&signed_for, lender);
}
