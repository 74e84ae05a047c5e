/* The words for what became of a task, and for what would help. None returns NULL. */
#pragma once

#include "node/buildlog/reader.h"

#define BUILDLOG_TEXT_SIZE (2 * LIMIT_PATH)

const char *buildlog_attempt_name(enum attempt_result ending);
const char *buildlog_summary(const struct logged_build *build, char out[BUILDLOG_TEXT_SIZE]);
/* A word for programs, a sentence and a remedy; all empty for a hit. */
const char *buildlog_miss_name(const struct logged_task *task);
const char *buildlog_miss_text(const struct logged_task *task, char out[BUILDLOG_TEXT_SIZE]);
const char *buildlog_miss_advice(const struct logged_task *task);
const char *buildlog_local_advice(const struct logged_task *task);
