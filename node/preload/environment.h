/* The variables through which `mesh build` and the wrappers find each other. */
#pragma once

/* Set for a command that runs locally. It holds a core, so wrappers below it must not queue. */
#define ENV_INSIDE "MESH_INSIDE"
/* The compilers that the wrappers above this process ran, which a search of PATH passes over. */
#define ENV_CALLERS "MESH_CALLERS"
/* The file that wrappers report to. */
#define ENV_BUILD_REPORT "MESH_BUILD_REPORT"
/* The entries that `mesh build` puts in PATH or in LD_PRELOAD, whichever reaches a program. */
#define ENV_BUILD_SYMLINKS "MESH_BUILD_LINKS"
#define ENV_BUILD_PRELOAD "MESH_BUILD_PRELOAD"
/* The binary that the preloaded library sends compilers to. */
#define ENV_BUILD_WRAPPER "MESH_BUILD_WRAPPER"
/* Set if it sends recipes and tests there too, behind this first argument. The second tells of the
 * parent: the inode of make's stdout, "" for ninja, "ctest" or "meson". */
#define ENV_BUILD_RECIPES "MESH_BUILD_RECIPES"
#define ARGUMENT_RECIPE "--recipe"
/* Set if it sends those of make and ninja, so that they take job slots. */
#define ENV_BUILD_USE_JOB_SLOTS "MESH_BUILD_TAKE_TURNS"
/* Set below a local link that waits for its LTO partitions. */
#define ENV_BUILD_LINKING "MESH_BUILD_LINKING"
/* The slot of the recipe that this process belongs to. */
#define ENV_BUILD_JOB_SLOT "MESH_BUILD_TURN"
/* The slot of the driver that this process belongs to. */
#define ENV_BUILD_DRIVER_SLOT "MESH_BUILD_DRIVER_SLOT"
/* The path of a pipe of tokens, for the threads of each rustc that runs here. */
#define ENV_BUILD_JOB_SERVER "MESH_BUILD_JOB_SERVER"
/* In a dry run, the descriptor to which wrappers write their compiles instead of running them. */
#define ENV_BUILD_PREDICTIONS "MESH_BUILD_PREDICTIONS"
/* The variables that the build had cleared, and that are there only for mesh. */
#define ENV_BUILD_HIDDEN "MESH_BUILD_HIDDEN"
/* The wrapper's argv[0] when it takes the place of a program that was about to be run. */
#define WRAPPER_FROM_HOOK "mesh-exec"

/* What execvp takes in PATH's absence. */
#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
#define PRELOAD_SEPARATORS ": "

#include <stdbool.h>

/* Copies a list such as PATH to `out`, which is as large, without the entries equal to `entry`.
 * False if none is left. Never allocates: the preloaded library calls it after vfork. */
bool environment_list_without(const char *list, const char *separators, const char *entry,
                              char *out);
/* Takes what `mesh build` added back out of this process's PATH and LD_PRELOAD. */
void environment_leave_build(void);
bool environment_mesh_is_off(void);
bool environment_is_reproducible(void);
