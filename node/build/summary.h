/* Counting the compiles and recipes that wrappers report, and putting the counts into words. */
#pragma once

#include "base/str.h"

struct summary_count {
    char *name;
    size_t count;
};

struct summary_counts {
    VEC(struct summary_count) entries;
    size_t total;
};

/* Zero it to start. */
struct build_summary {
    struct summary_counts nodes;   /* of the compiles that ran on peers */
    struct summary_counts reasons; /* of those that ran locally */
    size_t cached;
    size_t recipes;          /* among all of those */
    size_t ahead;            /* likewise: under way before the build asked */
    struct strings withheld; /* the variables that any of them did without */
    struct buf unread;       /* the start of a frame */
};

/* Takes the next bytes of the report, cut anywhere. Frames that make no sense are skipped. */
void build_summary_feed(struct build_summary *summary, struct span bytes);
size_t build_summary_total(const struct build_summary *summary);
/* Both append to `out`: one line of ASCII without a newline; whole lines. */
void build_summary_describe(const struct build_summary *summary, uint64_t elapsed_ms,
                            struct buf *out);
void build_summary_format(struct build_summary *summary, uint64_t elapsed_ms, struct buf *out);
void build_summary_free(struct build_summary *summary);
