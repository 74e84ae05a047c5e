#include "node/control/payload.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/schema.h"
#include "base/spill.h"

RECORD(payload_range, (uint64_t, offset, .max = UINT32_MAX), (uint64_t, size, .max = UINT32_MAX));

int payload_put(struct wire_out *message, const char *key, struct span bytes)
{
    const struct spill *spill = spill_holding(bytes);
    if (!spill) {
        wire_put_bytes(message, key, bytes);
        return -1;
    }
    struct wire_out range = wire_put_map(message, key);
    WIRE_PUT(&range, payload_range, .offset = (uint64_t)(bytes.data - spill->data),
             .size = bytes.size);
    return spill->fd;
}

int payload_open(struct payload *payload, const wire_value *value, int fd, struct err *err)
{
    struct payload_range range = WIRE_READ(payload_range, value);
    uint64_t end = range.offset + range.size;
    struct stat file;
    *payload = (struct payload){.bytes = wire_as_bytes(value)};
    if (!range.size)
        return 0;
    if (fstat(fd, &file) || end > (uint64_t)file.st_size)
        return err_set(err, "the node's file with the result did not arrive");
    uint8_t *mapping = mmap(NULL, end, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return err_system(err, "cannot map the node's file");
    *payload = (struct payload){span_of(mapping + range.offset, range.size), mapping, end};
    return 0;
}

void payload_close(struct payload *payload)
{
    if (payload->mapping)
        munmap(payload->mapping, payload->mapped_size);
    *payload = (struct payload){0};
}
