#include "toolchain/sandbox/materialize.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/cas/digest_cache.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/sandbox/permissions.h"

/* A bind mount shows the wrong time and inode, so only public programs get one. */
#define BIND_ABOVE (256 * KIB)
/* In place of a descriptor: the content came inside the fact. */
#define INLINE_SOURCE INT_MAX

static void mark(struct sandbox *sandbox, struct input_entry *entry, enum placed placed)
{
    entry->placed = placed;
    entry->placed_id = entry->fact.id;
    entry->placed_attrs = entry->fact.attrs;
    entry->placed_serial = ++sandbox->tree.serials;
    entry->placed_under = entry->parent ? entry->parent->placed_serial : 0;
    free(entry->interpreter);
    entry->interpreter = NULL;
}

void materialize_fixed(struct sandbox *sandbox, struct input_entry *entry, enum fact_kind kind)
{
    entry->is_fixed = true;
    entry->fact.kind = kind;
    mark(sandbox, entry, kind == FACT_DIR ? PLACED_DIR : PLACED_BIND);
}

void materialize_start(struct sandbox *sandbox)
{
    struct input_tree *tree = &sandbox->tree;
    struct input_entry *devices = input_tree_find(tree, "/dev");
    mark(sandbox, tree->root, PLACED_DIR);
    materialize_fixed(sandbox, devices, FACT_DIR);
    for (const char *const *name = namespaces_devices; *name; name++)
        materialize_fixed(sandbox, input_tree_child(tree, devices, *name), FACT_FILE);
    materialize_fixed(sandbox, input_tree_find(tree, PROC_THREADS_DIR), FACT_DIR);
    materialize_fixed(sandbox, input_tree_find(tree, PROC_FDS_DIR), FACT_DIR);
}

enum placed materialize_current(const struct input_entry *entry)
{
    bool is_orphan = entry->parent && entry->placed_under != entry->parent->placed_serial;
    return is_orphan ? PLACED_NOTHING : entry->placed;
}

int materialize_open(const struct sandbox *sandbox, const struct input_entry *entry, int flags)
{
    return open_nofollow(sandbox->namespaces.root_fd, entry->parent ? entry->path + 1 : ".", flags);
}

bool materialize_stat(const struct sandbox *sandbox, const struct input_entry *entry,
                      struct stat *status)
{
    int fd = materialize_open(sandbox, entry, O_PATH | O_NOFOLLOW);
    bool exists = fd >= 0 && !fstat(fd, status);
    file_close(fd);
    return exists;
}

int materialize_unnamed(const struct sandbox *sandbox, int flags)
{
    return openat(sandbox->namespaces.root_fd, ".", O_TMPFILE | O_EXCL | O_CLOEXEC | flags, 0600);
}

int materialize_reopen(int fd, int flags)
{
    char link[32];
    text_format(link, sizeof link, "/proc/self/fd/%d", fd);
    return open(link, flags | O_CLOEXEC);
}

static int open_dir(const struct sandbox *sandbox, const struct input_entry *entry)
{
    return materialize_open(sandbox, entry->parent, O_PATH | O_DIRECTORY);
}

static void unbind_within(struct sandbox *sandbox, const struct input_entry *top)
{
    for (size_t i = sandbox->bound.count; i--;) {
        const struct input_entry *entry = sandbox->bound.items[i];
        int dir = path_is_within(entry->path, top->path) ? open_dir(sandbox, entry) : -1;
        if (dir < 0)
            continue;
        namespaces_unbind(dir, entry->name);
        close(dir);
        VEC_SWAP_REMOVE(sandbox->bound, i);
    }
}

void materialize_remove(struct sandbox *sandbox, struct input_entry *entry)
{
    if (entry->placed == PLACED_DIR || entry->placed == PLACED_BIND)
        unbind_within(sandbox, entry);
    int dir = open_dir(sandbox, entry);
    if (dir >= 0) {
        file_remove_tree(dir, entry->name);
        close(dir);
    }
    mark(sandbox, entry, PLACED_NOTHING);
}

