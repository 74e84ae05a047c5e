/* A compiler's command as the predictor and the node tell each other of it. */
#pragma once

#include "base/wire.h"
#include "crypto/hash.h"

/* Owns its strings. */
struct invocation {
    char *cwd;     /* clean, and free of symlinks */
    char *program; /* what argv[0] is found as; empty if it is not */
    struct strings argv;
    struct strings assignments; /* NAME=VALUE, as written before the command */
    bool is_silenced;           /* both of its outputs go to /dev/null */
};

void invocation_write(const struct invocation *invocation, struct wire_out *message);
/* False, leaving nothing to free, if it is malformed or too long. */
bool invocation_read(struct invocation *invocation, const wire_value *message);
/* The same as frames in a stream. invocation_take passes over malformed ones, and returns false
 * when no whole frame is left. */
void invocation_append(const struct invocation *invocation, struct buf *stream);
void invocation_send(const struct invocation *invocation, int fd);
bool invocation_take(struct span *stream, struct invocation *invocation);
void invocation_free(struct invocation *invocation);
/* About how much memory it takes. */
size_t invocation_size(const struct invocation *invocation);
/* The same for two runs of one command in one directory. */
struct hash invocation_id(const char *cwd, const struct strings *argv);
