/* A rough scan for #include lines. It only decides what is sent ahead, so it may be wrong. */
#pragma once

#include "base/str.h"

/* Adds each name after its opening mark: `"config.h` or `<stdio.h`. */
void include_scan(struct span source, struct strings *names);
