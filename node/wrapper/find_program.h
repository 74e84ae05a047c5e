/* Finding a command's program and becoming it, as a shell does. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

struct program {
    char path[LIMIT_PATH];
    bool was_behind_wrapper; /* the name as typed leads to a wrapper, not to this */
    bool is_ccache;
};

/* PATH, or what execvp takes in its absence. */
const char *program_search_path(void);
/* Looks along PATH as execvp does, but passes over every copy of mesh, and over the symlinks of
 * other compiler wrappers, which would find mesh again, and over the callers that
 * program_note_caller noted. A path that leads to mesh stands for its last component. Returns 0 or
 * an errno. */
int program_find(const char *command, struct program *program);
/* Before running `path` as a compiler. It may be another wrapper, which finds mesh on PATH in turn
 * and must not be called again. */
void program_note_caller(const char *path);
/* Whether `command` is mesh under its own name, as opposed to a compiler's. */
bool program_is_mesh_itself(const char *command);
/* The running binary's path. */
bool program_own_path(char out[LIMIT_PATH]);

/* Both print why the command cannot run and return a shell's status for that; program_exec
 * returns only then. */
int program_exec(const char *path, char **argv);
int program_report_error(const char *command, int error);
