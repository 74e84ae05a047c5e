/* mesh container: what a container needs in order to use this PC's node. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "node/cli/commands.h"
#include "node/control/client.h"
#include "node/trust/known_hosts.h"
#include "node/wrapper/find_program.h"

/* Where the wrapper looks even if the build has cleared its variables. */
#define MOUNT_POINT "/run/mesh/container"

/* The system service does not know which PCs its users have accepted. NULL on failure. */
static char *expose_known_hosts(struct err *err)
{
    struct paths paths;
    if (paths_find(&paths, true, err))
        return NULL;
    char *dir = path_join(paths.state, KNOWN_HOSTS_DIR);
    /* The container may be another user. The directory above keeps this PC's users out. */
    if (!file_make_dirs(dir, 0700, err) && (!chmod(dir, 0755) || !err_system(err, "%s", dir)))
        return dir;
    free(dir);
    return NULL;
}

static int print_options(const char *socket_path)
{
    char program[LIMIT_PATH];
    struct err err;
    if (!program_own_path(program))
        return cli_complain(EXIT_FAILURE, "/proc/self/exe: %s", strerror(errno));
    char *known_hosts = expose_known_hosts(&err);
    if (!known_hosts)
        return cli_fail(&err);
    /* The directory, since a node that restarts makes a new socket. */
    char *dir = path_parent(socket_path), *all = mem_format("%s%s%s", program, dir, known_hosts);
    int status = EXIT_SUCCESS;
    if (strpbrk(all, " \t\n:,*?["))
        status = cli_complain(EXIT_FAILURE,
                              "%s, %s or %s has a character that would split the options; mount "
                              "them by hand, as docs/tools.md shows",
                              program, dir, known_hosts);
    else
        printf("-v %s:/usr/local/bin/mesh:ro -v %s:" MOUNT_POINT
               ":ro -v %s:" KNOWN_HOSTS_IN_CONTAINER "/" KNOWN_HOSTS_DIR
               ":ro -e " PATHS_CONTAINER_VARIABLE "=" MOUNT_POINT "/%s\n",
               program, dir, known_hosts, path_name(socket_path));
    free(all);
    free(dir);
    free(known_hosts);
    return status;
}

int command_container(int argc, char **argv)
{
    bool wants_socket = false;
    const struct flag flags[] = {{"socket", .is_given = &wants_socket}, {0}};
    if (cli_parse(argc, argv, flags, 0) < 0)
        return EXIT_USAGE;
    char *path = control_find_container_socket();
    if (!path)
        return cli_complain(EXIT_FAILURE, "no node is running; start one with `mesh up`");
    int status = wants_socket ? puts(path) < 0 : print_options(path);
    free(path);
    return status;
}
