/* The sizes and hashes of the files that a task wrote: enough to compare it with another run. */
#pragma once

#include "base/str.h"
#include "crypto/hash.h"
#include "toolchain/action/result.h"

struct file_digest {
    char *path;
    size_t size;
    bool is_hashed;
    struct hash hash;
};

/* Zero it to start. */
struct result_digest {
    VEC(struct file_digest) files;
};

/* Hashes at most `most_bytes`, and knows further files only by their size. Fails on damage. */
int result_digest_make(struct result_digest *digest, const struct result *result,
                       size_t most_bytes);
/* A file that `run` wrote and `claim` has otherwise, or one of `outputs` that `claim` leaves out;
 * else NULL. Other files are not compared: a command may write one only if it is out of date. */
const char *result_digest_diff(const struct result_digest *run, const struct result_digest *claim,
                               const struct strings *outputs);
bool result_digest_has(const struct result_digest *digest, const char *path);
void result_digest_free(struct result_digest *digest);
