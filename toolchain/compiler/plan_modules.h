/* Commands that may make C++20 modules, above all gcc's, whose places no option names. */
#pragma once

#include "toolchain/compiler/gcc.h"

/* Settles command->product and what -fmodules means, now that the compiler is known. */
void modules_judge(const struct compiler *compiler, struct gcc_command *command, struct plan *plan);
/* Lets gcc read and write its modules: those in the mapper's file, else all in gcm.cache. */
void modules_plan(const char *cwd, const struct gcc_command *command, struct plan *plan);
/* Whether a text names __DATE__, __TIME__ or __TIMESTAMP__. */
bool modules_mention_clock(struct span text);
