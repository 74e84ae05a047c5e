/* A supervisor's tree of the origin's files: what it was told, and what it has put in place. */
#pragma once

#include <sys/types.h>

#include "base/hashmap.h"
#include "toolchain/inputs/fact.h"

/* What stands at an entry's path in the sandbox. */
enum placed {
    PLACED_NOTHING,
    PLACED_DIR,
    PLACED_SYMLINK,
    PLACED_STUB, /* a file with the right size, mode and time, but no content */
    PLACED_COPY,
    PLACED_BIND,
};

/* Lives as long as the tree. */
struct input_entry {
    struct input_entry *parent;
    const char *name;
    struct fact fact; /* owns its target and its content; has no names */
    bool is_fixed;    /* the sandbox's own, such as /dev/null */
    bool must_ask;    /* the directory's listing says nothing reliable about this name */

    bool is_in_path_cache;

    struct buf names;
    struct hashmap name_index;
    bool has_filter;  /* the path cache has one of `names` */
    bool is_changing; /* names have come that `names` lacked, so it gets no filter */
    struct {
        int64_t size, mtime_ns;
        uint32_t links, blocks;
    } listed;              /* the directory's status when `names` was read */
    uint32_t listing_id;   /* 0 if `names` is out of date, and good only for inferring absence */
    uint32_t names_serial; /* 0 without `names`; new with each listing */
    struct buf pinned[2];  /* the last two `names` that a task began to read, by parity of: */
    uint32_t pinned_serial;
    uint32_t inferred_from; /* the parent's names_serial when this was found missing there */

    enum placed placed;
    uint32_t placed_id;
    struct file_attrs placed_attrs; /* the fact may be taken back while the task has it open */
    uint32_t placed_serial;         /* new each time it is placed */
    uint32_t placed_under;  /* the parent's placed_serial then: if that moved on, this is gone */
    int64_t bound_mtime_ns; /* of the file behind a bind mount, when that was made */
    char *interpreter;      /* of a program that has been run; "" if it has none */

    /* For the run whose number is given. */
    uint32_t seen_in, seen_id, listing_seen_in, listing_seen_id;
    uint32_t dirty_in; /* the task may have changed it, so the sandbox is the authority */
    uint32_t noted_in, dirty_index; /* it has a place in the run's dirty_files */
    uint32_t listing_asked_in;
    uint32_t assumed_in; /* it is one of the task's assumed directories */
    uint32_t read_in;    /* it was opened for reading, or that was tried */
    uint32_t read_id;
    uint64_t read_inode;
    uint32_t reported_in; /* the run's epoch in which it was last observed */

    char path[];
};

struct input_tree {
    struct input_entry *root;
    struct hashmap entries;
    uint32_t serials;
    uint32_t corrections;     /* how often something that a task may have relied on has changed */
    bool path_cache_is_stale; /* one of those is in the path cache */
};

/* The tree lasts as long as the process. */
void input_tree_start(struct input_tree *tree);
/* Creates the entry if it is new. NULL if the path would be too long or the tree is full. */
struct input_entry *input_tree_child(struct input_tree *tree, struct input_entry *dir,
                                     const char *name);
/* The same for a clean path. */
struct input_entry *input_tree_find(struct input_tree *tree, const char *path);
int input_tree_learn(struct input_tree *tree, struct span packed_facts, struct err *err);
/* Whether the directory's listing shows that this entry, of which nothing was said, is absent. */
bool input_tree_infers_absence(struct input_entry *entry);
