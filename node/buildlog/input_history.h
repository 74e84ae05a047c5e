/* Notes on earlier compiles, each under a few keys. They are in a ring on disk, where new ones
 * overwrite the oldest; whatever is damaged or overwritten is simply not found. */
#pragma once

#include "base/buf.h"

struct notes;

/* Touches the disk only when it is first used. */
struct notes *notes_open(const char *dir);
void notes_close(struct notes *notes);

/* Whether the key's note was put with this `state`. It costs one small read. */
bool notes_are_current(struct notes *notes, uint64_t key, uint64_t state);
void notes_put(struct notes *notes, const uint64_t *keys, size_t count, uint64_t state,
               struct span note);
/* Fills the empty `note`. */
bool notes_get(struct notes *notes, uint64_t key, struct buf *note);
