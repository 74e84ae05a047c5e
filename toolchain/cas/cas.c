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

#define CAS_DIR "store-v2"
/* It held project files unencrypted. */
#define FORMER_CAS_DIR "store-v1"

enum cas_subkey {
    SUBKEY_DIR,
    SUBKEY_NAMES,
    SUBKEY_CONTENT
};

int cas_open(const char *local_dir, char *cas_dir, size_t capacity, struct err *err)
{
    static const char *const parts[] = {"public", "origins", "verified", "root"};
    if (!text_format(cas_dir, capacity, "%s/" CAS_DIR, local_dir))
        return err_set(err, "the path %s is too long", local_dir);
    int status = 0;
    for (size_t i = 0; !status && i < COUNT_OF(parts); i++) {
        char *path = path_join(cas_dir, parts[i]);
        status = file_make_dirs(path, 0700, err);
        free(path);
    }
    return status;
}

void cas_clear_private(const char *cas_dir)
{
    char *local_dir = path_parent(cas_dir);
    char *paths[] = {path_join(cas_dir, "origins"), path_join(local_dir, FORMER_CAS_DIR)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        file_remove_tree(AT_FDCWD, paths[i]);
        free(paths[i]);
    }
    free(local_dir);
}

struct cas_file {
    char *path;
    uint64_t size;
    time_t used;
};

static int compare_use(const void *left, const void *right)
{
    time_t a = ((const struct cas_file *)left)->used, b = ((const struct cas_file *)right)->used;
    return (a > b) - (a < b);
}

