/* Notes on earlier compiles, each under a few keys. They are in a ring on disk, where new ones
 * overwrite the oldest; whatever is damaged or overwritten is simply not found. */
#pragma once

#include "base/buf.h"

struct input_history;

/* Touches the disk only when it is first used. */
struct input_history *input_history_open(const char *dir);
void input_history_close(struct input_history *history);

/* Whether the key's note was put with this `state`. It costs one small read. */
bool input_history_is_current(struct input_history *history, uint64_t key, uint64_t state);
void input_history_put(struct input_history *history, const uint64_t *keys, size_t count,
                       uint64_t state, struct span note);
/* Fills the empty `note`. */
bool input_history_get(struct input_history *history, uint64_t key, struct buf *note);
