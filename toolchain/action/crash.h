/* Telling a compiler's crash from its verdict on the source. */
#pragma once

#include "toolchain/action/result.h"

/* The words with which a failed compile blames a signal or a shortage; else NULL. Only a guess, to
 * decide where to try next: no failure of a compile on a peer is ever reported. */
const char *crash_sign(const struct result *result);
const char *crash_sign_in(struct span messages);
