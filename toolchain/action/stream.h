/* Messages between a generic task's supervisor and its wrapper while it runs. The nodes pass them
 * on unread: upwards with a checkpoint, once that has been checked. */
#pragma once

#include "base/limits.h"
#include "base/schema.h"

#define STREAM_CHUNK (512 * KIB)

/* The numbers are on the wire. */
enum stream_message {
    /* From the supervisor */
    STREAM_OUTPUT = 1, /* the next waits for STREAM_WRITTEN */
    STREAM_WANT_INPUT = 2,
    /* From the wrapper */
    STREAM_WRITTEN = 10,
    STREAM_INPUT = 11,  /* a pipe's data stays unread on the origin meanwhile */
    STREAM_CLOSED = 12, /* nobody reads that output any more */
    STREAM_SIGNAL = 13,
};

/* Both are compressed. */
MESSAGE(stream_output, STREAM_OUTPUT, (struct span, out), (struct span, errors));
/* `taken` is how much of a pipe the task has read, or where in a file to go on. An urgent request
 * is answered at once, if need be with no data. */
MESSAGE(stream_want_input, STREAM_WANT_INPUT, (uint64_t, taken), (bool, urgent));
MESSAGE(stream_input, STREAM_INPUT, (struct span, data), (bool, end));
MESSAGE(stream_closed, STREAM_CLOSED, (uint32_t, fd));
/* `group` if all the task's processes would have had it. */
MESSAGE(stream_signal, STREAM_SIGNAL, (uint32_t, number), (bool, group));
