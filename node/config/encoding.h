/* Text as editors on any system save it, brought to one form. */
#pragma once

#include "base/buf.h"

/* Appends UTF-8 with no byte-order marks, "\n" for every line end, and the ASCII space and quotes
 * for their look-alikes. Takes UTF-8 or UTF-16; other bytes pass unchanged. */
void encoding_decode(struct span bytes, struct buf *out);
