/* A process beside `mesh build` that tells the node which compiles are coming. It does nothing
 * until the build asks for one that nobody predicted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct predictor {
    pid_t pid; /* 0 if there is none */
    int fd;
};

/* `mark` is the build's report file. If this fails, the build goes without. */
void predictor_start(struct predictor *predictor, const char *mark);
/* Ends it, and all work ahead. True if the build ran one compile after another, with cores to
 * spare, and none could be predicted. */
bool predictor_stop(struct predictor *predictor);
