/* Why a command ran locally. Programs decide by the code; the text is for people. */
#pragma once

#include "base/limits.h"
#include "base/mem.h"

/* The numbers are stored in the build log, and sent. */
enum reason_code {
    REASON_NONE,
    REASON_COMMAND, /* it is of a kind that never runs remotely, or did something that cannot */
    REASON_LINK,
    REASON_CLOCK,
    REASON_ULIMIT,
    REASON_CONTAINER,
    REASON_FORBIDDEN,
    REASON_ERRORS, /* the command itself failed */
    REASON_UNSTABLE_INPUT,
    REASON_VERIFYING,
    REASON_FREE_CORE,
    REASON_COMPILED_AHEAD,
    REASON_NO_PEER,
    REASON_PEERS_UNUSABLE,
    REASON_PEERS_BUSY,
    REASON_PEER_SLOW,
    REASON_PEER_FAULT,
    REASON_ARCHITECTURE,
    REASON_PROCESSOR,
    REASON_MEMORY,
    REASON_DISK,
    REASON_UNACCEPTED,
    REASON_COUNT,
};

struct reason {
    enum reason_code code;
    char text[LIMIT_REASON]; /* printable */
};

/* With the code's usual text. */
struct reason reason_of(enum reason_code code);
struct reason reason_format(enum reason_code code, const char *format, ...) PRINTF_LIKE(2, 3);
/* What the user could do about it. */
const char *reason_advice(enum reason_code code);
