/* mesh trace: the last build's timeline, as JSON or as a page. */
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
    bool wants_page = false;
    if (cli_parse(argc, argv, (struct flag[]){{"html", .is_given = &wants_page}, {0}}, 1) < 0)
        return EXIT_USAGE;
    const char *path = argv[1];
    if (path && !wants_page)
        return cli_complain(EXIT_USAGE, "unexpected argument '%s'; see `mesh help trace`", path);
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
        return cli_fail(&err);
    return chooses_name ? cli_complain(EXIT_SUCCESS, "wrote %s", path) : EXIT_SUCCESS;
}
