/* One wrapper at a time holds the lock on the start file and tries. A failure that was slow or
 * took a process is left in that file for a while, so that the others need not repeat it. */
#include "node/wrapper/guest_node.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/word_list.h"
#include "node/control/client.h"
#include "node/control/socket.h"
#include "node/host/container.h"
#include "node/host/paths.h"
#include "node/wrapper/find_program.h"

#define START_FILE "guest-start"
#define START_WAIT_MS 5000
#define RETRY_MS 20
#define STOP_WAIT_MS 5000
#define UNMAPPED_USER 65534
#define SLOW_MS 1000
#define FAILURE_KEPT_SECONDS 30
/* The node outlives this build and serves others, so it takes only what says who the user is. */
#define KEPT_VARIABLES                                                                             \
    "HOME=* USER=* LOGNAME=* PATH=* LANG=* TZ=* XDG_* MESH_HOME=* MESH_DEBUG=* "                   \
    "MESH_SERVICE_SOCKET=* LD_LIBRARY_PATH=* ASAN_OPTIONS=* UBSAN_OPTIONS=*"

/* Holds nothing of the build: not its output, jobserver, process group or signal settings. */
static _Noreturn void become_starter(const char *program, int complaints_fd)
{
    struct strings environment = {0};
    sigset_t none;
    sigemptyset(&none);
    setsid();
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (char **variable = environ; variable && *variable; variable++)
        if (word_is_in(*variable, KEPT_VARIABLES))
            strings_add(&environment, *variable);
    if (paths_container_socket())
        strings_adopt(&environment,
                      mem_format(PATHS_CONTAINER_VARIABLE "=%s", paths_container_socket()));
    int null = open("/dev/null", O_RDWR);
    if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
        dup2(complaints_fd, STDERR_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        execve(program, (char *[]){"mesh", "up", "--guest", NULL}, environment.items);
    }
    _exit(STATUS_NOT_EXECUTABLE);
}

/* Keeps the first line. False if the writer has not finished in time. */
static bool read_complaint(int fd, char *out, size_t capacity)
{
    size_t size = 0;
    ssize_t got = 1;
    uint64_t deadline = clock_ms() + START_WAIT_MS;
    for (uint64_t now = clock_ms(); got && now < deadline; now = clock_ms()) {
        char piece[256];
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(deadline - now)) <= 0)
            continue;
        got = read(fd, piece, sizeof piece);
        size_t taken = MIN_OF((size_t)MAX_OF(got, 0), capacity - 1 - size);
        memcpy(out + size, piece, taken);
        size += taken;
    }
    out[size] = '\0';
    out[strcspn(out, "\n")] = '\0';
    return !got;
}

