/* The program to start for what needs user namespaces. AppArmor grants them by path, so they are
 * granted to a copy of mesh, named as it is with "-sandbox" added, and not to mesh itself. */
#pragma once

/* That copy; but this very program if there is none or it differs, as after an upgrade, since the
 * two ends must be of one build. The caller frees it. */
char *sandbox_program_path(void);
