/* What the libraries in a command's LD_PRELOAD do to it. */
#pragma once

#include "base/str.h"

/* In rising order of effect. */
enum preloads {
    PRELOADS_NONE,
    PRELOADS_SKIP_SYNC, /* eatmydata */
    PRELOADS_FAKE_ROOT, /* fakeroot changes only owners and modes, which no compiler records */
    PRELOADS_UNKNOWN,
};

/* A library counts as known only if the loader would take it from a system directory. */
enum preloads preloads_judge(const struct strings *env, const char *cwd);
