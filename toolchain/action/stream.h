/* Messages between a general task's supervisor and its wrapper while it runs. The nodes pass them
 * on unread: upwards with a checkpoint, once that has been checked. */
#pragma once

#include "base/limits.h"

#define STREAM_CHUNK (512 * KIB)

/* The numbers travel. */
enum stream_message {
    /* From the supervisor */
    STREAM_OUTPUT = 1, /* "out" and "errors", compressed. The next waits for STREAM_WRITTEN. */
    /* "taken": how much of a pipe the task has read, or where in a file to go on. If it is
     * "urgent" it is answered at once, if need be with no data. */
    STREAM_WANT_INPUT = 2,

    /* From the wrapper */
    STREAM_WRITTEN = 10,
    STREAM_INPUT = 11,  /* "data", and "end" at the end. A pipe's stays unread at home meanwhile. */
    STREAM_CLOSED = 12, /* "fd": nobody reads that output any more */
    STREAM_SIGNAL = 13, /* "number", and "group" if all the task's processes would have had it */
};
