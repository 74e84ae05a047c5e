/* Facts: what an origin tells a lender about one path. Each state of a path has its own id, so a
 * task's observations are mostly a list of ids. Facts are sent in compressed batches. */
#pragma once

#include <sys/stat.h>

#include "base/hashmap.h"
#include "base/wire.h"
#include "base/word_list.h"
#include "crypto/hash.h"
#include "toolchain/fs/file_attrs.h"

/* The numbers are on the wire. */
enum fact_kind {
    FACT_UNKNOWN, /* forget what was said of this path, and ask if it matters */
    FACT_ABSENT,
    FACT_DIR,
    FACT_SYMLINK,
    FACT_FILE,
    FACT_OPAQUE,  /* something exists, and no more is told */
    FACT_LISTING, /* a directory's names; with id 0, notice that the last listing is out of date */
    FACT_KIND_COUNT,
};

struct fact {
    enum fact_kind kind;
    uint32_t id;
    const char *path; /* clean, with no symlink before its last component */
    int error;        /* absent: what looking it up gives */
    uint32_t mode;    /* file, opaque, directory */
    const char *target;

    uint64_t size;           /* file; listing, for its directory */
    int64_t mtime_ns;        /* the same, and symlink */
    uint32_t links, blocks;  /* file, listing */
    int64_t ctime_ns;        /* file, when this state was first seen */
    struct file_attrs attrs; /* file, directory, symlink */
    uint64_t inode;          /* equal for the names of one file; 0 if it has a single name */
    bool has_hash;
    bool is_public; /* a system file that anybody at the origin can read, and no project's */
    struct hash hash;
    struct span content; /* of a private file up to LIMIT_INLINE, which need not be fetched then */

    struct span names; /* in the directory's own order, each a d_type byte, the name and a NUL */
};

/* Facts being collected. Zero it to start. */
struct fact_batch {
    struct buf bytes;
    struct wire_out facts;
};

void fact_batch_add(struct fact_batch *batch, const struct fact *fact);
/* Appends the batch to `out` and frees it. */
void fact_batch_pack(struct fact_batch *batch, struct buf *out);
/* Calls `visit` with each fact, which lasts for the call. */
int fact_batch_read(struct span packed, void (*visit)(void *context, const struct fact *fact),
                    void *context, struct err *err);

uint64_t fact_inode_of(const struct stat *status);
bool fact_names_contain(struct span names, const char *name);
/* The same for a listing that is searched often. Free `index` whenever the names change. */
bool fact_names_look_up(struct span names, struct hashmap *index, const char *name);
/* A name that builds create all the time. Its absence is never inferred from a listing, which
 * spares the origin from announcing every new object to every lender. */
static inline bool fact_name_is_volatile(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && word_is_in(suffix, ".o .d .obj .lo .Tpo .Plo .Po .tmp");
}
