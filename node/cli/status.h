/* mesh status and mesh jobs: a node's report, for people and for programs. */
#pragma once

#include <stdio.h>

#include "node/control/status.h"

/* "NAME `verb` ...", then whatever the node needs its owner to know. */
void status_print_summary(FILE *out, const struct status_report *report, const char *verb);
void status_print_table(FILE *out, const struct status_report *report);
void status_print_json(FILE *out, const struct status_report *report);
