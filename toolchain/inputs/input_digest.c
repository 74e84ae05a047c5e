#include "toolchain/inputs/input_digest.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/fs/elf.h"
#include "toolchain/policy/access_policy.h"

/* Programs, and files bigger than any source, go by their content hash. */
#define LARGEST_READ (32 * MIB)
#define MOST_REMEMBERED 100000

static bool ends_with(const uint8_t *start, const uint8_t *end, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(end - start) >= length && !memcmp(end - length, word, length);
}

static bool has_dependency_pragma(struct span text)
{
    const uint8_t *end = text.data + text.size;
    for (const uint8_t *at = text.data;
         (at = memmem(at, (size_t)(end - at), "dependency", strlen("dependency"))); at++) {
        const uint8_t *before = at;
        while (before > text.data && (isspace(before[-1]) || before[-1] == '\\'))
            before--;
        if (ends_with(text.data, before, "GCC") || ends_with(text.data, before, "clang") ||
            ends_with(text.data, before, "*/"))
            return true;
    }
    return false;
}

unsigned input_digest_flags(struct span text)
{
    if (!text.size)
        return 0;
    /* clang's precompiled headers, bare or inside an object. */
    bool is_precompiled = ends_with(text.data, text.data + MIN_OF(text.size, 4), "CPCH") ||
                          (text.data[0] == 0x7f && span_holds(text, "CPCH"));
    return is_precompiled || has_dependency_pragma(text) ? INPUT_COMPARES_TIMES : 0;
}

static uint64_t tag_of(const char *root)
{
    uint64_t tag = 14695981039346656037U;
    for (; *root; root++)
        tag = (tag ^ (uint8_t)*root) * 1099511628211U;
    return tag | 1;
}

static struct input_digest digest_content(struct span content, const char *root)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh cache essence"));
    hasher_add(&hasher, content);
    unsigned flags =
        input_digest_flags(content) | (span_holds(content, root) ? INPUT_NAMES_ROOT : 0);
    return (struct input_digest){hasher_finish(&hasher), flags, tag_of(root)};
}

static bool read_content(int fd, size_t size, struct buf *content)
{
    buf_reserve(content, size + 16 * KIB);
    return !file_read_fd(fd, LARGEST_READ, content, NULL);
}

static void remember(struct input_digests *digests, const struct hash *hash,
                     struct input_digest digest)
{
    if (digests->by_hash.count == MOST_REMEMBERED)
        input_digests_free(digests);
    struct input_digest *copy = mem_new(sizeof *copy);
    *copy = digest;
    free(hashmap_put(&digests->by_hash, span_of(hash, sizeof *hash), copy));
}

void input_digests_learn(struct input_digests *digests, const struct hash *hash,
                         struct span content, const char *root)
{
    if (!hashmap_get(&digests->by_hash, span_of(hash, sizeof *hash)))
        remember(digests, hash, digest_content(content, root));
}

static bool examine(int fd, const struct input_file *file, const char *root,
                    struct input_digest *out)
{
    struct stat status;
    *out = (struct input_digest){.hash = *file->hash, .flags = INPUT_IS_PROGRAM};
    if (fstat(fd, &status))
        return false;
    if (elf_is_program(fd))
        return true;
    bool is_locale = access_is_system_path(file->path) && strstr(file->path, "/locale");
    out->flags = is_locale ? 0 : INPUT_COMPARES_TIMES | INPUT_NAMES_ROOT;
    if ((size_t)status.st_size > LARGEST_READ)
        return true;
    struct buf content = {0};
    bool was_read = read_content(fd, (size_t)status.st_size, &content);
    struct hash found = hash_bytes(buf_span(&content));
    *out = digest_content(buf_span(&content), root);
    buf_free(&content);
    return was_read && hash_equal(&found, file->hash);
}

bool input_digest_of(struct input_digests *digests, const struct input_file *file, const char *root,
                     struct input_digest *out)
{
    struct span key = span_of(file->hash, sizeof *file->hash);
    const struct input_digest *known = hashmap_get(&digests->by_hash, key);
    /* The system's files know nothing of a project elsewhere. */
    bool needs_root =
        root && (path_is_within(file->path, root) || !access_is_system_path(file->path));
    if (known && !(needs_root && known->root_tag && known->root_tag != tag_of(root))) {
        *out = *known;
    } else {
        int fd = file->open(file->context);
        bool is_sound = fd >= 0 && examine(fd, file, root ? root : "/", out);
        file_close(fd);
        if (!is_sound)
            return false;
        remember(digests, file->hash, *out);
    }
    out->flags &= needs_root ? ~0U : ~(unsigned)INPUT_NAMES_ROOT;
    return true;
}

void input_digests_free(struct input_digests *digests)
{
    hashmap_free(&digests->by_hash, free);
}
