/* Linked into mesh in place of two functions, this makes a lender that lies as $LIE says:
 * "bytes" changes its files, "nothing" leaves them out, "blind" claims to have observed nothing,
 * and "signature" signs another result than it sends. */
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "node/lender/state.h"
#include "node/proto/result_signature.h"
#include "toolchain/action/result.h"
#include "toolchain/inputs/observations.h"

void honest_finish(struct lease *lease,
                   const struct supervisor_result *reply) __asm__("__real_lease_finish");
void lying_finish(struct lease *lease,
                  const struct supervisor_result *reply) __asm__("__wrap_lease_finish");
struct signature honest_sign(const struct signed_result *signed_result,
                             const struct identity *lender) __asm__("__real_result_signature_make");
struct signature lying_sign(const struct signed_result *signed_result,
                            const struct identity *lender) __asm__("__wrap_result_signature_make");

static bool tells(const char *lie)
{
    const char *chosen = getenv("LIE");
    return chosen && !strcmp(chosen, lie);
}

static void forge(struct span honest, struct buf *forged)
{
    struct wire_doc doc;
    struct result result;
    struct buf content = {0};
    if (wire_parse(&doc, honest, NULL) || result_read(&result, &doc.root, NULL))
        abort();
    compress_block(span_of_text("forged"), COMPRESS_FAST, &content);
    for (size_t i = 0; i < result.changes.count; i++)
        result.changes.items[i].content = buf_span(&content);
    struct wire_out out = wire_begin(forged);
    result_write(tells("nothing") ? &(struct result){0} : &result, &out);
    buf_free(&content);
    result_free(&result);
    wire_doc_free(&doc);
}

void lying_finish(struct lease *lease, const struct supervisor_result *reply)
{
    struct supervisor_result lie = *reply;
    struct buf forged = {0};
    if (tells("bytes") || tells("nothing")) {
        forge(reply->result, &forged);
        lie.result = buf_span(&forged);
    } else if (tells("blind")) {
        observations_pack(&(struct observations){0}, &forged);
        lie.observations = buf_span(&forged);
    }
    honest_finish(lease, &lie);
    buf_free(&forged);
}

struct signature lying_sign(const struct signed_result *signed_result,
                            const struct identity *lender)
{
    struct signed_result signed_for = *signed_result;
    if (tells("signature"))
        signed_for.result = span_of_text("another result");
    return honest_sign(&signed_for, lender);
}
