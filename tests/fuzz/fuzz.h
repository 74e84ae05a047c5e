/* The fuzzers: one program, in which FUZZ_TARGET chooses a group of parsers, and the first byte of
 * each input one of the group. scripts/fuzz runs it. */
#pragma once

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/wire.h"

struct parser {
    const char *name;
    /* False if the input was refused. A parser with a writer appends what it read to `again`, which
     * must then be accepted and come out unchanged. */
    bool (*run)(struct span input, struct buf *again);
    /* The same, for input that is a map. A parser has one of the two. */
    bool (*run_map)(const wire_value *map, struct buf *again);
    /* Appends an input that is accepted; or else `sample` is one. */
    void (*seed)(struct buf *out);
    const char *sample;
};

/* Each ends with a row that has no name. */
extern const struct parser fuzz_wire[], fuzz_gossip[], fuzz_sessions[], fuzz_keys[],
    fuzz_settings[], fuzz_tasks[], fuzz_cache[], fuzz_files[], fuzz_commands[], fuzz_cache_keys[],
    fuzz_streams[], fuzz_reports[], fuzz_peers[], fuzz_origin[], fuzz_lender[], fuzz_remote_cache[],
    fuzz_members[], fuzz_views[], fuzz_records[];

extern const struct address fuzz_address;

/* This process's own directory. */
const char *fuzz_dir(void);
/* Writes a file there. The path lasts until the next call. */
const char *fuzz_file(const char *name, struct span bytes);
/* Up to the first NUL, in a block of just that size; for free(). */
char *fuzz_text(struct span input);
/* Takes what comes before the next `mark` off the front of `rest`, and the mark. */
struct span fuzz_cut(struct span *rest, char mark);
/* Adds each of the words that `mark` separates. */
void fuzz_words(struct span input, char mark, struct strings *words);
/* Aborts unless the text is fit for a terminal. */
void fuzz_check_printable(const char *text);
/* The same for lines of it. */
void fuzz_check_output(struct buf *text);
