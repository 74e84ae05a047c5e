/* What became of a command, for MESH_LOG and for `mesh build`. Writing it never fails. */
#pragma once

#include "base/buf.h"
#include "base/limits.h"
#include "base/str.h"
#include "node/wrapper/verify.h"

enum where {
    WHERE_LOCAL,
    WHERE_REMOTE,
    WHERE_CACHE,
};

struct task_log_entry {
    enum where where;
    char node[LIMIT_NAME];
    char reason[LIMIT_REASON];    /* why it ran at home */
    struct comparison comparison; /* a peer's result that the run at home is to check */
    char **argv;                  /* borrowed */
    uint64_t ms;
    int status;
    bool is_recipe;
    bool is_generic;       /* of `mesh run`, or a recipe: it takes the whole environment along */
    bool was_ahead;        /* it was under way before the build asked for it */
    bool has_core;         /* the node has kept one for its run at home */
    bool may_have_effects; /* some of a result has been applied */
    int node_fd;           /* of the node that answered for it, or 0 */
};

/* The source that a command names, or NULL. A guess, for people to read. */
const char *task_log_source_of(char **argv);
/* What follows its -o, or "". */
const char *task_log_output_of(char **argv);

/* The file that MESH_LOG names, or NULL. */
const char *task_log_path(void);
void task_log_write(const struct task_log_entry *record);
/* Tells `mesh build`, if there is one and the command is a compile or a recipe, and tells the user
 * of `mesh run` which variables the command did without. It needs neither `ms` nor `status`, so
 * that a wrapper can report and then become the compiler. */
void task_log_report(const struct task_log_entry *record);

/* Appends a line of MESH_LOG. */
void task_log_format_json(const struct task_log_entry *record, struct buf *out);
/* Appends a line of the report: where, node, reason and perhaps "recipe" or "ahead", with tabs
 * between. */
void task_log_format_report(const struct task_log_entry *record, struct buf *out);
/* Reads such a line, given without its newline. Further fields are ignored. */
bool task_log_parse_report(char *line, struct task_log_entry *record);
/* The report also has a line for each variable that a recipe did without. Returns the name in such
 * a line, made printable in place, or NULL. */
const char *task_log_parse_withheld(char *line);
/* Appends a line for the user, or nothing if there are no names. */
void task_log_describe_withheld(const struct strings *names, struct buf *out);
