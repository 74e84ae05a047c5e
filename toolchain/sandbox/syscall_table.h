/* What becomes of each system call of a task. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/err.h"

enum call_action {
    CALL_LOCAL,      /* the supervisor sends the task home; so for every call that is not listed */
    CALL_SUPERVISED, /* it answers as at home or lets the kernel do so, or else sends it home */
    CALL_FREE,       /* it does the same anywhere, and cannot reach past the sandbox */
    CALL_ABSENT,     /* ENOSYS, as from an older kernel: callers know another way */
    CALL_IGNORED,    /* it only tunes speed, and succeeds without effect */
};

/* A row with conditions is an exception to a later one that supervises the call or sends it home.
 */
struct call_rule {
    const char *names; /* with spaces between */
    enum call_action compile, generic;
    struct scmp_arg_cmp conditions[2]; /* all must hold; unused ones are zero */
};

extern const struct call_rule call_table[]; /* ends with NULL names */

/* Calls `visit` for each of the row's calls that this architecture has, until one returns non-zero.
 * Returns that, or -1 for a name that is unknown. */
int call_rule_each(const struct call_rule *rule, int (*visit)(void *context, int number),
                   void *context);
unsigned call_rule_conditions(const struct call_rule *rule);
/* Whether a general task's call with these arguments waits for the supervisor. */
bool call_is_trapped(int number, const uint64_t args[6]);

/* A smaller mapping is never refused for its size, unless the kernel counts every page. */
#define CALL_LARGE_MAPPING ((uint64_t)256 << 20)

int filter_build(bool is_generic, struct buf *program, struct err *err);
int filter_install(struct span program);
void filter_name_call(int number, char *out, size_t capacity);