void cas_trim(const char *cas_dir, uint64_t most_bytes)
{
    VEC(struct cas_file) files = {0};
    uint64_t total = 0;
    FTS *tree = fts_open((char *[]){(char *)cas_dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_F)
            continue;
        const struct stat *status = entry->fts_statp;
        struct cas_file file = {mem_copy_text(entry->fts_path), (uint64_t)status->st_size + 4 * KIB,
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

int cas_open_scratch(const char *cas_dir)
{
    char *path = path_join(cas_dir, "scratch.XXXXXX");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

void cas_scope_start(struct cas_scope *scope, const char *cas_dir, const struct node_id *origin)
{
    text_copy(scope->cas_dir, sizeof scope->cas_dir, cas_dir);
    node_id_to_text(origin, scope->origin);
    crypto_kdf_keygen(scope->key);
}

static void derive(const struct cas_scope *scope, enum cas_subkey which, uint8_t *out, size_t size)
{
    crypto_kdf_derive_from_key(out, size, which, "meshshlf", scope->key);
}

static void private_dir(const struct cas_scope *scope, char out[LIMIT_PATH])
{
    uint8_t id[crypto_kdf_BYTES_MIN];
    char name[2 * sizeof id + 1];
    derive(scope, SUBKEY_DIR, id, sizeof id);
    text_format(out, LIMIT_PATH, "%s/origins/%s", scope->cas_dir,
                sodium_bin2hex(name, sizeof name, id, sizeof id));
}

void cas_scope_delete(const struct cas_scope *scope)
{
    char dir[LIMIT_PATH];
    private_dir(scope, dir);
    file_remove_tree(AT_FDCWD, dir);
}

void cas_scope_path(const struct cas_scope *scope, const struct hash *hash, bool is_public,
                    char out[LIMIT_PATH])
{
    char dir[LIMIT_PATH], text[HASH_TEXT_SIZE];
    struct hash name = *hash;
    if (is_public) {
        text_format(dir, sizeof dir, "%s/public", scope->cas_dir);
    } else {
        /* A plain hash would confirm a guess at the content. */
        uint8_t key[crypto_generichash_KEYBYTES];
        derive(scope, SUBKEY_NAMES, key, sizeof key);
        crypto_generichash(name.bytes, sizeof name.bytes, hash->bytes, sizeof hash->bytes, key,
                           sizeof key);
        sodium_memzero(key, sizeof key);
        private_dir(scope, dir);
    }
    hash_to_text(&name, text);
    text_format(out, LIMIT_PATH, "%s/%s", dir, text);
}

int cas_scope_read(const struct cas_scope *scope, int fd, const struct hash *hash,
                   int (*take)(void *context, struct span bytes), void *context)
{
    struct file_key key;
    derive(scope, SUBKEY_CONTENT, key.bytes, sizeof key.bytes);
    int status = sealed_file_read(fd, &key, hash, take, context);
    sodium_memzero(&key, sizeof key);
    return status;
}

struct cas_writer {
    struct hasher hasher;
    struct hash wanted;
    bool is_public;
    struct file_sealer sealer; /* these two are for a private file */
    struct buf sealed;         /* yet to be written */
    int fd;
    char path[LIMIT_PATH], temporary[LIMIT_PATH];
};

static int create(const struct cas_writer *writer)
{
    /* Public programs are run from here through a bind mount. */
    return open(writer->temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                writer->is_public ? 0700 : 0600);
}

static void free_writer(struct cas_writer *writer)
{
    file_sealer_free(&writer->sealer);
    buf_free(&writer->sealed);
    free(writer);
}

struct cas_writer *cas_writer_start(const struct cas_scope *scope, const struct hash *hash,
                                    bool is_public, struct err *err)
{
    static unsigned serial;
    struct cas_writer *writer = aligned_alloc(_Alignof(struct cas_writer), sizeof *writer);
    if (!writer) {
        err_system(err, "cannot store a file");
        return NULL;
    }
    *writer = (struct cas_writer){.wanted = *hash, .is_public = is_public};
    hasher_start(&writer->hasher);
    cas_scope_path(scope, hash, is_public, writer->path);
    text_format(writer->temporary, LIMIT_PATH, "%s.%d.%u", writer->path, getpid(), serial++);
    writer->fd = create(writer);
    if (writer->fd < 0 && errno == ENOENT) {
        char *dir = path_parent(writer->path);
        writer->fd = file_make_dirs(dir, 0700, NULL) ? -1 : create(writer);
        free(dir);
    }
    if (writer->fd < 0) {
        err_system(err, "cannot store a file");
        free(writer);
        return NULL;
    }
    if (!is_public) {
        struct file_key key;
        derive(scope, SUBKEY_CONTENT, key.bytes, sizeof key.bytes);
        file_sealer_start(&writer->sealer, &key, hash, &writer->sealed);
        sodium_memzero(&key, sizeof key);
    }
    return writer;
}

static int write_out(struct cas_writer *writer, struct span bytes, struct err *err)
{
    return file_write_fd(writer->fd, bytes, err) ? err_wrap(err, "cannot store a file") : 0;
}

static int write_sealed(struct cas_writer *writer, struct err *err)
{
    int status = write_out(writer, buf_span(&writer->sealed), err);
    buf_free(&writer->sealed);
    return status;
}

int cas_writer_add(struct cas_writer *writer, struct span bytes, struct err *err)
{
    hasher_add(&writer->hasher, bytes);
    if (writer->is_public)
        return write_out(writer, bytes, err);
    file_sealer_add(&writer->sealer, bytes, &writer->sealed);
    /* A small file takes one write, at its end. */
    return writer->sealed.size < KIB ? 0 : write_sealed(writer, err);
}

void cas_writer_discard(struct cas_writer *writer)
{
    close(writer->fd);
    unlink(writer->temporary);
    free_writer(writer);
}

/* Two origins may send one compiler at once, and a sandbox cannot bind a file that has lost its
 * name. So the first copy stays. */
static int move_into_place(const struct cas_writer *writer)
{
    if (!renameat2(AT_FDCWD, writer->temporary, AT_FDCWD, writer->path, RENAME_NOREPLACE))
        return 0;
    return errno == EEXIST ? unlink(writer->temporary) : rename(writer->temporary, writer->path);
}

int cas_writer_publish(struct cas_writer *writer, struct err *err)
{
    struct hash hash = hasher_finish(&writer->hasher);
    int status = 0;
    if (!hash_equal(&hash, &writer->wanted)) {
        status = err_set(err, "a file changed while it was being sent");
    } else if (!writer->is_public) {
        file_sealer_finish(&writer->sealer, &writer->sealed);
        status = write_sealed(writer, err);
    }
    bool is_closed = !close(writer->fd);
    if (!status && (!is_closed || move_into_place(writer)))
        status = err_system(err, "cannot store a file");
    if (status)
        unlink(writer->temporary);
    free_writer(writer);
    return status;
}
