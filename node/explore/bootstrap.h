/* What a remote node is told as it starts: on its standard input, or in a file that it deletes. */
#pragma once

#include "base/address.h"
#include "base/wire.h"
#include "crypto/mesh_key.h"

#define BOOTSTRAP_ADDRESSES 8
#define BOOTSTRAP_MOST_BYTES (4 * KIB)

struct bootstrap_params {
    struct mesh_key key;                           /* for this remote node alone */
    uint32_t slots, memory_mb;                     /* 0: what the host or the job has */
    struct address addresses[BOOTSTRAP_ADDRESSES]; /* where a job calls back */
    size_t address_count;
};

/* Appends one frame. */
void bootstrap_params_write(const struct bootstrap_params *params, struct buf *out);
/* Reads that frame, and no byte more. */
int bootstrap_params_read(struct bootstrap_params *params, int fd, struct err *err);