static int write_piece(void *fd, struct span bytes)
{
    return file_write_fd(*(int *)fd, bytes, NULL);
}

/* `source` is from open_content. A private file is decrypted only into the sandbox's memory. */
static int copy_content(const struct sandbox *sandbox, const struct fact *fact, int source, int fd)
{
    if (source == INLINE_SOURCE)
        return file_write_fd(fd, fact->content, NULL);
    if (!fact->is_public)
        return cas_scope_read(&sandbox->cas_scope, source, &fact->hash, write_piece, &fd);
    for (off_t at = 0; (uint64_t)at < fact->size;)
        if (sendfile(fd, source, &at, fact->size - (uint64_t)at) <= 0)
            return -1;
    return 0;
}

/* Gives the file the fact's size and time, and its content unless `source` is -1. */
static int fill(const struct sandbox *sandbox, int dir, const struct input_entry *entry, int flags,
                int source)
{
    const struct fact *fact = &entry->fact;
    struct timespec time = clock_timespec(fact->mtime_ns);
    int fd = openat(dir, entry->name, flags | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, fact->mode);
    if (fd < 0)
        return -1;
    int status =
        source < 0 ? ftruncate(fd, (off_t)fact->size) : copy_content(sandbox, fact, source, fd);
    if (!status)
        status = futimens(fd, (struct timespec[]){time, time});
    close(fd);
    return status;
}

static enum placed up_to_date(const struct input_entry *entry)
{
    return entry->placed_id == entry->fact.id ? materialize_current(entry) : PLACED_NOTHING;
}

/* Another name of the same file, if one is in place. */
static const struct input_entry *find_hard_link(const struct sandbox *sandbox,
                                                const struct fact *fact)
{
    struct span key = span_of(&fact->inode, sizeof fact->inode);
    const struct input_entry *other = fact->inode ? hashmap_get(&sandbox->by_inode, key) : NULL;
    enum placed placed = other ? up_to_date(other) : PLACED_NOTHING;
    bool is_same = (placed == PLACED_COPY || placed == PLACED_STUB) &&
                   other->fact.inode == fact->inode && other->fact.mtime_ns == fact->mtime_ns &&
                   other->fact.mode == fact->mode && other->fact.size == fact->size;
    return is_same ? other : NULL;
}

static int make_file(struct sandbox *sandbox, int dir, struct input_entry *entry, int source)
{
    const struct fact *fact = &entry->fact;
    const struct input_entry *other = find_hard_link(sandbox, fact);
    int other_dir = other ? open_dir(sandbox, other) : -1;
    bool is_linked = other_dir >= 0 && !linkat(other_dir, other->name, dir, entry->name, 0);
    file_close(other_dir);
    if (is_linked) {
        bool is_filled = other->placed == PLACED_COPY && hash_equal(&other->fact.hash, &fact->hash);
        return source < 0 || is_filled ? 0 : fill(sandbox, dir, entry, 0, source);
    }
    if (fact->inode)
        hashmap_put(&sandbox->by_inode, span_of(&fact->inode, sizeof fact->inode), entry);
    return fill(sandbox, dir, entry, O_CREAT | O_EXCL, source);
}

