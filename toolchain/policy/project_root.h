/* The directories around a compile: homes, mesh's own state and project roots. What was seen is
 * trusted for a second, since a build asks the same of every compile. */
#pragma once

#include "base/hashmap.h"
#include "toolchain/action/task.h"
#include "toolchain/policy/access_rules.h"

struct project_cache {
    char *account_home; /* from the password database; may be NULL */
    uint64_t fresh_until_ms;
    struct hashmap marks, places;
};

void project_cache_init(struct project_cache *projects);
void project_cache_free(struct project_cache *projects);

/* An access policy that allows nothing yet, but knows the homes and the secrets. */
struct access_policy *project_new_policy(struct project_cache *projects, const struct task *task);
/* The root of the project that holds the sources in `dir`, for free(); NULL if there is none short
 * of a broad directory. */
char *project_root(struct project_cache *projects, const struct access_policy *policy,
                   const struct task *task, const char *dir);
/* The nearest root above a file of one of the policy's other projects, for free(); or NULL. */
char *project_nearest(const struct access_policy *policy, const char *path);
/* The sources in a build directory are generated, and name the checkout's by their paths. CMake and
 * Meson mark theirs; any other is under no version control. */
enum other_projects project_may_include(struct project_cache *projects, const char *root,
                                        const char *cwd);
