/* Turns the trace of a finished run into a manifest, or finds that its result cannot be cached. */
#pragma once

#include "toolchain/cache/manifest.h"
#include "toolchain/action/result.h"

/* For a loose recipe, `preprocessing` is the trace of the run that gave its key; else NULL.
 * Free the manifest even after a failure. */
int draw_up_manifest(const struct subject *subject, const struct trace *trace,
                     const struct trace *preprocessing, const struct outcome *outcome,
                     struct manifest *manifest, struct err *err);
