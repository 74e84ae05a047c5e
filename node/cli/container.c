/* mesh container: what a container needs in order to use this PC's node. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "node/cli/commands.h"
#include "node/control/client.h"
#include "node/wrapper/find_program.h"

/* Where the wrapper looks even if the build has cleared its variables. */
#define MOUNT_POINT "/run/mesh/container"

static int print_options(const char *socket_path)
{
    char program[LIMIT_PATH];
    if (!program_own_path(program))
        return cli_complain(EXIT_FAILURE, "/proc/self/exe: %s", strerror(errno));
    static const char special[] = " \t\n:,*?[";
    if (strpbrk(program, special) || strpbrk(socket_path, special))
        return cli_complain(EXIT_FAILURE,
                            "%s or %s has a character that would split the options; mount them by "
                            "hand, as docs/tools.md shows",
                            program, socket_path);
    /* The directory, since a node that restarts makes a new socket. */
    char *dir = path_parent(socket_path);
    printf("-v %s:/usr/local/bin/mesh:ro -v %s:" MOUNT_POINT ":ro -e " PATHS_CONTAINER_VARIABLE
           "=" MOUNT_POINT "/%s\n",
           program, dir, path_name(socket_path));
    free(dir);
    return EXIT_SUCCESS;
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
