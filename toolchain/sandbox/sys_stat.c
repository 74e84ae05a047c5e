/* stat. A generic task is told the origin's figures where the sandbox's own would mislead it. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

/* Keeps the numbers of new files apart from those that the origin's have. */
#define NEW_INODE ((ino_t)1 << (8 * sizeof(ino_t) - 12))
#define EXT4_DIR_SIZE 4096

/* A directory's figures come with its listing, if that is served. They are not observed: every
 * shell looks at its directory, which a parallel build changes all the time. */
static int learn_dir(struct sandbox *sandbox, struct input_entry *dir)
{
    if (dir->listing_id || dir->listing_asked_in == sandbox->run.number)
        return 0;
    dir->listing_asked_in = sandbox->run.number;
    return sandbox_ask(sandbox, dir->path, true, WANT_LISTING) ? -1 : sandbox_await(sandbox);
}

static void take_identity(const struct file_attrs *attrs, struct stat *status)
{
    status->st_dev = attrs->device;
    status->st_ino = attrs->inode;
    status->st_uid = attrs->uid;
    status->st_gid = attrs->gid;
}

/* A stub has no blocks, a bind has the lender's time, and filling a stub moves its change time. */
static void correct_file(const struct fact *fact, struct stat *status)
{
    status->st_mode = S_IFREG | fact->mode;
    status->st_nlink = fact->links;
    status->st_blocks = fact->blocks;
    status->st_atim = status->st_mtim = clock_timespec(fact->mtime_ns);
    status->st_ctim = clock_timespec(fact->ctime_ns);
}

static int correct_origins(struct sandbox *sandbox, struct input_entry *entry, struct stat *status)
{
    /* Learning may take the fact back. */
    struct fact fact = entry->fact;
    if (S_ISDIR(status->st_mode)) {
        if (!dirs_is_dirty(sandbox, entry) && fact.kind == FACT_DIR)
            status->st_mode = S_IFDIR | fact.mode;
        if (learn_dir(sandbox, entry))
            return -1;
        dirs_correct_status(sandbox, entry, status);
    } else if (S_ISREG(status->st_mode) && fact.kind == FACT_FILE) {
        correct_file(&fact, status);
    }
    if (fact.inode && sandbox->run.has_removed_link)
        return run_fall_back(sandbox, "it counts the hard links of %s", entry->path);
    take_identity(&entry->placed_attrs, status);
    status->st_mode |= entry->placed_attrs.special_bits;
    return 0;
}

/* `entry` is NULL if it has no name. */
static void correct_own(const struct sandbox *sandbox, const struct input_entry *entry,
                        struct stat *status)
{
    const struct task *task = &sandbox->run.task;
    const struct dirty_file *source = changes_find_source(sandbox, status);
    struct file_attrs attrs = {.device = task->inheritance.volume_device,
                               .inode = status->st_ino | NEW_INODE,
                               .uid = task->credentials.uid,
                               .gid = task->credentials.gid};
    const struct file_attrs *above =
        entry ? &changes_nearest_clean(sandbox, entry)->placed_attrs : NULL;
    if (above)
        attrs.device = above->device;
    if (above && !source && above->special_bits & S_ISGID) {
        attrs.gid = above->gid;
        status->st_mode |= S_ISDIR(status->st_mode) ? S_ISGID : 0;
    }
    struct stat now;
    bool is_stub = source && source->before == PLACED_STUB;
    if (is_stub && entry && materialize_stat(sandbox, entry, &now) &&
        changes_keep_content(sandbox, source, entry, &now))
        status->st_blocks = source->blocks;
    else if (is_stub && source->only_appends)
        status->st_blocks = (status->st_size + 4095) / 4096 * 8;
    take_identity(source ? &source->attrs : &attrs, status);
    if (S_ISDIR(status->st_mode) && attrs.device == task->inheritance.volume_device &&
        task->inheritance.volume.f_type == EXT4_SUPER_MAGIC) {
        status->st_size = EXT4_DIR_SIZE;
        status->st_blocks = EXT4_DIR_SIZE / 512;
    }
}

static void correct_stream(const struct standard_stream *original, bool is_output,
                           struct stat *status)
{
    struct stat here = *status;
    *status = original->status;
    if (is_output && original->kind == STREAM_FILE && here.st_size != status->st_size) {
        status->st_size = here.st_size;
        status->st_blocks = (here.st_size + 4095) / 4096 * 8;
        status->st_mtim = status->st_ctim = here.st_mtim;
    }
}

