#include "node/buildlog/input_history.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"

/* The file holds the count of bytes ever put, then the index, then the ring. */
#define FILE_NAME "inputs-v1"
#define BUCKETS 8192
#define WAYS 16
#define INDEX_AT 4096
#define RING_AT (INDEX_AT + BUCKETS * sizeof(struct input_history_bucket))

struct input_history_slot {
    uint64_t key, state;
    uint64_t at; /* counted over all turns of the ring */
    uint64_t size;
};

struct input_history_bucket {
    struct input_history_slot slots[WAYS];
};

struct input_history {
    char *dir;
    int fd;
    uint64_t head;
};

struct input_history *input_history_open(const char *dir)
{
    struct input_history *history = mem_new(sizeof *history);
    history->dir = mem_copy_text(dir);
    history->fd = -1;
    return history;
}

void input_history_close(struct input_history *history)
{
    if (history->fd >= 0)
        close(history->fd);
    free(history->dir);
    free(history);
}

static bool read_at(const struct input_history *history, void *out, size_t size, uint64_t at)
{
    return pread(history->fd, out, size, (off_t)at) == (ssize_t)size;
}

static bool write_at(const struct input_history *history, const void *data, size_t size,
                     uint64_t at)
{
    return pwrite(history->fd, data, size, (off_t)at) == (ssize_t)size;
}

static bool is_usable(struct input_history *history)
{
    if (history->fd >= 0)
        return true;
    char *path = path_join(history->dir, FILE_NAME);
    file_make_dirs(history->dir, 0700, NULL);
    history->fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(path);
    if (!read_at(history, &history->head, sizeof history->head, 0))
        history->head = 0;
    return history->fd >= 0;
}

/* Returns where in the file the key's place is, or else the oldest that it could take. */
static uint64_t find(const struct input_history *history, uint64_t key,
                     struct input_history_slot *out)
{
    struct input_history_bucket bucket;
    uint64_t at = INDEX_AT + key % BUCKETS * sizeof bucket;
    size_t best = 0;
    if (!read_at(history, &bucket, sizeof bucket, at))
        bucket = (struct input_history_bucket){0};
    for (size_t i = 1; i < WAYS && bucket.slots[best].key != key; i++) {
        const struct input_history_slot *slot = &bucket.slots[i], *oldest = &bucket.slots[best];
        if (slot->key == key || slot->at + slot->size < oldest->at + oldest->size)
            best = i;
    }
    *out = bucket.slots[best];
    return at + best * sizeof *out;
}

static bool look_up(struct input_history *history, uint64_t key, struct input_history_slot *slot)
{
    if (!is_usable(history))
        return false;
    find(history, key, slot);
    return slot->key == key && slot->size && slot->size <= LIMIT_INPUT_LIST &&
           history->head - slot->at <= LIMIT_INPUT_HISTORY;
}

bool input_history_is_current(struct input_history *history, uint64_t key, uint64_t state)
{
    struct input_history_slot slot;
    return look_up(history, key, &slot) && slot.state == state;
}

void input_history_put(struct input_history *history, const uint64_t *keys, size_t count,
                       uint64_t state, struct span note)
{
    struct buf packed = {0};
    if (note.size > LIMIT_INPUT_LIST || !is_usable(history))
        return;
    compress_block(note, COMPRESS_FAST, &packed);
    uint64_t space = LIMIT_INPUT_HISTORY - history->head % LIMIT_INPUT_HISTORY;
    uint64_t at = history->head + (space < packed.size ? space : 0);
    history->head = at + packed.size;
    bool is_written =
        write_at(history, &history->head, sizeof history->head, 0) &&
        write_at(history, packed.data, packed.size, RING_AT + at % LIMIT_INPUT_HISTORY);
    for (size_t i = 0; is_written && i < count; i++) {
        struct input_history_slot old, slot = {keys[i], state, at, packed.size};
        is_written = write_at(history, &slot, sizeof slot, find(history, keys[i], &old));
    }
    buf_free(&packed);
}

bool input_history_get(struct input_history *history, uint64_t key, struct buf *note)
{
    struct input_history_slot slot;
    if (!look_up(history, key, &slot))
        return false;
    uint8_t *packed = mem_new(slot.size);
    bool is_read = read_at(history, packed, slot.size, RING_AT + slot.at % LIMIT_INPUT_HISTORY) &&
                   !decompress_block(span_of(packed, slot.size), LIMIT_INPUT_LIST, note, NULL);
    free(packed);
    return is_read;
}