static int make(struct sandbox *sandbox, int dir, struct input_entry *entry, enum placed as,
                int source)
{
    if (as == PLACED_DIR)
        return mkdirat(dir, entry->name, permissions_dir_mode(&entry->fact));
    struct timespec time = clock_timespec(entry->fact.mtime_ns);
    if (as == PLACED_SYMLINK)
        return symlinkat(entry->fact.target, dir, entry->name) ||
               utimensat(dir, entry->name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
    if (as != PLACED_BIND)
        return make_file(sandbox, dir, entry, source);
    struct stat status;
    if (fstat(source, &status))
        return -1;
    entry->bound_mtime_ns = clock_nanoseconds(status.st_mtim);
    VEC_PUSH(sandbox->bound, entry);
    return mknodat(dir, entry->name, S_IFREG, 0) ||
           namespaces_bind(&sandbox->namespaces, source, dir, entry->name, NULL);
}

static int cannot_place(struct sandbox *sandbox, const struct input_entry *entry)
{
    return run_fault(sandbox, "cannot place %s in the sandbox: %s", entry->path, strerror(errno));
}

static int put(struct sandbox *sandbox, struct input_entry *entry, enum placed as, int source)
{
    /* clang knows files by their inodes, so one that it has seen as a stub keeps its inode. */
    bool fills_stub = as == PLACED_COPY && up_to_date(entry) == PLACED_STUB;
    if (!fills_stub && materialize_current(entry) != PLACED_NOTHING)
        materialize_remove(sandbox, entry);
    int dir = open_dir(sandbox, entry);
    bool failed = dir < 0 || (fills_stub ? fill(sandbox, dir, entry, 0, source)
                                         : make(sandbox, dir, entry, as, source));
    int status = failed ? cannot_place(sandbox, entry) : 0;
    file_close(dir);
    mark(sandbox, entry, failed ? PLACED_NOTHING : as);
    return status;
}

static bool has_hash(const struct sandbox *sandbox, int fd, const struct hash *wanted)
{
    struct hash found;
    return digest_cache_hash(sandbox->cas_scope.cas_dir, fd, &found) && hash_equal(&found, wanted);
}

/* Classroom PCs are clones, so the lender often has the very file. */
static int open_local_copy(const struct fact *fact)
{
    struct stat status;
    if (!access_is_system_path(fact->path) || lstat(fact->path, &status) ||
        !S_ISREG(status.st_mode) || (uint64_t)status.st_size != fact->size ||
        (status.st_mode ^ fact->mode) & S_IXOTH || !access_is_public(fact->path, &status))
        return -1;
    return open_nofollow(AT_FDCWD, fact->path, O_RDONLY | O_NONBLOCK);
}

void materialize_hash_ahead(const struct sandbox *sandbox, const struct input_entry *entry)
{
    struct hash hash;
    int fd = entry->fact.kind == FACT_FILE ? open_local_copy(&entry->fact) : -1;
    if (fd < 0)
        return;
    if (digest_cache_would_keep(fd))
        digest_cache_hash(sandbox->cas_scope.cas_dir, fd, &hash);
    close(fd);
}

struct content_summary {
    uint64_t size;
    bool is_program;
};

static int inspect_piece(void *context, struct span bytes)
{
    struct content_summary *inspection = context;
    if (!inspection->size)
        inspection->is_program = elf_starts_program(bytes);
    inspection->size += bytes.size;
    return 0;
}

/* Returns whether it is sound, and notes a program that is not this PC's own. */
static bool admit_stored(struct sandbox *sandbox, int fd, const struct fact *fact)
{
    struct content_summary found = {.is_program = fact->is_public && elf_is_program(fd)};
    bool is_sound = fact->is_public ? has_hash(sandbox, fd, &fact->hash)
                                    : !cas_scope_read(&sandbox->cas_scope, fd, &fact->hash,
                                                      inspect_piece, &found) &&
                                          found.size == fact->size;
    sandbox->is_tainted |= is_sound && found.is_program;
    return is_sound;
}

static int open_stored(struct sandbox *sandbox, const struct fact *fact)
{
    char path[LIMIT_PATH];
    cas_scope_path(&sandbox->cas_scope, &fact->hash, fact->is_public, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || admit_stored(sandbox, fd, fact))
        return fd;
    close(fd);
    unlink(path);
    return -1;
}

/* This PC's own copy, or the one in the CAS, which is fetched if need be. */
static int open_content(struct sandbox *sandbox, const struct input_entry *entry)
{
    const struct fact *fact = &entry->fact;
    uint32_t id = fact->id;
    if (fact->content.size)
        return INLINE_SOURCE;
    int fd = fact->is_public ? open_local_copy(fact) : -1;
    if (fd >= 0 && has_hash(sandbox, fd, &fact->hash))
        return fd;
    file_close(fd);
    fd = open_stored(sandbox, fact);
    if (fd >= 0 || sandbox_fetch(sandbox, fact))
        return fd;
    /* Facts are learnt while fetching. */
    fd = fact->id == id ? open_stored(sandbox, fact) : -1;
    return fd < 0 ? run_fall_back(sandbox, "%s could not be fetched", entry->path) : fd;
}

static void close_content(int source)
{
    if (source != INLINE_SOURCE)
        file_close(source);
}

static bool suits_binding(int source, const struct fact *fact)
{
    struct statvfs volume;
    return fact->is_public && fact->size > BIND_ABOVE && elf_is_program(source) &&
           !fstatvfs(source, &volume) && !(volume.f_flag & ST_NOEXEC);
}

static int put_content(struct sandbox *sandbox, struct input_entry *entry, bool may_bind)
{
    int source = open_content(sandbox, entry);
    if (source < 0)
        return -1;
    bool binds = may_bind && suits_binding(source, &entry->fact);
    int status = put(sandbox, entry, binds ? PLACED_BIND : PLACED_COPY, source);
    close_content(source);
    return status;
}

int materialize_dir(struct sandbox *sandbox, struct input_entry *entry)
{
    if (materialize_current(entry) != PLACED_DIR)
        return put(sandbox, entry, PLACED_DIR, -1);
    /* What it holds stays in place. */
    if (entry->placed_id == entry->fact.id)
        return 0;
    int fd = materialize_open(sandbox, entry, O_RDONLY | O_DIRECTORY);
    bool failed = fd < 0 || fchmod(fd, permissions_dir_mode(&entry->fact));
    file_close(fd);
    entry->placed_id = entry->fact.id;
    entry->placed_attrs = entry->fact.attrs;
    return failed ? cannot_place(sandbox, entry) : 0;
}

int materialize_status(struct sandbox *sandbox, struct input_entry *entry)
{
    if (entry->fact.kind == FACT_DIR)
        return materialize_dir(sandbox, entry);
    if (up_to_date(entry) != PLACED_NOTHING)
        return 0;
    if (entry->fact.kind == FACT_SYMLINK)
        return put(sandbox, entry, PLACED_SYMLINK, -1);
    /* It will probably be read next. */
    if (entry->fact.has_hash && entry->fact.size <= MIB)
        return put_content(sandbox, entry, true);
    return put(sandbox, entry, PLACED_STUB, -1);
}

int materialize_content(struct sandbox *sandbox, struct input_entry *entry)
{
    enum placed placed = up_to_date(entry);
    return placed == PLACED_COPY || placed == PLACED_BIND ? 0 : put_content(sandbox, entry, true);
}

int materialize_writable(struct sandbox *sandbox, struct input_entry *entry, bool needs_content)
{
    enum placed placed = up_to_date(entry);
    if (placed == PLACED_COPY || (placed == PLACED_STUB && !needs_content))
        return 0;
    return needs_content ? put_content(sandbox, entry, false)
                         : put(sandbox, entry, PLACED_STUB, -1);
}

int materialize_under_appended(struct sandbox *sandbox, struct input_entry *entry)
{
    struct stat before;
    int source = open_content(sandbox, entry);
    if (source < 0)
        return -1;
    int fd = materialize_open(sandbox, entry, O_WRONLY | O_NONBLOCK);
    bool failed = fd < 0 || fstat(fd, &before) || copy_content(sandbox, &entry->fact, source, fd) ||
                  futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim});
    file_close(fd);
    close_content(source);
    return failed ? cannot_place(sandbox, entry) : 0;
}

int materialize_check_bound(struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->bound.count; i++) {
        const struct input_entry *entry = sandbox->bound.items[i];
        struct stat status;
        if (materialize_stat(sandbox, entry, &status) &&
            clock_nanoseconds(status.st_mtim) != entry->bound_mtime_ns)
            return run_fault(sandbox, "its copy of %s was changed or removed", entry->path);
    }
    return 0;
}
