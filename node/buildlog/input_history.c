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
#define RING_AT (INDEX_AT + BUCKETS * sizeof(struct bucket))

struct place {
    uint64_t key, state;
    uint64_t at; /* counted over all turns of the ring */
    uint64_t size;
};

struct bucket {
    struct place places[WAYS];
};

struct notes {
    char *dir;
    int fd;
    uint64_t head;
};

struct notes *notes_open(const char *dir)
{
    struct notes *notes = mem_new(sizeof *notes);
    notes->dir = mem_copy_text(dir);
    notes->fd = -1;
    return notes;
}

void notes_close(struct notes *notes)
{
    if (notes->fd >= 0)
        close(notes->fd);
    free(notes->dir);
    free(notes);
}

static bool read_at(const struct notes *notes, void *out, size_t size, uint64_t at)
{
    return pread(notes->fd, out, size, (off_t)at) == (ssize_t)size;
}

static bool write_at(const struct notes *notes, const void *data, size_t size, uint64_t at)
{
    return pwrite(notes->fd, data, size, (off_t)at) == (ssize_t)size;
}

static bool is_usable(struct notes *notes)
{
    if (notes->fd >= 0)
        return true;
    char *path = path_join(notes->dir, FILE_NAME);
    file_make_dirs(notes->dir, 0700, NULL);
    notes->fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(path);
    if (!read_at(notes, &notes->head, sizeof notes->head, 0))
        notes->head = 0;
    return notes->fd >= 0;
}

/* Returns where in the file the key's place is, or else the oldest that it could take. */
static uint64_t find(const struct notes *notes, uint64_t key, struct place *out)
{
    struct bucket bucket;
    uint64_t at = INDEX_AT + key % BUCKETS * sizeof bucket;
    size_t best = 0;
    if (!read_at(notes, &bucket, sizeof bucket, at))
        bucket = (struct bucket){0};
    for (size_t i = 1; i < WAYS && bucket.places[best].key != key; i++) {
        const struct place *place = &bucket.places[i], *oldest = &bucket.places[best];
        if (place->key == key || place->at + place->size < oldest->at + oldest->size)
            best = i;
    }
    *out = bucket.places[best];
    return at + best * sizeof *out;
}

static bool look_up(struct notes *notes, uint64_t key, struct place *place)
{
    if (!is_usable(notes))
        return false;
    find(notes, key, place);
    return place->key == key && place->size && place->size <= LIMIT_NOTE &&
           notes->head - place->at <= LIMIT_NOTES;
}

bool notes_are_current(struct notes *notes, uint64_t key, uint64_t state)
{
    struct place place;
    return look_up(notes, key, &place) && place.state == state;
}

void notes_put(struct notes *notes, const uint64_t *keys, size_t count, uint64_t state,
               struct span note)
{
    struct buf packed = {0};
    if (note.size > LIMIT_NOTE || !is_usable(notes))
        return;
    compress_block(note, COMPRESS_FAST, &packed);
    uint64_t room = LIMIT_NOTES - notes->head % LIMIT_NOTES;
    uint64_t at = notes->head + (room < packed.size ? room : 0);
    notes->head = at + packed.size;
    bool is_written = write_at(notes, &notes->head, sizeof notes->head, 0) &&
                      write_at(notes, packed.data, packed.size, RING_AT + at % LIMIT_NOTES);
    for (size_t i = 0; is_written && i < count; i++) {
        struct place old, place = {keys[i], state, at, packed.size};
        is_written = write_at(notes, &place, sizeof place, find(notes, keys[i], &old));
    }
    buf_free(&packed);
}

bool notes_get(struct notes *notes, uint64_t key, struct buf *note)
{
    struct place place;
    if (!look_up(notes, key, &place))
        return false;
    uint8_t *packed = mem_new(place.size);
    bool is_read = read_at(notes, packed, place.size, RING_AT + place.at % LIMIT_NOTES) &&
                   !decompress_block(span_of(packed, place.size), LIMIT_NOTE, note, NULL);
    free(packed);
    return is_read;
}
