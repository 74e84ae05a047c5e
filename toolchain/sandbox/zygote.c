#include "toolchain/sandbox/zygote.h"

#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "toolchain/intercept/fd_pass.h"

int zygote_spawn(int zygote_fd, int socket_fd, struct err *err)
{
    return fd_pass_send(zygote_fd, socket_fd, &(char){0}, 1)
               ? 0
               : err_system(err, "cannot start a sandbox");
}

int zygote_serve(int node_fd)
{
    /* If memory runs out after all, the kernel is to kill tasks and not the owner's programs. */
    file_write_text("/proc/self/oom_score_adj", "1000", NULL);
    signal(SIGCHLD, SIG_IGN);
    for (int fd; fd_pass_receive(node_fd, &fd, &(char){0}, 1); close(fd)) {
        if (fd < 0 || fork())
            continue;
        close(node_fd);
        signal(SIGCHLD, SIG_DFL);
        /* The node finds a sandbox's processes by this group, which tasks cannot leave. */
        setpgid(0, 0);
        return fd;
    }
    _exit(0);
}
