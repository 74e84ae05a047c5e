/* The words for what became of a task, and for what would help. None returns NULL. */
#pragma once

#include "node/buildlog/reader.h"

#define WORDING_SIZE (2 * LIMIT_PATH)

/* As MESH_LOG has it. */
const char *wording_site(enum site site);
const char *wording_fate(enum fate fate);
const char *wording_summary(const struct story *story, char out[WORDING_SIZE]);
/* A word for programs, a sentence and a remedy; all empty for a hit. */
const char *wording_miss_name(const struct deed *deed);
const char *wording_miss(const struct deed *deed, char out[WORDING_SIZE]);
const char *wording_miss_help(const struct deed *deed);
const char *wording_home_help(const struct deed *deed);
