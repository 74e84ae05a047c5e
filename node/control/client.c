#include "node/control/client.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/path.h"
#include "gossip/update.h"
#include "node/control/socket.h"
#include "node/control/status.h"
#include "node/host/sysinfo.h"

#define REPLY_TIMEOUT_SECONDS 5

static bool holds(const char *dir, const char *name)
{
    char *path = path_join(dir, name);
    bool found = !access(path, F_OK);
    free(path);
    return found;
}

/* The host may have been renamed since its node started, as DHCP does to laptops. Returns the
 * only directory beside `local` that has this boot's socket, or NULL. */
static char *find_former_dir(const struct paths *paths)
{
    /* A node has run under this name since the boot, so any other is another PC's. */
    if (holds(paths->local, paths->lock_name))
        return NULL;
    char *parent = path_parent(paths->local), *found = NULL;
    size_t matches = 0;
    DIR *listing = opendir(parent);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(entry->d_name, PATHS_LOCAL_PREFIX))
            continue;
        char *dir = path_join(parent, entry->d_name);
        if (holds(dir, paths->socket_name) && matches++ == 0)
            found = dir;
        else
            free(dir);
    }
    if (listing)
        closedir(listing);
    free(parent);
    if (matches == 1)
        return found;
    free(found);
    return NULL;
}

/* On success, `paths->local` is the directory of the node that has answered. */
static int connect_to_own(struct paths *paths, struct err *err)
{
    struct err cause;
    if (paths_find_local(paths, err))
        return -1;
    int fd = control_socket_connect(paths->local, paths->socket_name, &cause);
    char *former = fd < 0 && cause.number == ENOENT ? find_former_dir(paths) : NULL;
    if (former && text_copy(paths->local, sizeof paths->local, former))
        fd = control_socket_connect(former, paths->socket_name, &cause);
    free(former);
    if (fd >= 0 || !err)
        return fd;
    *err = cause;
    /* A socket that refuses is what a killed node leaves. */
    if (cause.number == ENOENT || cause.number == ECONNREFUSED) {
        err_set(err, "no node is running");
        err->number = ENOENT;
    }
    return -1;
}

int control_connect(struct err *err)
{
    struct paths paths;
    return connect_to_own(&paths, err);
}

static char *container_socket_below(const char *dir)
{
    char *path = control_container_path(dir);
    if (!access(path, F_OK))
        return path;
    free(path);
    return NULL;
}

char *control_find_container_socket(void)
{
    struct paths paths;
    if (paths_container_socket())
        return mem_copy_text(paths_container_socket());
    int fd = connect_to_own(&paths, NULL);
    char *path = fd >= 0 ? container_socket_below(paths.local) : NULL;
    file_close(fd);
    if (path)
        return path;
    char *service_dir = path_parent(control_service_path());
    path = container_socket_below(service_dir);
    free(service_dir);
    return path;
}

int control_connect_for_ticket(struct err *err)
{
    return paths_container_socket() ? control_container_connect(err) : control_service_connect(err);
}

int control_connect_to_member(const struct address *address, struct err *err)
{
    uint8_t packed[PACKED_ADDRESS_MOST];
    struct buf request = {0};
    int fd = control_container_connect(err);
    CONTROL_BEGIN(&request, control_connect,
                  .address = span_of(packed, address_pack(address, packed)));
    if (fd >= 0 && frame_send(fd, buf_span(&request), err)) {
        close(fd);
        fd = -1;
    }
    buf_free(&request);
    return fd;
}

struct wire_out control_add_version(struct wire_out request)
{
    WIRE_PUT(&request, control_request_header, .v = CONTROL_VERSION);
    return request;
}

struct wire_out control_begin(struct buf *request, unsigned type)
{
    return control_add_version(wire_begin_message(request, type));
}

int control_exchange(int socket_fd, struct span request, struct buf *bytes, struct wire_doc *reply,
                     struct err *err)
{
    struct timeval timeout = {.tv_sec = REPLY_TIMEOUT_SECONDS};
    struct err cause;
    if (setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout))
        return err_system(err, "cannot set a time-out");
    if (frame_send(socket_fd, request, &cause) ||
        frame_receive(socket_fd, CONTROL_REPLY_LIMIT, bytes, &cause))
        return err_set(err, "the node did not answer: %s",
                       cause.number == EAGAIN ? "it is stopped or stuck" : cause.text);
    if (wire_parse(reply, buf_span(bytes), err))
        return err_wrap(err, "the node's answer");
    if (wire_type(&reply->root) != CONTROL_ERROR)
        return 0;
    char reason[LIMIT_REASON];
    bool has_reason =
        span_to_text(WIRE_READ(control_error, &reply->root).reason, reason, sizeof reason);
    wire_doc_free(reply);
    return err_set(err, "%s", has_reason ? reason : "the node refused");
}

int control_call(struct control_call *call, int fd, struct err *err)
{
    if (fd < 0)
        return -1;
    int status = control_exchange(fd, buf_span(&call->request), &call->bytes, &call->doc, err);
    close(fd);
    call->reply = status ? NULL : &call->doc.root;
    return status;
}

void control_call_free(struct control_call *call)
{
    if (call->reply)
        wire_doc_free(&call->doc);
    buf_free(&call->request);
    buf_free(&call->bytes);
    call->reply = NULL;
}

int control_request_on(int socket_fd, unsigned type, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    control_begin(&request, type);
    int status = control_exchange(socket_fd, buf_span(&request), &bytes, &reply, err);
    if (!status)
        wire_doc_free(&reply);
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

void control_notify(unsigned type)
{
    int fd = control_connect(NULL);
    if (fd < 0)
        return;
    control_request_on(fd, type, NULL);
    close(fd);
}

static bool own_node_is_member(void)
{
    struct status_report report;
    if (status_fetch(&report, NULL))
        return false;
    bool is_member = !report.is_guest;
    status_free(&report);
    return is_member;
}

int control_connect_lender(struct err *err)
{
    struct err cause;
    if (paths_container_socket() || access(control_service_path(), F_OK) || own_node_is_member())
        return control_connect(err);
    int fd = control_service_connect(&cause);
    if (fd < 0 && cause.number == ENOENT)
        return control_connect(err);
    if (fd < 0 && err)
        *err = cause;
    return fd;
}

unsigned control_suggested_jobs(void)
{
    struct status_report report = {0};
    status_fetch_from(control_connect_lender(NULL), &report, NULL);
    unsigned jobs = status_suggested_jobs(&report, sysinfo_cpus());
    status_free(&report);
    return jobs;
}
