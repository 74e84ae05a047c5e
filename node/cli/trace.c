/* mesh trace. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "node/buildlog/chrome_trace.h"
#include "node/cli/commands.h"

static int save(const char *path, struct span bytes, struct err *err)
{
    if (!path || !strcmp(path, "-"))
        return file_write_fd(STDOUT_FILENO, bytes, err);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return err_system(err, "cannot write %s", path);
    int status = file_write_fd(fd, bytes, err);
    if (close(fd) && !status)
        return err_system(err, "cannot write %s", path);
    return status ? err_wrap(err, "cannot write %s", path) : 0;
}

int command_trace(int argc, char **argv)
{
    bool wants_page = argc > 1 && !strcmp(argv[1], "--html");
    const char *path =
        wants_page && argc > 2 && (argv[2][0] != '-' || !argv[2][1]) ? argv[2] : NULL;
    int known = 1 + wants_page + (path != NULL);
    if (argc > known)
        return command_refuse_argument("trace", argv[known]);
    bool chooses_name = wants_page && !path && isatty(STDOUT_FILENO);
    if (chooses_name)
        path = "mesh-trace.html";

    struct logged_build build = {0};
    struct buf text = {0};
    struct err err;
    int status = buildlog_load(&build, &err);
    if (!status) {
        (wants_page ? chrome_trace_write_page : chrome_trace_write_json)(&build, &text);
        status = save(path, buf_span(&text), &err);
    }
    buf_free(&text);
    logged_build_free(&build);
    if (status)
        return cli_complain(EXIT_FAILURE, "%s", err.text);
    return chooses_name ? cli_complain(EXIT_SUCCESS, "wrote %s", path) : EXIT_SUCCESS;
}
