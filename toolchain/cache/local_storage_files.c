/* The local storage's files. They are found by path, so the directory may be deleted at any
 * time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "toolchain/cache/local_storage_state.h"

#define NOTE_MAGIC "meshnot1"
#define NOTE_MOST (LIMIT_MANIFEST_BYTES + 4 * KIB)
#define HASH_DIGITS (HASH_TEXT_SIZE - 1)

struct note_header {
    uint8_t magic[8];
    struct hash check; /* of the file's name and the body */
};

/* One that is too long comes out empty, and so names nothing. */
static const char *path_of(const struct local_storage *storage, const char *name,
                           char path[LIMIT_PATH])
{
    return text_format(path, LIMIT_PATH, "%s/%s", storage->dir, name) ? path : "";
}

void storage_name_result(const struct hash *key, const struct hash *id, char kind,
                         char name[STORAGE_NAME_SIZE])
{
    char key_text[HASH_TEXT_SIZE], id_text[HASH_TEXT_SIZE];
    hash_to_text(key, key_text);
    hash_to_text(id, id_text);
    text_format(name, STORAGE_NAME_SIZE, "%s-%s.%c", key_text, id_text, kind);
}

uint64_t storage_shared_size(const struct local_storage *storage, const struct hash *key,
                             const struct hash *id)
{
    char name[STORAGE_NAME_SIZE], path[LIMIT_PATH];
    struct stat about;
    storage_name_result(key, id, STORAGE_SHARED, name);
    return lstat(path_of(storage, name, path), &about) ? 0 : (uint64_t)about.st_size;
}

static int open_to_read(const struct local_storage *storage, const char *name)
{
    char path[LIMIT_PATH];
    return open(path_of(storage, name, path), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

bool storage_file_read(const struct local_storage *storage, const char *name, size_t most,
                       struct buf *out)
{
    struct stat about;
    int fd = open_to_read(storage, name);
    if (fd < 0)
        return false;
    bool is_sound = !fstat(fd, &about) && S_ISREG(about.st_mode) && about.st_size > 0 &&
                    (uint64_t)about.st_size <= most;
    uint8_t *space = is_sound ? buf_try_reserve(out, (size_t)about.st_size, NULL) : NULL;
    bool is_read = space && read(fd, space, (size_t)about.st_size) == about.st_size;
    close(fd);
    if (is_read)
        out->size = (size_t)about.st_size;
    else if (space || !is_sound)
        storage_file_remove(storage, name);
    return is_read;
}

bool storage_file_read_header(const struct local_storage *storage, const char *name,
                              struct cache_record_header *out)
{
    int fd = open_to_read(storage, name);
    if (fd < 0)
        return false;
    bool is_read = read(fd, out, sizeof *out) == sizeof *out;
    close(fd);
    return is_read;
}

static int create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
}

/* There is no fsync: what a power cut leaves half written fails its hash. */
bool storage_file_write(struct local_storage *storage, const char *name, struct span bytes)
{
    char temp_name[32], temp_path[LIMIT_PATH], path[LIMIT_PATH];
    struct stat about;
    text_format(temp_name, sizeof temp_name, STORAGE_TEMP_PREFIX "%d", getpid());
    const char *temp = path_of(storage, temp_name, temp_path);
    int fd = create(temp);
    if (fd < 0 && errno == ENOENT && !mkdir(storage->dir, 0700))
        fd = create(temp);
    if (fd < 0)
        return false;
    bool is_whole = !file_write_fd(fd, bytes, NULL) && !fstat(fd, &about);
    if (close(fd) || !is_whole || rename(temp, path_of(storage, name, path))) {
        unlink(temp);
        return false;
    }
    storage_note_growth(storage, MAX_OF((uint64_t)about.st_blocks * 512, bytes.size));
    return true;
}

bool storage_file_touch(const struct local_storage *storage, const char *name)
{
    char path[LIMIT_PATH];
    return !utimensat(AT_FDCWD, path_of(storage, name, path), NULL, AT_SYMLINK_NOFOLLOW);
}

void storage_file_remove(const struct local_storage *storage, const char *name)
{
    char path[LIMIT_PATH];
    file_remove_tree(AT_FDCWD, path_of(storage, name, path));
}

static struct note_header header_for(const char *name, struct span body)
{
    struct note_header header;
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(name));
    hasher_add(&hasher, body);
    header.check = hasher_finish(&hasher);
    memcpy(header.magic, NOTE_MAGIC, sizeof header.magic);
    return header;
}

bool storage_note_read(const struct local_storage *storage, const char *name, struct buf *backing,
                       struct span *body)
{
    struct note_header header;
    if (!storage_file_read(storage, name, NOTE_MOST, backing))
        return false;
    if (backing->size >= sizeof header) {
        *body = span_of(backing->data + sizeof header, backing->size - sizeof header);
        header = header_for(name, *body);
        if (!memcmp(&header, backing->data, sizeof header))
            return true;
    }
    storage_file_remove(storage, name);
    return false;
}

bool storage_note_write(struct local_storage *storage, const char *name, struct span body)
{
    struct note_header header = header_for(name, body);
    struct buf note = {0};
    buf_append(&note, &header, sizeof header);
    buf_append(&note, body.data, body.size);
    bool is_written = storage_file_write(storage, name, buf_span(&note));
    buf_free(&note);
    return is_written;
}

struct storage_listing *storage_list(const struct local_storage *storage)
{
    return (struct storage_listing *)opendir(storage->dir);
}

static bool read_digits(const char *digits, struct hash *out)
{
    return !sodium_hex2bin(out->bytes, sizeof out->bytes, digits, HASH_DIGITS, NULL, NULL, NULL);
}

int storage_list_next(struct storage_listing *listing, struct hash *key, struct hash *id)
{
    const struct dirent *file = listing ? readdir((DIR *)listing) : NULL;
    if (!file)
        return -1;
    const char *name = file->d_name;
    return strlen(name) == STORAGE_NAME_SIZE - 1 && name[STORAGE_NAME_SIZE - 2] == STORAGE_SHARED &&
           read_digits(name, key) && read_digits(name + HASH_DIGITS + 1, id);
}

void storage_list_end(struct storage_listing *listing)
{
    if (listing)
        closedir((DIR *)listing);
}
