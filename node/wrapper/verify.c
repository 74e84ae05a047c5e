#include "node/wrapper/verify.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/frame.h"
#include "crypto/hash.h"
#include "toolchain/action/result.h"

/* Or two runs that record the time in seconds would agree, against an honest peer. */
#define CLOCK_TICK_US 1100000

void verify_read_comparison(struct comparison *comparison, const struct control_run_local *answer,
                            int file_fd)
{
    struct payload *result = &comparison->result;
    if (payload_open(result, answer->compare, file_fd, NULL) || !result->bytes.size)
        return;
    if (!result->mapping) {
        buf_append(&comparison->copy, result->bytes.data, result->bytes.size);
        result->bytes = buf_span(&comparison->copy);
    }
    wire_as_strings(answer->outputs, &comparison->outputs, LIMIT_CHANGES);
}

enum hash_status {
    FILE_MISSING,
    FILE_HASHED,
    FILE_UNREADABLE
};

static enum hash_status hash_path(const char *path, struct hash *out)
{
    struct stat status;
    *out = (struct hash){0};
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return FILE_MISSING;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && !hash_file(fd, out, NULL);
    if (fd >= 0)
        close(fd);
    return is_read ? FILE_HASHED : FILE_UNREADABLE;
}

static int add_to_hash(void *hasher, struct span piece, struct err *err)
{
    (void)err;
    hasher_add(hasher, piece);
    return 0;
}

/* What cannot be read here is not held against the peer. */
static bool is_on_disk(const struct change *change)
{
    struct hash found;
    struct hasher hasher;
    if (change_compare_module(change) != MODULE_DIFFERS)
        return true;
    hasher_start(&hasher);
    enum hash_status status = hash_path(change->path, &found);
    if (status != FILE_HASHED)
        return status == FILE_UNREADABLE || change->kind == CHANGE_UNLINK;
    bool is_sound = change->kind != CHANGE_UNLINK &&
                    (!change->content.size ||
                     !decompress_stream(change->content, LIMIT_FILE, add_to_hash, &hasher, NULL));
    struct hash claimed = hasher_finish(&hasher);
    return is_sound && hash_equal(&found, &claimed);
}

static bool is_left_out(const struct result *result, const char *path)
{
    struct stat made, listed;
    if (stat(path, &made))
        return false;
    for (size_t i = 0; i < result->changes.count; i++)
        if (!stat(result->changes.items[i].path, &listed) && listed.st_dev == made.st_dev &&
            listed.st_ino == made.st_ino)
            return false;
    return true;
}

/* `fresh` are the outputs that did not exist before the run. */
static bool peer_agrees(const struct result *result, const struct strings *fresh)
{
    for (size_t i = 0; i < result->changes.count; i++)
        if (!is_on_disk(&result->changes.items[i]))
            return false;
    for (size_t i = 0; i < fresh->count; i++)
        if (is_left_out(result, fresh->items[i]))
            return false;
    return true;
}

static struct hash hash_files(const struct result *result, const struct strings *fresh)
{
    struct hasher hasher;
    struct hash hash;
    hasher_start(&hasher);
    for (size_t i = 0; i < result->changes.count + fresh->count; i++) {
        hash_path(i < fresh->count ? fresh->items[i] : result->changes.items[i - fresh->count].path,
                  &hash);
        hasher_add(&hasher, span_of(&hash, sizeof hash));
    }
    return hasher_finish(&hasher);
}

static bool silence(void *context)
{
    (void)context;
    int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0 && dup2(fd, STDERR_FILENO) >= 0;
}

static int run(const char *path, char **argv, bool is_silent, struct child *child)
{
    if (child_start(child, path, argv, is_silent, is_silent ? silence : NULL, NULL, NULL))
        return -1;
    while (!child->has_ended)
        if (child_wait(child, -1) == SIGTSTP)
            child_suspend(child);
    child_release(child);
    return 0;
}

/* A failure here says nothing of the peer: this PC may be out of memory or disk. */
static int run_and_compare(const struct result *result, const struct strings *fresh, int node_fd,
                           const char *path, char **argv, struct child *ended)
{
    if (run(path, argv, false, ended))
        return -1;
    if (child_status(ended))
        return 0;
    bool differs = !peer_agrees(result, fresh), repeats = false;
    if (differs) {
        struct hash first = hash_files(result, fresh);
        usleep(CLOCK_TICK_US);
        if (run(path, argv, true, ended))
            return -1;
        if (child_status(ended)) /* its outputs may be gone, and nobody has seen why */
            return WIFSIGNALED(ended->wait_status) ? 0 : -1;
        struct hash second = hash_files(result, fresh);
        repeats = hash_equal(&first, &second);
    }
    struct buf message = {0};
    WIRE_BEGIN(&message, control_compared, .differs = differs, .repeats = repeats);
    frame_send(node_fd, buf_span(&message), NULL);
    buf_free(&message);
    return 0;
}

int verify_run_comparison(struct comparison *comparison, int node_fd, const char *path, char **argv,
                          struct child *ended)
{
    struct result result;
    struct strings fresh = {0};
    int status = -1;
    for (size_t i = 0; i < comparison->outputs.count; i++)
        if (access(comparison->outputs.items[i], F_OK))
            strings_add(&fresh, comparison->outputs.items[i]);
    if (!crypto_start(NULL) && !result_parse(&result, comparison->result.bytes, NULL)) {
        status = run_and_compare(&result, &fresh, node_fd, path, argv, ended);
        result_free(&result);
    }
    strings_free(&fresh);
    strings_free(&comparison->outputs);
    payload_close(&comparison->result);
    buf_free(&comparison->copy);
    return status;
}