static int start_node(struct err *err)
{
    char program[LIMIT_PATH], complaint[LIMIT_REASON];
    int ends[2];
    if (!program_own_path(program) || pipe2(ends, O_CLOEXEC))
        return err_system(err, "cannot start a guest node");
    pid_t child = fork();
    if (child == 0)
        become_starter(program, ends[1]);
    close(ends[1]);
    if (!read_complaint(ends[0], complaint, sizeof complaint) && child > 0)
        kill(child, SIGKILL);
    close(ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    int fd = control_connect(NULL);
    if (fd < 0)
        err_set(err, "the guest node did not start%s%s", complaint[0] ? ": " : "", complaint);
    return fd;
}

/* Far cheaper than a node that starts only to be refused. */
static int check_welcome(struct err *err)
{
    int fd = control_connect_for_ticket(err);
    if (fd < 0)
        return -1;
    int status = control_request_on(fd, CONTROL_TICKET, err);
    close(fd);
    return status;
}

static bool failed_lately(int start_fd, struct err *err)
{
    struct stat about;
    char reason[LIMIT_REASON] = "";
    if (fstat(start_fd, &about) || llabs(time(NULL) - about.st_mtime) >= FAILURE_KEPT_SECONDS ||
        pread(start_fd, reason, sizeof reason - 1, 0) <= 0)
        return false;
    err_set(err, "%s", reason);
    return true;
}

static int start_alone(int start_fd, struct err *err)
{
    uint64_t began = clock_ms();
    int fd = control_connect(NULL);
    if (fd >= 0 || failed_lately(start_fd, err))
        return fd;
    bool is_welcome = !check_welcome(err);
    if (is_welcome)
        fd = start_node(err);
    bool was_costly = is_welcome || clock_ms() - began >= SLOW_MS;
    if (fd < 0 && was_costly && !ftruncate(start_fd, 0))
        file_write_fd(start_fd, span_of_text(err->text), NULL);
    return fd;
}

/* Polls, since the lock's holder may be a build that was stopped with Ctrl-Z. */
static int start_or_wait(int start_fd, struct err *err)
{
    for (uint64_t deadline = clock_ms() + START_WAIT_MS; clock_ms() < deadline;) {
        if (!flock(start_fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK)
            return start_alone(start_fd, err);
        poll(NULL, 0, RETRY_MS);
        int fd = control_connect(NULL);
        if (fd >= 0)
            return fd;
    }
    return err_set(err, "the guest node did not start in time");
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* False if no node offers a socket that can be seen from here. */
static bool enter_container(void)
{
    char *path = control_find_container_socket();
    bool is_found = path;
    if (is_found)
        paths_enter_container(path);
    free(path);
    return is_found;
}

/* The service has mounts of its own, so only its process and user tell. With no service's socket,
 * there may still be one that was mounted for containers. */
static bool service_is_outside(void)
{
    if (access(control_service_path(), F_OK))
        return true;
    int fd = control_service_connect(NULL);
    struct ucred service = peer_of(fd);
    file_close(fd);
    return fd >= 0 && (!service.pid || service.uid == UNMAPPED_USER);
}

/* Connects to the node that is this process's to use, if that is running. */
static int connect_to_running(bool runs_tasks, bool is_generic, struct err *err)
{
    int fd = control_connect(err);
    if (paths_container_socket())
        return fd;
    bool is_inside = fd < 0 ? service_is_outside()
                            : runs_tasks && container_excludes(peer_of(fd).pid, is_generic);
    if (!is_inside || !enter_container())
        return fd;
    file_close(fd);
    return control_connect(err);
}

/* Follows a connection that failed with `err`. */
static int start_if_possible(struct err *err)
{
    if (err->number != ENOENT ||
        (!paths_container_socket() && access(control_service_path(), F_OK)))
        return -1;
    struct paths dirs;
    char path[LIMIT_PATH];
    paths_forget_foreign_home();
    if (paths_find(&dirs, true, err))
        return err_wrap(err, "cannot start a guest node");
    text_format(path, sizeof path, "%s/" START_FILE, dirs.local);
    int start_fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (start_fd < 0)
        return err_system(err, "cannot start a guest node: %s", path);
    int fd = start_or_wait(start_fd, err);
    close(start_fd);
    return fd;
}

int guest_node_connect_or_start(struct err *err)
{
    int fd = connect_to_running(false, false, err);
    return fd >= 0 ? fd : start_if_possible(err);
}

int guest_node_connect_for_tasks(bool is_generic, struct err *err)
{
    int fd = connect_to_running(true, is_generic, err);
    return fd >= 0 ? fd : start_if_possible(err);
}

void guest_node_prepare(bool is_generic)
{
    struct err err;
    int fd = connect_to_running(true, is_generic, &err);
    file_close(fd < 0 && paths_container_socket() ? start_if_possible(&err) : fd);
}

void guest_node_release(void)
{
    struct control_call call = {0};
    struct wire_doc reply;
    struct err err;
    int fd = paths_container_socket() ? control_connect(NULL) : -1;
    CONTROL_BEGIN(&call.request, control_down, .if_unused = true);
    if (fd >= 0 && !control_exchange(fd, buf_span(&call.request), &call.bytes, &reply, &err)) {
        wire_doc_free(&reply);
        poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, STOP_WAIT_MS);
    }
    file_close(fd);
    control_call_free(&call);
}

int guest_node_fetch_status(struct status_report *report, struct err *err)
{
    return status_fetch_from(guest_node_connect_or_start(err), report, err);
}
