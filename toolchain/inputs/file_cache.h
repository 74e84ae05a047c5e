/* The origin's record of the paths that lenders have been told about, and of how they changed.
 * inotify lets it correct lenders before they run with an old file, but nothing relies on that:
 * a result is accepted only after each of its items has been refreshed from the disk. */
#pragma once

#include <sys/stat.h>

#include "base/hashmap.h"
#include "toolchain/inputs/fact.h"
#include "toolchain/inputs/input_digest.h"

/* Lives as long as the catalog. */
struct item {
    struct item *parent, *first_child, *next_sibling;
    uint32_t index; /* dense, for arrays beside the catalog */
    uint32_t id;    /* of the present state */
    enum fact_kind kind;
    int error;
    struct stat status;
    struct traits traits;
    uint64_t stamped_ms; /* when that change time was first seen, by the monotonic clock */
    char *target;
    bool is_being_written; /* it has been created, and not closed yet */
    uint32_t looked_at;    /* the last of the catalog's `looks` that refreshed it */

    bool is_hashed;
    bool is_racy; /* it may have changed since it was hashed, without its timestamps showing it */
    bool has_writer;   /* that is because somebody may have it mapped for writing */
    bool is_in_memory; /* on tmpfs, where such a writer may come at any time */
    bool is_program;   /* an ELF executable or shared library; known once hashed */
    struct hash hash;
    bool is_scanned;
    struct strings includes; /* see includes.h */

    int watch;
    struct buf names;
    bool is_listed;      /* `names` has been read, though it may be old */
    uint32_t listing_id; /* 0 while `names` is out of date */
    uint32_t era;        /* moves on when names may have appeared without entering the journal */
    struct timespec listed_ctime;

    char path[];
};

struct catalog {
    struct item *root;
    struct table by_path, by_watch;
    VEC(struct item *) items, by_id;
    VEC(struct item *) journal; /* items that changed or appeared, oldest first */
    int inotify_fd;
    uint32_t looks; /* these two are the cache's; see disk_look.h */
    struct essences essences;
    const char *secret; /* a file that no scope can disclose, or NULL; borrowed */
    const char *store;  /* for the receipts of big system files, or NULL; borrowed */
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);
/* Once it is full, start again with a new one. */
bool catalog_is_full(const struct catalog *catalog);

/* Looks at the disk only if the item is new. NULL if the path is too long or the catalog full. */
struct item *catalog_child(struct catalog *catalog, struct item *dir, const char *name);
/* Follows an absolute path by what the catalog knows. NULL if that cannot be done. */
struct item *catalog_find(struct catalog *catalog, const char *path);
/* The item whose state or listing has this id now, or NULL. */
struct item *catalog_by_id(const struct catalog *catalog, uint64_t id);

/* Brings the item in line with the disk. If a task could tell the difference, its id changes. */
void catalog_refresh(struct catalog *catalog, struct item *item);
/* Records that something may have appeared at this clean path. */
void catalog_notice(struct catalog *catalog, const char *path);
/* Takes in what inotify has reported. */
void catalog_catch_up(struct catalog *catalog);
/* Refreshes everything, for when changes have been missed. */
void catalog_sweep(struct catalog *catalog);

/* A descriptor for the very file that the item describes, or -1. */
int catalog_open(const struct item *item);
/* Reads that file. False if it cannot, or the file has more than `most` bytes. */
bool catalog_read(const struct item *item, size_t most, struct buf *out);
bool catalog_hash(struct catalog *catalog, struct item *item);
/* Reads the directory afresh. Its listing id changes if the names did. */
bool catalog_list(struct catalog *catalog, struct item *dir);
