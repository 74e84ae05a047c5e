/* Counting the compiles and recipes that wrappers report, and putting the counts into words. */
#pragma once

#include "base/str.h"

struct tally_entry {
    char *label;
    size_t count;
};

struct tally_list {
    VEC(struct tally_entry) entries;
    size_t total;
};

/* Zero it to start. */
struct tally {
    struct tally_list nodes;   /* of the compiles that ran on peers */
    struct tally_list reasons; /* of those that stayed home */
    size_t cached;
    size_t recipes;          /* among all of those */
    size_t ahead;            /* likewise: under way before the build asked */
    struct strings withheld; /* the variables that any of them did without */
    struct buf partial_line;
};

/* Takes the next bytes of the report, cut anywhere. Lines that make no sense are skipped. */
void tally_feed(struct tally *tally, struct span bytes);
size_t tally_total(const struct tally *tally);
/* Both append to `out`: one line of ASCII without a newline; whole lines. */
void tally_describe(const struct tally *tally, uint64_t elapsed_ms, struct buf *out);
void tally_summarize(struct tally *tally, uint64_t elapsed_ms, struct buf *out);
void tally_free(struct tally *tally);
