/* Finds a source's compile in a compilation database, as clang's tools do. */
#pragma once

#include "base/str.h"

struct database_command {
    char *dir;
    struct strings argv; /* with the compiler first */
};

struct database_commands {
    VEC(struct database_command) list;
    struct strings files; /* the databases that were found */
};

/* Looks for compile_commands.json and compile_flags.txt in `dir` and then above it. False if there
 * is one that is unreadable or does not list the source. Both paths are absolute. */
bool database_find_commands(const char *dir, const char *source, struct database_commands *found);
/* Adds a command with no words yet. */
struct strings *database_add_command(struct database_commands *commands, const char *dir);
void database_commands_free(struct database_commands *commands);
