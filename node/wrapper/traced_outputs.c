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
#include "toolchain/fs/elf.h"

struct output_collector {
    struct access_log *accesses;
    struct result result;
    VEC(struct buf) blocks; /* what the result's spans borrow */
    size_t space;
    mode_t umask;
    bool is_probe;
};

static bool take_space(struct output_collector *collector, size_t size, const char *what)
{
    if (size > collector->space) {
        mark_uncacheable(collector->accesses, "%s is too large to keep", what);
        return false;
    }
    collector->space -= size;
    return true;
}

static struct span pack(struct output_collector *collector, struct span bytes, const char *what)
{
    struct buf block = {0};
    if (bytes.size && take_space(collector, bytes.size, what)) {
        compress_block(bytes, COMPRESS_FAST, &block);
        VEC_PUSH(collector->blocks, block);
    }
    return buf_span(&block);
}

static struct span pack_file(struct output_collector *collector, const char *path,
                             const struct stat *expected)
{
    struct buf block = {0};
    struct stat after;
    struct err err;
    size_t size = (size_t)expected->st_size;
    if (!take_space(collector, size, path))
        return buf_span(&block);
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && size && compress_fd(fd, size, COMPRESS_FAST, &block, &err))
        mark_uncacheable(collector->accesses, "%s cannot be kept: %s", path, err.text);
    else if (fd < 0 || fstat(fd, &after) || after.st_ino != expected->st_ino ||
             after.st_size != expected->st_size ||
             clock_nanoseconds(after.st_ctim) != clock_nanoseconds(expected->st_ctim))
        mark_uncacheable(collector->accesses, "%s cannot be read back as it was written", path);
    else if (expected->st_mode & S_IXUSR && collector->is_probe && !elf_is_program(fd))
        mark_uncacheable(collector->accesses, "%s may hold the time of its link", path);
    if (fd >= 0)
        close(fd);
    VEC_PUSH(collector->blocks, block);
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

static bool has_change(const struct result *result, const char *path)
{
    for (size_t i = 0; i < result->changes.count; i++)
        if (!strcmp(result->changes.items[i].path, path))
            return true;
    return false;
}

static bool is_module(const struct access_log *accesses, const char *path)
{
    char temp[LIMIT_PATH];
    return fortran_module_is_named(path) &&
           text_format(temp, sizeof temp, "%s" FORTRAN_MODULE_TEMP, path) &&
           access_log_find(accesses, temp);
}

/* The mode that it was created with, so that a default ACL has its usual effect. */
static uint32_t check_output(struct output_collector *collector, const struct path_access *used,
                             const struct stat *now)
{
    const struct file_stamp *before = &used->stamp;
    uint32_t mode = now->st_mode & 07777;
    bool makes_programs = collector->accesses->is_rustc || collector->is_probe;
    uint32_t usual = makes_programs && mode & S_IXUSR ? 0777 : 0666;
    bool is_usual = mode == (usual & ~collector->umask);
    bool is_old_file =
        !before->error && before->device == now->st_dev && before->inode == now->st_ino;
    if (S_ISDIR(now->st_mode))
        mark_uncacheable(collector->accesses, "it makes the directory %s", used->path);
    else if (!S_ISREG(now->st_mode) || now->st_nlink > 1)
        mark_uncacheable(collector->accesses, "%s has hard links, or is not a regular file",
                         used->path);
    else if (is_old_file && before->ctime_ns == clock_nanoseconds(now->st_ctim) &&
             !is_module(collector->accesses, used->path))
        mark_uncacheable(collector->accesses, "it failed to write %s", used->path);
    else if (is_old_file && !is_usual)
        mark_uncacheable(collector->accesses, "%s may have kept an older file's mode", used->path);
    else if (mode & 07000)
        mark_uncacheable(collector->accesses, "it set the mode of %s", used->path);
    return is_usual ? usual : mode;
}

static void collect_file(struct output_collector *collector, const struct path_access *used)
{
    struct access_log *accesses = collector->accesses;
    struct stat now;
    if (lstat(used->path, &now)) {
        if (errno != ENOENT || !used->stamp.error)
            mark_uncacheable(accesses, "it removed %s", used->path);
        return;
    }
    struct change change = {.kind = CHANGE_CREATE,
                            .path = locate(used->path),
                            .mode = check_output(collector, used, &now),
                            .is_module = is_module(accesses, used->path)};
    if (!change.path || !path_is_clean(change.path) || strlen(change.path) >= LIMIT_PATH)
        mark_uncacheable(accesses, "the directory of %s cannot be found", used->path);
    else if (collector->result.changes.count == LIMIT_CHANGES)
        mark_uncacheable(accesses, "it changed more than %d files", LIMIT_CHANGES);
    if (!change.path || accesses->uncacheable[0] || has_change(&collector->result, change.path)) {
        free(change.path);
        return;
    }
    change.content = pack_file(collector, used->path, &now);
    VEC_PUSH(collector->result.changes, change);
}

void traced_run_collect(struct traced_run *traced, size_t most, struct buf *result)
{
    struct access_log *accesses = &traced->accesses;
    struct output_collector collector = {
        .accesses = accesses, .space = most, .umask = umask(0), .is_probe = traced->is_probe};
    umask(collector.umask);
    collector.result.exit_status = (uint32_t)child_status(&traced->child);
    collector.result.out = pack(&collector, buf_span(&traced->out), "its output");
    collector.result.errors = pack(&collector, buf_span(&traced->errors), "its output");
    for (size_t i = 0; !accesses->uncacheable[0] && i < accesses->paths.count; i++)
        if (accesses->paths.items[i]->uses & ACCESS_WRITE)
            collect_file(&collector, accesses->paths.items[i]);
    struct err err;
    if (!accesses->uncacheable[0] &&
        !buf_try_reserve(result, result_packed_size(&collector.result), &err))
        mark_uncacheable(accesses, "its result cannot be kept: %s", err.text);
    if (!accesses->uncacheable[0]) {
        struct wire_out out = wire_begin(result);
        result_write(&collector.result, &out);
    }
    result_free(&collector.result);
    for (size_t i = 0; i < collector.blocks.count; i++)
        buf_free(&collector.blocks.items[i]);
    free(collector.blocks.items);
}