static int answer(struct sandbox *sandbox, struct trap *trap, struct input_entry *entry,
                  struct stat *status, uint64_t address)
{
    int output = stdout_find(sandbox, status);
    if (stdin_is_other(sandbox, status))
        return run_fall_back(sandbox, "it uses an inherited descriptor");
    if (output || stdin_is(sandbox, status)) {
        correct_stream(&sandbox->run.task.inheritance.streams[output], output, status);
    } else if (entry && entry->is_fixed) {
        status->st_uid = status->st_gid = 0;
    } else if (entry && !changes_is_dirty(sandbox, entry)) {
        if (correct_origins(sandbox, entry, status))
            return -1;
    } else if (entry || S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) {
        correct_own(sandbox, entry, status);
    } else {
        status->st_uid = sandbox->run.task.credentials.uid;
        status->st_gid = sandbox->run.task.credentials.gid;
    }
    return trap_answer(trap, address, span_of(status, sizeof *status), 0);
}

int sys_stat_fd(struct sandbox *sandbox, struct trap *trap, int fd, uint64_t address)
{
    struct stat status;
    struct input_entry *entry = caller_entry(sandbox, trap, fd);
    bool exists = fd == AT_FDCWD ? entry && materialize_stat(sandbox, entry, &status)
                                 : caller_stat(sandbox, trap, fd, &status);
    return exists ? answer(sandbox, trap, entry, &status, address) : 0;
}

/* A compiler believes PWD if that and "." are the same directory. */
static int stat_own_cwd(struct sandbox *sandbox, struct trap *trap, uint64_t address)
{
    struct stat status;
    const struct input_entry *cwd = caller_entry(sandbox, trap, AT_FDCWD);
    if (!cwd || !materialize_stat(sandbox, cwd, &status))
        return run_fall_back(sandbox, "it used a directory that has no path");
    return sandbox->run.task.is_generic
               ? sys_stat_fd(sandbox, trap, AT_FDCWD, address)
               : trap_answer(trap, address, span_of(&status, sizeof status), 0);
}

static int stat_for_compile(struct sandbox *sandbox, struct trap *trap, const struct path_arg *path)
{
    struct resolution found;
    int status = sys_path_resolve(sandbox, trap, path, USE_STATUS, &found);
    if (status || found.error || found.kind != FACT_FILE ||
        sandbox->run.accesses.phase != RUSTC_EXPANDING)
        return status;
    access_log_note_status(&sandbox->run.accesses, path->text);
    return rustc_quirks_check_macros(sandbox);
}

int sys_stat(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution found;
    struct stat status;
    const char *path = call->first.text;
    uint64_t address = call->rest[0];
    int fd = pseudo_fs_descriptor(path);
    if (call->op == PATH_STAT && call->first.follow && !strcmp(path, PATH_OWN_CWD))
        return stat_own_cwd(sandbox, trap, address);
    if (!sandbox->run.task.is_generic)
        return stat_for_compile(sandbox, trap, &call->first);
    if (!path[0] && call->flags & AT_EMPTY_PATH)
        return sys_stat_fd(sandbox, trap, call->first.dir_fd, address);
    if (fd >= 0 && call->first.follow)
        return caller_stat(sandbox, trap, fd, &status)
                   ? answer(sandbox, trap, caller_entry(sandbox, trap, fd), &status, address)
                   : trap_fail(trap, ENOENT);
    if (pseudo_fs_lacks(path))
        return trap_fail(trap, ENOENT);
    if (sys_path_resolve(sandbox, trap, &call->first, USE_STATUS, &found))
        return -1;
    if (found.error || !materialize_stat(sandbox, found.entry, &status))
        return 0;
    return answer(sandbox, trap, found.entry, &status, address);
}

int sys_stat_volume(struct sandbox *sandbox, struct trap *trap, const struct input_entry *entry,
                    uint64_t address)
{
    const struct inheritance *inheritance = &sandbox->run.task.inheritance;
    const struct input_entry *known = changes_nearest_clean(sandbox, entry);
    if (known->placed_attrs.device != inheritance->volume_device)
        return run_fall_back(sandbox, "it asks about the file system of %s", entry->path);
    return trap_answer(trap, address, span_of(&inheritance->volume, sizeof inheritance->volume), 0);
}
