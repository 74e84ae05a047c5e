#include "node/wrapper/traced_run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/path.h"
#include "toolchain/action/result.h"

struct collection {
    struct trace *trace;
    struct outcome outcome;
    VEC(struct buf) blocks; /* what the outcome's spans borrow */
    size_t room;
    mode_t umask;
};

static bool take_room(struct collection *collection, size_t size, const char *what)
{
    if (size > collection->room) {
        trace_spoil(collection->trace, "%s is too large to keep", what);
        return false;
    }
    collection->room -= size;
    return true;
}

static struct span pack(struct collection *collection, struct span bytes, const char *what)
{
    struct buf block = {0};
    if (bytes.size && take_room(collection, bytes.size, what)) {
        compress_block(bytes, COMPRESS_FAST, &block);
        VEC_PUSH(collection->blocks, block);
    }
    return buf_span(&block);
}

static struct span pack_file(struct collection *collection, const char *path,
                             const struct stat *expected)
{
    struct buf block = {0};
    struct stat after;
    struct err err;
    size_t size = (size_t)expected->st_size;
    if (!take_room(collection, size, path))
        return buf_span(&block);
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && size && compress_fd(fd, size, COMPRESS_FAST, &block, &err))
        trace_spoil(collection->trace, "%s cannot be kept: %s", path, err.text);
    else if (fd < 0 || fstat(fd, &after) || after.st_ino != expected->st_ino ||
             after.st_size != expected->st_size ||
             clock_nanoseconds(after.st_ctim) != clock_nanoseconds(expected->st_ctim))
        trace_spoil(collection->trace, "%s cannot be read back as it was written", path);
    if (fd >= 0)
        close(fd);
    VEC_PUSH(collection->blocks, block);
    return buf_span(&block);
}

/* NULL if its directory cannot be found. */
static char *locate(const char *path)
{
    const char *name = path_name(path);
    char *spelled = mem_format("%.*s.", (int)(name - path), path), dir[LIMIT_PATH];
    char *clean = realpath(spelled, dir) ? path_join(dir, name) : NULL;
    free(spelled);
    return clean;
}

static bool has_change(const struct outcome *outcome, const char *path)
{
    for (size_t i = 0; i < outcome->changes.count; i++)
        if (!strcmp(outcome->changes.items[i].path, path))
            return true;
    return false;
}

/* The mode that it was created with, so that a default ACL has its usual effect. */
static uint32_t judge(struct collection *collection, const struct probe *probe,
                      const struct stat *now)
{
    const struct stamp *before = &probe->stamp;
    uint32_t mode = now->st_mode & 07777;
    bool is_usual = mode == (0666 & ~collection->umask);
    bool is_old_file =
        !before->error && before->device == now->st_dev && before->inode == now->st_ino;
    if (!S_ISREG(now->st_mode) || now->st_nlink > 1)
        trace_spoil(collection->trace, "%s is a link, or no plain file", probe->path);
    else if (is_old_file && before->ctime_ns == clock_nanoseconds(now->st_ctim))
        trace_spoil(collection->trace, "it failed to write %s", probe->path);
    else if (is_old_file && !is_usual)
        trace_spoil(collection->trace, "%s may have kept an older file's mode", probe->path);
    else if (mode & 07000)
        trace_spoil(collection->trace, "it set the mode of %s", probe->path);
    return is_usual ? 0666 : mode;
}

static void collect_file(struct collection *collection, const struct probe *probe)
{
    struct trace *trace = collection->trace;
    struct stat now;
    if (lstat(probe->path, &now)) {
        if (errno != ENOENT || !probe->stamp.error)
            trace_spoil(trace, "it removed %s", probe->path);
        return;
    }
    struct change change = {
        .kind = CHANGE_CREATE, .path = locate(probe->path), .mode = judge(collection, probe, &now)};
    if (!change.path || !path_is_clean(change.path) || strlen(change.path) >= LIMIT_PATH)
        trace_spoil(trace, "the directory of %s cannot be found", probe->path);
    else if (collection->outcome.changes.count == LIMIT_CHANGES)
        trace_spoil(trace, "it changed more than %d files", LIMIT_CHANGES);
    if (!change.path || trace->flaw[0] || has_change(&collection->outcome, change.path)) {
        free(change.path);
        return;
    }
    change.content = pack_file(collection, probe->path, &now);
    VEC_PUSH(collection->outcome.changes, change);
}

void watch_collect(struct watched *watched, size_t most, struct buf *outcome)
{
    struct trace *trace = &watched->trace;
    struct collection collection = {.trace = trace, .room = most, .umask = umask(0)};
    umask(collection.umask);
    collection.outcome.exit_status = (uint32_t)child_status(&watched->child);
    collection.outcome.out = pack(&collection, buf_span(&watched->out), "its output");
    collection.outcome.errors = pack(&collection, buf_span(&watched->errors), "its output");
    for (size_t i = 0; !trace->flaw[0] && i < trace->probes.count; i++)
        if (trace->probes.items[i]->uses & PROBE_WRITE)
            collect_file(&collection, trace->probes.items[i]);
    struct err err;
    if (!trace->flaw[0] &&
        !buf_try_reserve(outcome, outcome_packed_size(&collection.outcome), &err))
        trace_spoil(trace, "its result cannot be kept: %s", err.text);
    if (!trace->flaw[0]) {
        struct wire_out out = wire_begin(outcome);
        outcome_write(&collection.outcome, &out);
    }
    outcome_free(&collection.outcome);
    for (size_t i = 0; i < collection.blocks.count; i++)
        buf_free(&collection.blocks.items[i]);
    free(collection.blocks.items);
}
