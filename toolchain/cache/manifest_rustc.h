/* What is special about the manifest of a rustc command: the paths that it leaves out, the
 * variables that it lists, and whether it holds for other directories. */
#pragma once

#include "toolchain/cache/manifest.h"

/* Zero it to start. */
struct rustc_manifest {
    struct strings maps; /* see path_maps.h; emptied if the result is bound to its directories */
    struct strings dependency_dirs, temp_dirs;
    struct strings movable_variables; /* their values only say where to include a file from */
};

void manifest_rustc_start(struct rustc_manifest *rustc, const struct fs_view *view,
                          const struct access_log *accesses);
void manifest_rustc_free(struct rustc_manifest *rustc);
/* Whether this use of a path cannot have reached the result. */
bool manifest_rustc_ignores(const struct rustc_manifest *rustc, const struct fs_view *view,
                            const struct path_access *used);
/* Returns the manifest's flags. Call it before the next two. */
unsigned manifest_rustc_judge(struct rustc_manifest *rustc, const struct fs_view *view,
                              const struct access_log *accesses, const struct result *result);
/* The entry for an input or an output. It borrows `path`. */
struct manifest_entry manifest_rustc_entry(const struct rustc_manifest *rustc, const char *path,
                                           unsigned uses);
void manifest_rustc_add_variables(const struct rustc_manifest *rustc,
                                  const struct access_log *accesses, struct manifest *manifest);
