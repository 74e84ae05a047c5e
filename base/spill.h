/* Storage for large buffers: unlinked files, mapped. The kernel can write their pages out and take
 * them back, which without swap it cannot do with the heap's. For the main thread only. */
#pragma once

#include <sys/queue.h>

#include "base/buf.h"

struct spill {
    LIST_ENTRY(spill) link;
    int fd;
    uint8_t *data;
    size_t size;
};

/* Until this is called, all of a process's buffers are on the heap. */
void spill_set_dir(const char *dir);
bool spill_is_enabled(void);

/* Both claim the disk's blocks, so that no later store to the mapping finds it full. */
struct spill *spill_new(size_t size, struct err *err);
/* The data may move. After a failure it is as it was. */
int spill_grow(struct spill *spill, size_t size, struct err *err);
void spill_free(struct spill *spill);
/* The one that holds these bytes, or NULL. */
const struct spill *spill_holding(struct span bytes);
