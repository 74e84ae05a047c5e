/* gfortran's module files. It writes NAME.mod0, and renames that to NAME.mod unless the old file
 * ends in the same gzip checksum, so that make need not recompile the module's users. A submodule's
 * NAME.smod is written likewise. */
#pragma once

#include "base/buf.h"

/* What gfortran adds to a module's name while it writes the file. */
#define FORTRAN_MODULE_TEMP "0"

bool fortran_module_is_named(const char *path);
/* Whether something is at `path` that gfortran cannot have made, such as Go's go.mod. */
bool fortran_module_is_foreign(const char *path);

enum module_likeness {
    MODULE_DIFFERS, /* or there is no old file */
    MODULE_IS_IDENTICAL,
    MODULE_HAS_SAME_CHECKSUM, /* but other bytes, as from another zlib: gfortran keeps those */
};

/* Compares the file at `path` with a new module's content. */
enum module_likeness fortran_module_compare(const char *path, struct span content);
