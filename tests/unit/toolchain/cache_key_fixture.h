/* Copies of one project in directories of different lengths, and real compiles in them. It stands
 * on plan_fixture: use PLAN_TEST. */
#pragma once

#include "tests/unit/toolchain/plan_fixture.h"
#include "toolchain/cache/key.h"

#define NEAR "a"
#define FAR "a-much-longer-name/for/the/very-same/project"

struct trial {
    struct task task;
    struct cache_params params;
    struct buf out, errors; /* of the latest run */
};

/* Runs a shell script in NEAR and in FAR, making them if need be. */
void trial_shell(const char *script);
/* `line` is "[NAME=VALUE...] PROGRAM ARGUMENT...", split at spaces, where '%' stands for the
 * project's directory and a tab for a space. Skips the test if the program is not installed. */
void trial_start(struct trial *trial, const char *project, const char *line);
void trial_free(struct trial *trial);

/* Fails the test unless the command succeeds. */
void trial_run(struct trial *trial, const struct strings *argv);
/* Reads and removes a file in the working directory; leaves `out` empty if there is none. */
void trial_take(const struct trial *trial, const char *name, struct buf *out);
/* Compiles both, and says whether the first's o.o, o.d and messages can stand for the second's. */
bool trial_stands_for(struct trial *first, struct trial *second);
/* After version 14, the prefix map may reach places where mesh still assumes that it does not. */
bool trial_clang_maps_more(void);
