/* This PC's lasting key, by which other PCs' users accept it. */
#pragma once

#include "base/err.h"
#include "crypto/identity.h"

/* Signs `identity` with the key in `state_dir`, which is made if there is none. With NULL the
 * key lasts for this run only. Fails, and leaves the file, if that cannot be read. */
int host_key_certify(struct identity *identity, const char *state_dir, struct err *err);
