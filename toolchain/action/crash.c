#include "toolchain/action/crash.h"

#include "base/compress.h"
#include "base/limits.h"

#define LONGEST_SEARCHED (4 * MIB)

/* gcc and clang outlive the passes that they start, and exit as they do for a syntax error. */
static const char *const signs[] = {
    "signal terminated program", "internal compiler error",      "terminated with signal",
    "unable to execute command", "command failed due to signal", "PLEASE submit a bug report",
    "out of memory allocating",  "virtual memory exhausted",     "LLVM ERROR: out of memory",
    "Cannot allocate memory",    "failed to map segment",        "No space left on device",
};

const char *crash_sign_in(struct span messages)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (span_holds(messages, signs[i]))
            return signs[i];
    return NULL;
}

static const char *find_sign(struct span block)
{
    struct buf text = {0};
    const char *found = NULL;
    if (block.size && !decompress_block(block, LONGEST_SEARCHED, &text, NULL))
        found = crash_sign_in(buf_span(&text));
    buf_free(&text);
    return found;
}

const char *crash_sign(const struct result *result)
{
    if (!result->exit_status)
        return NULL;
    const char *sign = find_sign(result->errors);
    return sign ? sign : find_sign(result->out);
}
