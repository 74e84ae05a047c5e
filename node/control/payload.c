#include "node/control/payload.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/spill.h"

int payload_put(struct wire_out *message, const char *key, struct span bytes)
{
    const struct spill *spill = spill_holding(bytes);
    if (!spill) {
        wire_put_bytes(message, key, bytes);
        return -1;
    }
    struct wire_out range = wire_put_map(message, key);
    wire_put_uint(&range, "offset", (uint64_t)(bytes.data - spill->data));
    wire_put_uint(&range, "size", bytes.size);
    return spill->fd;
}

int payload_open(struct payload *payload, const wire_value *message, const char *key, int fd,
                 struct err *err)
{
    const wire_value *range = wire_get(message, key);
    uint64_t offset = wire_u32(range, "offset"), size = wire_u32(range, "size");
    struct stat file;
    *payload = (struct payload){.bytes = wire_as_bytes(range)};
    if (!size)
        return 0;
    if (fstat(fd, &file) || offset + size > (uint64_t)file.st_size)
        return err_set(err, "the node's file with the %s did not arrive", key);
    uint8_t *mapping = mmap(NULL, offset + size, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return err_system(err, "cannot map the node's file");
    *payload = (struct payload){span_of(mapping + offset, size), mapping, offset + size};
    return 0;
}

void payload_close(struct payload *payload)
{
    if (payload->mapping)
        munmap(payload->mapping, payload->mapped_size);
    *payload = (struct payload){0};
}
