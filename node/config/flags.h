/* The flags of every command, read with getopt_long. Abbreviations are refused, so that a flag
 * added later cannot change what a script means. */
#pragma once

#include <limits.h>

#include "base/str.h"

/* A row of a table that ends with {0}. A name of one letter is a short flag, as in -n 4. */
struct flag {
    const char *name;
    bool *is_given; /* may be NULL */
    /* As in the help. If it is NULL, a flag with `values` or `parse` may have one after '='. */
    const char *value_name;
    struct strings *values; /* gets each value, or "yes" for none */
    /* One of the parsers in units.h, to store the value in `number`. */
    int (*parse)(const char *text, uint32_t least, uint32_t most, uint32_t *out, struct err *err);
    uint32_t least, most, *number;
    bool is_hidden; /* it is never suggested */
};

/* For `most_operands`: any number; or the first operand and all that follows it are a command. */
#define FLAGS_ANY_OPERANDS INT_MAX
#define FLAGS_THEN_COMMAND (-1)

/* argv[0] names the command. Moves the operands to argv[1] onwards, ends them with NULL, and
 * returns their count; or -1, with a printable error. `hint` follows the complaint about an unknown
 * flag that resembles no other; with NULL, that points to the help. */
int flags_parse(int argc, char **argv, const struct flag *flags, int most_operands,
                const char *hint, struct err *err);
