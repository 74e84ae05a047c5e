/* What a build's compiles inherit. A dry run shows only their words, so the rest is taken from a
 * real one. */
#pragma once

#include "base/hashmap.h"
#include "node/origin/state.h"
#include "node/proto/invocation.h"

/* Zero it to start. */
struct build_context {
    bool is_known;
    struct strings env; /* all of it */
    uint32_t umask;
    struct task_terminal terminals[3];
    bool output_is_merged, is_reproducible;
    /* The directory by its real path and as PWD spells it, less the components that both end in. */
    char *real_prefix, *spelled_prefix;
    struct hashmap programs; /* what each argv[0] was found as */
};

/* `env` is the request's whole environment. */
void build_context_learn(struct build_context *context, const struct request *real,
                         const struct strings *env);
void build_context_free(struct build_context *context);
/* The task that the build would send for this command. False if its program is unknown. */
bool build_context_make_task(const struct build_context *context,
                             const struct invocation *invocation, struct task *task);
/* Whether two planned requests with the same words and directory must give the same result. */
bool build_context_matches(const struct request *a, const struct request *b);
