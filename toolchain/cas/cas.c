#include "toolchain/cas/cas.h"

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
#include "base/str.h"
#include "crypto/sealed_file.h"

#define STORE_DIR "store-v2"
/* It held project files unencrypted. */
#define FORMER_STORE_DIR "store-v1"

enum subkey {
    SUBKEY_DIR,
    SUBKEY_NAMES,
    SUBKEY_CONTENT
};

int store_open(const char *local_dir, char *store, size_t capacity, struct err *err)
{
    static const char *const parts[] = {"public", "origins", "verified", "root"};
    if (!text_format(store, capacity, "%s/" STORE_DIR, local_dir))
        return err_set(err, "the path %s is too long", local_dir);
    int status = 0;
    for (size_t i = 0; !status && i < COUNT_OF(parts); i++) {
        char *path = path_join(store, parts[i]);
        status = file_make_dirs(path, 0700, err);
        free(path);
    }
    return status;
}

void store_clear_private(const char *store)
{
    char *local_dir = path_parent(store);
    char *paths[] = {path_join(store, "origins"), path_join(local_dir, FORMER_STORE_DIR)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        file_remove_tree(AT_FDCWD, paths[i]);
        free(paths[i]);
    }
    free(local_dir);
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

void shelf_start(struct shelf *shelf, const char *store, const struct node_id *origin)
{
    text_copy(shelf->store, sizeof shelf->store, store);
    node_id_to_text(origin, shelf->origin);
    crypto_kdf_keygen(shelf->key);
}

static void derive(const struct shelf *shelf, enum subkey which, uint8_t *out, size_t size)
{
    crypto_kdf_derive_from_key(out, size, which, "meshshlf", shelf->key);
}

static void private_dir(const struct shelf *shelf, char out[LIMIT_PATH])
{
    uint8_t id[crypto_kdf_BYTES_MIN];
    char name[2 * sizeof id + 1];
    derive(shelf, SUBKEY_DIR, id, sizeof id);
    text_format(out, LIMIT_PATH, "%s/origins/%s", shelf->store,
                sodium_bin2hex(name, sizeof name, id, sizeof id));
}

void shelf_delete(const struct shelf *shelf)
{
    char dir[LIMIT_PATH];
    private_dir(shelf, dir);
    file_remove_tree(AT_FDCWD, dir);
}

/* A plain hash would confirm a guess at the content. */
static struct hash private_name(const struct shelf *shelf, const struct hash *hash)
{
    uint8_t key[crypto_generichash_KEYBYTES];
    struct hash name;
    derive(shelf, SUBKEY_NAMES, key, sizeof key);
    crypto_generichash(name.bytes, sizeof name.bytes, hash->bytes, sizeof hash->bytes, key,
                       sizeof key);
    sodium_memzero(key, sizeof key);
    return name;
}

void shelf_path(const struct shelf *shelf, const struct hash *hash, bool is_public,
                char out[LIMIT_PATH])
{
    char dir[LIMIT_PATH], text[HASH_TEXT_SIZE];
    struct hash name = is_public ? *hash : private_name(shelf, hash);
    hash_to_text(&name, text);
    if (is_public)
        text_format(dir, sizeof dir, "%s/public", shelf->store);
    else
        private_dir(shelf, dir);
    text_format(out, LIMIT_PATH, "%s/%s", dir, text);
}

int shelf_read(const struct shelf *shelf, int fd, const struct hash *hash,
               int (*take)(void *context, struct span bytes), void *context)
{
    struct file_key key;
    derive(shelf, SUBKEY_CONTENT, key.bytes, sizeof key.bytes);
    int status = sealed_file_read(fd, &key, hash, take, context);
    sodium_memzero(&key, sizeof key);
    return status;
}

struct draft {
    struct hasher hasher;
    struct hash wanted;
    bool is_public;
    struct file_sealer sealer; /* these two are for a private file */
    struct buf sealed;         /* yet to be written */
    int fd;
    char path[LIMIT_PATH], temporary[LIMIT_PATH];
};

static int create(const struct draft *draft)
{
    /* Public programs are run from here through a bind mount. */
    return open(draft->temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                draft->is_public ? 0700 : 0600);
}

static void start_sealing(struct draft *draft, const struct shelf *shelf)
{
    struct file_key key;
    derive(shelf, SUBKEY_CONTENT, key.bytes, sizeof key.bytes);
    file_sealer_start(&draft->sealer, &key, &draft->wanted, &draft->sealed);
    sodium_memzero(&key, sizeof key);
}

static void free_draft(struct draft *draft)
{
    file_sealer_free(&draft->sealer);
    buf_free(&draft->sealed);
    free(draft);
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
    *draft = (struct draft){.wanted = *hash, .is_public = is_public};
    hasher_start(&draft->hasher);
    shelf_path(shelf, hash, is_public, draft->path);
    text_format(draft->temporary, LIMIT_PATH, "%s.%d.%u", draft->path, getpid(), serial++);
    draft->fd = create(draft);
    if (draft->fd < 0 && errno == ENOENT) {
        char *dir = path_parent(draft->path);
        draft->fd = file_make_dirs(dir, 0700, NULL) ? -1 : create(draft);
        free(dir);
    }
    if (draft->fd < 0) {
        err_system(err, "cannot store a file");
        free(draft);
        return NULL;
    }
    if (!is_public)
        start_sealing(draft, shelf);
    return draft;
}

static int write_out(struct draft *draft, struct span bytes, struct err *err)
{
    return file_write_fd(draft->fd, bytes, err) ? err_wrap(err, "cannot store a file") : 0;
}

static int write_sealed(struct draft *draft, struct err *err)
{
    int status = write_out(draft, buf_span(&draft->sealed), err);
    buf_free(&draft->sealed);
    return status;
}

int draft_add(struct draft *draft, struct span bytes, struct err *err)
{
    hasher_add(&draft->hasher, bytes);
    if (draft->is_public)
        return write_out(draft, bytes, err);
    file_sealer_add(&draft->sealer, bytes, &draft->sealed);
    /* A small file takes one write, at its end. */
    return draft->sealed.size < KIB ? 0 : write_sealed(draft, err);
}

void draft_discard(struct draft *draft)
{
    close(draft->fd);
    unlink(draft->temporary);
    free_draft(draft);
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
    if (!hash_equal(&hash, &draft->wanted)) {
        status = err_set(err, "a file changed while it was being sent");
    } else if (!draft->is_public) {
        file_sealer_finish(&draft->sealer, &draft->sealed);
        status = write_sealed(draft, err);
    }
    if ((close(draft->fd) || (!status && move_into_place(draft))) && !status)
        status = err_system(err, "cannot store a file");
    if (status)
        unlink(draft->temporary);
    free_draft(draft);
    return status;
}
