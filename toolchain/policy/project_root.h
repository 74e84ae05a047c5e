/* The lie of the land around a compile: homes, mesh's own state and project roots. What was seen
 * is trusted for a second, since a build asks the same of every compile. */
#pragma once

#include "base/hashmap.h"
#include "toolchain/action/task.h"
#include "toolchain/policy/access_rules.h"

struct survey {
    char *account_home; /* from the password database; may be NULL */
    uint64_t fresh_until_ms;
    struct table marks, places;
};

void survey_init(struct survey *survey);
void survey_free(struct survey *survey);

/* A scope that grants nothing yet, but knows the homes and the secrets. */
struct scope *survey_new_scope(struct survey *survey, const struct task *task);
/* The root of the project that holds the sources in `directory`, for free(); NULL if there is none
 * short of a broad directory. */
char *survey_project(struct survey *survey, const struct scope *scope, const struct task *task,
                     const char *dir);
