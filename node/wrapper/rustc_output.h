/* Hands a remote rustc's outputs to cargo. cargo starts a crate's dependants when it is told of the
 * .rmeta file, so that file comes early, must be there first, and is announced only once. */
#pragma once

#include "node/wrapper/child.h"
#include "toolchain/action/result.h"

/* Zero it to start. */
struct early_output {
    char *path; /* NULL until one has been applied */
    struct buf content;
};

/* `bytes` is a result with only that file and its notice. If it cannot be applied, the whole result
 * will be. */
void rustc_output_apply_early(struct early_output *early, struct span bytes);
/* As result_apply, less what came early. */
int rustc_output_apply(const struct early_output *early, const struct result *result,
                       struct err *err);
/* Runs rustc here to its end, after a peer has delivered the early output and then failed. */
int rustc_output_rerun(const struct early_output *early, const char *path, char **argv,
                       struct child *child);
void rustc_output_free(struct early_output *early);
