#include "toolchain/files/store.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define STORE_FOLDER "store-v1"

int store_open(const char *local_folder, char *store, size_t capacity, struct err *err)
{
    static const char *const parts[] = {"public", "origins", "verified", "root"};
    if (!text_format(store, capacity, "%s/" STORE_FOLDER, local_folder))
        return err_set(err, "the path %s is too long", local_folder);
    int status = 0;
    for (size_t i = 0; !status && i < COUNT_OF(parts); i++) {
        char *path = path_join(store, parts[i]);
        status = file_make_folders(path, 0700, err);
        free(path);
    }
    return status;
}

void store_forget(const char *store, const char *origin)
{
    char *path = mem_format("%s/origins%s%s", store, origin ? "/" : "", origin ? origin : "");
    file_remove_tree(AT_FDCWD, path);
    free(path);
}

struct stored {
    char *path;
    uint64_t size;
    time_t used;
};

static int compare_use(const void *left, const void *right)
{
    time_t a = ((const struct stored *)left)->used, b = ((const struct stored *)right)->used;
    return (a > b) - (a < b);
}

void store_trim(const char *store, uint64_t most_bytes)
{
    VEC(struct stored) files = {0};
    uint64_t total = 0;
    FTS *tree = fts_open((char *[]){(char *)store, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_F)
            continue;
        const struct stat *status = entry->fts_statp;
        struct stored file = {mem_copy_text(entry->fts_path), (uint64_t)status->st_size + 4 * KIB,
                              MAX_OF(status->st_atime, status->st_mtime)};
        VEC_PUSH(files, file);
        total += file.size;
    }
    if (tree)
        fts_close(tree);
    if (files.count && total > most_bytes)
        qsort(files.items, files.count, sizeof *files.items, compare_use);
    for (size_t i = 0; i < files.count; i++) {
        if (total > most_bytes && !unlink(files.items[i].path))
            total -= files.items[i].size;
        free(files.items[i].path);
    }
    free(files.items);
}

int store_open_scratch(const char *store)
{
    char *path = path_join(store, "scratch.XXXXXX");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

void shelf_path(const struct shelf *shelf, const struct hash *hash, bool is_public,
                char out[LIMIT_PATH])
{
    char name[HASH_TEXT_SIZE];
    hash_to_text(hash, name);
    if (is_public)
        text_format(out, LIMIT_PATH, "%s/public/%s", shelf->store, name);
    else
        text_format(out, LIMIT_PATH, "%s/origins/%s/%s", shelf->store, shelf->origin, name);
}

struct draft {
    struct hasher hasher;
    struct hash wanted;
    int fd;
    char path[LIMIT_PATH], temporary[LIMIT_PATH];
};

static int create(const char *path)
{
    /* Executable, since programs are run from here through a bind mount. */
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
}

struct draft *draft_start(const struct shelf *shelf, const struct hash *hash, bool is_public,
                          struct err *err)
{
    static unsigned serial;
    struct draft *draft = aligned_alloc(_Alignof(struct draft), sizeof *draft);
    if (!draft) {
        err_system(err, "cannot store a file");
        return NULL;
    }
    draft->wanted = *hash;
    hasher_start(&draft->hasher);
    shelf_path(shelf, hash, is_public, draft->path);
    text_format(draft->temporary, LIMIT_PATH, "%s.%d.%u", draft->path, getpid(), serial++);
    draft->fd = create(draft->temporary);
    if (draft->fd < 0 && errno == ENOENT) {
        char *folder = path_parent(draft->path);
        draft->fd = file_make_folders(folder, 0700, NULL) ? -1 : create(draft->temporary);
        free(folder);
    }
    if (draft->fd >= 0)
        return draft;
    err_system(err, "cannot store a file");
    free(draft);
    return NULL;
}

int draft_add(struct draft *draft, struct span bytes, struct err *err)
{
    hasher_add(&draft->hasher, bytes);
    return file_write_fd(draft->fd, bytes, err) ? err_wrap(err, "cannot store a file") : 0;
}

void draft_discard(struct draft *draft)
{
    close(draft->fd);
    unlink(draft->temporary);
    free(draft);
}

/* Two origins may send one compiler at once, and a sandbox cannot bind a file that has lost its
 * name. So the first copy stays. */
static int move_into_place(const struct draft *draft)
{
    if (!renameat2(AT_FDCWD, draft->temporary, AT_FDCWD, draft->path, RENAME_NOREPLACE))
        return 0;
    return errno == EEXIST ? unlink(draft->temporary) : rename(draft->temporary, draft->path);
}

int draft_publish(struct draft *draft, struct err *err)
{
    struct hash hash = hasher_finish(&draft->hasher);
    int status = 0;
    if (!hash_equal(&hash, &draft->wanted))
        status = err_set(err, "a file changed while it was being sent");
    if ((close(draft->fd) || (!status && move_into_place(draft))) && !status)
        status = err_system(err, "cannot store a file");
    if (status)
        unlink(draft->temporary);
    free(draft);
    return status;
}
