/* Predicts from a compile_commands.json in or above a compile's directory. */
#pragma once

#include "node/predict/staleness.h"

/* If it lists the source of `trigger`, sends the compiles that look due to `fd`. */
void database_predict(const struct invocation *trigger, enum staleness staleness, int fd);
