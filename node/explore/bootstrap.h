/* What an outpost is told as it starts: on its standard input, or in a file that it deletes. */
#pragma once

#include "base/address.h"
#include "base/wire.h"
#include "crypto/mesh_key.h"

#define ORDERS_ADDRESSES 8
#define ORDERS_MOST_BYTES (4 * KIB)

struct orders {
    struct mesh_key key;                        /* for this outpost alone */
    uint32_t slots, memory_mb;                  /* 0: what the host or the job has */
    struct address addresses[ORDERS_ADDRESSES]; /* where a job calls back */
    size_t address_count;
};

/* Appends one frame. */
void orders_write(const struct orders *orders, struct buf *out);
/* Reads that frame, and no byte more. */
int orders_read(struct orders *orders, int fd, struct err *err);
