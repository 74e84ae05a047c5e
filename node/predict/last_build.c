/* The compiles that earlier builds in this directory ran, for builds that cannot be asked.
 *
 * Each directory has a file in the node's `compiles/`: a frame with the version under "v", then
 * framed invocations. One that cannot be read counts as empty. */
#include "node/predict/sources.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/hashmap.h"
#include "base/path.h"
#include "base/schema.h"
#include "node/host/paths.h"
#include "toolchain/compiler/compiler.h"

#define VERSION 1
#define MOST_DIRS 32

RECORD(last_build_header, (uint32_t, v));

/* NULL if there is no place for it. */
static char *find_file(void)
{
    struct paths dirs;
    char cwd[LIMIT_PATH], name[HASH_TEXT_SIZE];
    if (!getcwd(cwd, sizeof cwd) || paths_find_local(&dirs, NULL))
        return NULL;
    struct hash hash = hash_bytes(span_of_text(cwd));
    hash_to_text(&hash, name);
    return mem_format("%s/compiles/%s", dirs.local, name);
}

static void append_header(struct buf *file)
{
    struct buf header = {0};
    struct wire_out out = wire_begin(&header);
    WIRE_PUT(&out, last_build_header, .v = VERSION);
    frame_append(file, buf_span(&header));
    buf_free(&header);
}

/* Returns the invocations, which borrow from `bytes`. */
static struct span read_file(const char *path, struct buf *bytes)
{
    struct buf header = {0};
    append_header(&header);
    bool is_readable = path && !file_read(path, 2 * LIMIT_PREDICTED_BYTES, bytes, NULL) &&
                       bytes->size >= header.size &&
                       span_equal(span_of(bytes->data, header.size), buf_span(&header));
    size_t start = header.size;
    buf_free(&header);
    return is_readable ? span_of(bytes->data + start, bytes->size - start) : span_of(NULL, 0);
}

void last_build_add(struct buf *frames, const wire_value *message)
{
    struct invocation invocation;
    if (frames->size < LIMIT_PREDICTED_BYTES && invocation_read(&invocation, message)) {
        invocation_append(&invocation, frames);
        invocation_free(&invocation);
    }
}

static struct hash id_of_command(const struct invocation *invocation)
{
    return invocation_id(invocation->cwd, &invocation->argv);
}

static struct hash id_of_files(const struct invocation *invocation)
{
    const char *source = command_source(invocation->argv.items);
    char *files[] = {(char *)(source ? source : ""), (char *)command_output(invocation->argv.items),
                     NULL};
    struct strings list = strings_borrow(files);
    return invocation_id(invocation->cwd, &list);
}

/* Appends to `out`, if there is one, those whose id is not in `known` yet, and adds them to that.
 * Returns whether there were any. */
static bool add_unknown(struct span frames, struct hash (*id_of)(const struct invocation *),
                        struct hashmap *known, struct buf *out)
{
    size_t before = known->count;
    for (struct invocation invocation; invocation_take(&frames, &invocation);) {
        struct hash id = id_of(&invocation);
        if (!hashmap_put(known, span_of(&id, sizeof id), known) && out &&
            out->size < LIMIT_PREDICTED_BYTES)
            invocation_append(&invocation, out);
        invocation_free(&invocation);
    }
    return known->count > before;
}

static void remove_oldest_if_full(const char *dir)
{
    DIR *listing = opendir(dir);
    char oldest[LIMIT_PATH] = "";
    time_t oldest_time = 0;
    size_t count = 0;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode) || (count++ && status.st_mtime >= oldest_time))
            continue;
        text_copy(oldest, sizeof oldest, entry->d_name);
        oldest_time = status.st_mtime;
    }
    if (count > MOST_DIRS)
        unlinkat(dirfd(listing), oldest, 0);
    closedir(listing);
}

static void write_file(const char *path, struct span present, struct span earlier)
{
    struct hashmap known = {0};
    struct buf file = {0};
    char *dir = path_parent(path);
    append_header(&file);
    add_unknown(present, id_of_files, &known, &file);
    add_unknown(earlier, id_of_files, &known, &file);
    mkdir(dir, 0700);
    if (known.count > 1 && !file_replace(path, buf_span(&file), 0600, NULL))
        remove_oldest_if_full(dir);
    free(dir);
    buf_free(&file);
    hashmap_free(&known, NULL);
}

void last_build_save(struct span frames)
{
    struct hashmap known = {0};
    struct buf bytes = {0};
    char *path = frames.size ? find_file() : NULL;
    if (!path)
        return;
    struct span earlier = read_file(path, &bytes);
    add_unknown(earlier, id_of_command, &known, NULL);
    if (add_unknown(frames, id_of_command, &known, NULL))
        write_file(path, frames, earlier);
    hashmap_free(&known, NULL);
    buf_free(&bytes);
    free(path);
}

static void send_due(struct span frames, enum staleness trigger, int fd)
{
    for (struct invocation invocation; invocation_take(&frames, &invocation);) {
        if (staleness_suggests(&invocation, trigger))
            invocation_send(&invocation, fd);
        invocation_free(&invocation);
    }
}

void last_build_predict(const struct invocation *trigger, enum staleness staleness, int fd)
{
    struct buf bytes = {0};
    char *path = find_file();
    struct span all = read_file(path, &bytes), rest = all;
    struct hash wanted = id_of_command(trigger);
    bool is_found = false;
    for (struct invocation invocation; !is_found && invocation_take(&rest, &invocation);) {
        struct hash id = id_of_command(&invocation);
        is_found = hash_equal(&id, &wanted);
        invocation_free(&invocation);
    }
    if (is_found) {
        send_due(rest, staleness, fd);
        send_due(span_of(all.data, all.size - rest.size), STALENESS_UNBUILT, fd);
    }
    buf_free(&bytes);
    free(path);
}
