/* Follows a task's path through the origin's files, asking for what is not known, placing what
 * the kernel will need and recording each observation. */
#pragma once

#include "toolchain/sandbox/changes.h"

/* What the task means to do at the end of the path. */
enum path_use {
    USE_EXISTENCE, /* nothing is placed: the supervisor answers */
    USE_STATUS,
    USE_READ,
    USE_CREATE,  /* it makes something that must not exist yet */
    USE_REMOVE,  /* it unlinks or renames over whatever is there */
    USE_DISCARD, /* it truncates it */
    USE_APPEND,  /* it only adds to the end, as others on the origin may be doing too */
    USE_MODIFY,  /* it changes or moves what is there */
};

struct resolution {
    int error;            /* what the call must fail with; if 0, the kernel may go on */
    bool fails_by_itself; /* the kernel may go on all the same, and knows which error comes first */
    struct input_entry *entry;
    enum fact_kind kind;
    bool is_fifo;
    bool rests_on_changes; /* the way led through something that the task has touched */
};

/* Returns -1 if it has ended the run. A directory of the origin's is not made ready for a change:
 * see dirs.h. */
int path_resolve(struct sandbox *sandbox, struct input_entry *from, const char *path, bool follow,
                 enum path_use use, struct resolution *found);
/* Before a run: has lookups find the task's assumed directories, unless they exist by now. */
void path_resolve_assume_dirs(struct sandbox *sandbox);
/* Makes sure that dir->names is the origin's present listing, and records it. */
int path_resolve_listing(struct sandbox *sandbox, struct input_entry *dir);
/* Records that the task relied on this state of the entry; 0 is an inferred absence. */
int path_resolve_observe(struct sandbox *sandbox, struct input_entry *entry, uint32_t id);
