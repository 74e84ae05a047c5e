/* Telling a signal that was sent to the whole process group from one sent to this process alone.
 * A child has had the first kind already, and a second copy kills make before it has removed its
 * half-made target. Only a further process in the group can tell them apart. */
#pragma once

#include <stdbool.h>

/* Starts that process. `last_words` is the end of main's argv. */
void group_signals_watch(char **last_words);
/* Whether the signal that has just come went to the group. False unless it is being watched. */
bool group_signals_include(int number);
void group_signals_stop(void);
