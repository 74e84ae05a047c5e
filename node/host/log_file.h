/* The log of a detached node: stderr, sent to a file of bounded size. */
#pragma once

#include "node/host/paths.h"

#define LOG_FILE_NAME "node.log"
#define LOG_FILE_SIZE (1 * MIB)

/* Points stderr at the log. A full one first becomes node.log.1. */
int log_file_open(const struct paths *paths, struct err *err);
/* Starts a new log if this one is full, or was deleted. */
void log_file_rotate(const struct paths *paths);
