/* Sends a lender the files that it asked for, no faster than its connection takes them. */
#pragma once

#include "node/net/channel.h"
#include "toolchain/files/feed.h"

/* Zero it to start. */
struct upload {
    VEC(uint32_t) ids;
    size_t next;
    bool is_open; /* ids[next] is partly sent */
    int fd;
    uint64_t left;
};

/* False if more is asked for than a lender could need. */
bool upload_add(struct upload *upload, const wire_value *ids);
/* Call it again whenever the channel has drained. */
void upload_pump(struct upload *upload, const struct feed *feed, struct channel *channel);
void upload_free(struct upload *upload);
