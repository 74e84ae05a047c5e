/* Hashes of this PC's own files. Those of big files are remembered in the CAS by inode and change
 * time, so that a compiler is hashed once and not by every sandbox and every build. */
#pragma once

#include "crypto/hash.h"

bool digest_cache_hash(const char *cas_dir, int fd, struct hash *out);
/* Whether hashing this file now would spare doing so later. */
bool digest_cache_would_keep(int fd);
