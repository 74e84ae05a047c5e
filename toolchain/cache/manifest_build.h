/* Turns the trace of a finished run into a manifest, or finds that its result cannot be cached. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/cache/manifest.h"

/* For a loose recipe, `preprocessing` is the trace of the run that gave its key; else NULL.
 * Free the manifest even after a failure. */
int manifest_build(const struct fs_view *view, const struct access_log *accesses,
                   const struct access_log *preprocessing, const struct result *result,
                   struct manifest *manifest, struct err *err);
