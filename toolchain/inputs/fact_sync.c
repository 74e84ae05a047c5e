#include "toolchain/inputs/fact_sync.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/fs/path_iter.h"

/* Above these sizes, a file is hashed and a directory listed only when a task insists. */
#define UNASKED_FILE MIB
#define UNASKED_LISTING (16 * KIB)
#define INCLUDE_DIR_LISTING (128 * KIB)

struct told {
    uint32_t id, listing_id, era;
    uint16_t visit;
    uint8_t level; /* an enum disclosure */
    bool is_public;
    bool has_index; /* it holds a listing, if an old one, and infers absence from it */
};

struct feed {
    struct catalog *catalog;
    void (*send)(void *context, struct span sealed);
    void *context;
    VEC(struct told) told; /* by item index */
    size_t journal_at;
    struct fact_batch batch;
};

struct feed *feed_new(struct catalog *catalog, void (*send)(void *context, struct span sealed),
                      void *context)
{
    struct feed *feed = mem_new(sizeof *feed);
    *feed = (struct feed){
        .catalog = catalog, .send = send, .context = context, .journal_at = catalog->journal.count};
    return feed;
}

void feed_free(struct feed *feed)
{
    free(feed->told.items);
    buf_free(&feed->batch.bytes);
    free(feed);
}

struct catalog *feed_catalog(const struct feed *feed)
{
    return feed->catalog;
}

void feed_flush(struct feed *feed)
{
    if (!feed->batch.bytes.size)
        return;
    struct buf sealed = {0};
    fact_batch_seal(&feed->batch, &sealed);
    feed->send(feed->context, buf_span(&sealed));
    buf_free(&sealed);
}

static void emit(struct feed *feed, const struct fact *fact)
{
    fact_batch_add(&feed->batch, fact);
    if (feed->batch.bytes.size > LIMIT_CHUNK)
        feed_flush(feed);
}

/* Lasts until the next call. */
static struct told *told_of(struct feed *feed, const struct item *item)
{
    while (feed->told.count <= item->index)
        VEC_PUSH(feed->told, (struct told){0});
    return &feed->told.items[item->index];
}

static void correct(struct feed *feed, const struct item *item)
{
    bool may_infer_absence = item->parent && told_of(feed, item->parent)->has_index &&
                             !fact_name_is_volatile(path_name(item->path));
    struct told *told = told_of(feed, item);
    bool is_wrong = told->id ? told->id != item->id || (told->has_index && told->era != item->era)
                             : may_infer_absence;
    if (is_wrong) {
        emit(feed, &(struct fact){.kind = FACT_UNKNOWN, .path = item->path});
        *told = (struct told){0};
    } else if (told->listing_id && told->listing_id != item->listing_id) {
        emit(feed, &(struct fact){.kind = FACT_LISTING, .path = item->path});
        told->listing_id = 0;
    }
}

void feed_correct(struct feed *feed)
{
    while (feed->journal_at < feed->catalog->journal.count)
        correct(feed, feed->catalog->journal.items[feed->journal_at++]);
}

static struct fact describe(const struct scope *scope, const struct item *item,
                            enum disclosure level)
{
    const struct stat *status = &item->status;
    struct fact fact = {.kind = item->kind,
                        .id = item->id,
                        .path = item->path,
                        .error = item->error,
                        .target = item->target,
                        .traits = item->traits};
    if (item->kind == FACT_DIR)
        fact.mode = status->st_mode & 0777;
    if (item->kind == FACT_LINK)
        fact.mtime_ns = clock_nanoseconds(status->st_mtim);
    if (item->kind != FACT_FILE)
        return fact;
    if (level == DISCLOSE_EXISTENCE) {
        fact.kind = FACT_OPAQUE;
        fact.mode = status->st_mode & 0111 ? 0755 : 0644;
        return fact;
    }
    fact.mode = status->st_mode & 0777;
    fact.size = (uint64_t)status->st_size;
    fact.mtime_ns = clock_nanoseconds(status->st_mtim);
    fact.ctime_ns = clock_nanoseconds(status->st_ctim);
    fact.links = (uint32_t)status->st_nlink;
    fact.blocks = (uint32_t)status->st_blocks;
    fact.inode = fact_inode_of(status);
    fact.has_hash = level == DISCLOSE_CONTENT;
    fact.hash = item->hash;
    fact.is_public = fact.has_hash && scope_may_share(scope, item->path, status);
    return fact;
}

static bool is_likely_read(const struct scope *scope, const struct item *file)
{
    return (size_t)file->status.st_size <= UNASKED_FILE && !(file->status.st_mode & 0111) &&
           !scope_may_change(scope, file->path);
}

static enum disclosure choose_level(struct feed *feed, const struct scope *scope, struct item *item,
                                    enum want want)
{
    if (item->kind != FACT_FILE)
        return DISCLOSE_CONTENT;
    if (feed->catalog->secret && !strcmp(item->path, feed->catalog->secret))
        return DISCLOSE_EXISTENCE;
    uint32_t judged = item->id;
    enum disclosure level = scope_disclosure(scope, item->path, &item->status);
    if (level == DISCLOSE_CONTENT && !((want == WANT_CONTENT || is_likely_read(scope, item)) &&
                                       catalog_hash(feed->catalog, item)))
        level = DISCLOSE_METADATA;
    /* Hashing refreshes the item, and the scope may judge what is there now differently. */
    if (item->id != judged && item->kind == FACT_FILE) {
        enum disclosure allowed = scope_disclosure(scope, item->path, &item->status);
        return MIN_OF(level, allowed);
    }
    return level;
}

static void tell(struct feed *feed, const struct scope *scope, struct item *item, enum want want)
{
    struct told *told = told_of(feed, item);
    if (told->id == item->id && told->level == DISCLOSE_CONTENT)
        return;
    enum disclosure level = choose_level(feed, scope, item, want);
    if (told->id == item->id && told->level >= level)
        return;
    struct fact fact = describe(scope, item, level);
    emit(feed, &fact);
    *told = (struct told){.id = item->id, .level = (uint8_t)level, .is_public = fact.is_public};
}

static void tell_listing(struct feed *feed, const struct scope *scope, struct item *dir,
                         size_t most)
{
    struct told *told = told_of(feed, dir);
    bool is_insisted = most == LIMIT_LISTING;
    if (!is_insisted && (told->has_index || (size_t)dir->status.st_size > 2 * most))
        return;
    if (told->id != dir->id ||
        scope_disclosure(scope, dir->path, &dir->status) != DISCLOSE_CONTENT ||
        ((is_insisted || !dir->listing_id) && !catalog_list(feed->catalog, dir)) ||
        dir->names.size > most || told->listing_id == dir->listing_id)
        return;
    emit(feed, &(struct fact){.kind = FACT_LISTING,
                              .id = dir->listing_id,
                              .path = dir->path,
                              .size = (uint64_t)dir->status.st_size,
                              .mtime_ns = clock_nanoseconds(dir->status.st_mtim),
                              .links = (uint32_t)dir->status.st_nlink,
                              .blocks = (uint32_t)dir->status.st_blocks,
                              .names = buf_span(&dir->names)});
    told->has_index = true;
    told->listing_id = dir->listing_id;
    told->era = dir->era;
}

struct descent {
    const struct scope *scope;
    enum want want;
    bool follow, is_guess;
};

static struct item *step(struct feed *feed, const struct descent *descent, struct item *dir,
                         const struct walk *walk)
{
    if (!strcmp(walk->name, ".."))
        return dir->parent ? dir->parent : dir;
    if (descent->is_guess) {
        tell_listing(feed, descent->scope, dir, INCLUDE_DIR_LISTING);
        if (dir->is_listed && !fact_names_contain(buf_span(&dir->names), walk->name))
            return NULL;
    }
    size_t known = feed->catalog->items.count;
    struct item *item = catalog_child(feed->catalog, dir, walk->name);
    if (!item)
        return NULL;
    /* inotify keeps the directories on the way up to date, and the final check is there if it
     * fails. */
    if (!descent->is_guess && item->index < known && walk->is_last)
        catalog_refresh(feed->catalog, item);
    tell(feed, descent->scope, item, walk->is_last ? descent->want : WANT_STATUS);
    if (item->kind == FACT_ABSENT && !fact_name_is_volatile(walk->name))
        tell_listing(feed, descent->scope, dir, UNASKED_LISTING);
    return item;
}

static struct item *descend(struct feed *feed, const struct descent *descent, struct item *at,
                            const char *path)
{
    struct walk walk;
    walk_start(&walk, path);
    if (path[0] == '/')
        at = feed->catalog->root;
    tell(feed, descent->scope, feed->catalog->root, WANT_STATUS);
    while (at && at->kind == FACT_DIR && walk_next(&walk)) {
        at = step(feed, descent, at, &walk);
        if (at && at->kind == FACT_LINK && (descent->follow || walk.needs_dir) &&
            walk_follow(&walk, at->target))
            at = at->target[0] == '/' ? feed->catalog->root : at->parent;
    }
    return at;
}

struct item *feed_tell_path(struct feed *feed, const struct scope *scope, const char *path,
                            bool follow, enum want want)
{
    struct descent descent = {.scope = scope, .want = want, .follow = follow};
    struct item *item = descend(feed, &descent, feed->catalog->root, path);
    if (item && item->kind == FACT_DIR && want == WANT_LISTING)
        tell_listing(feed, scope, item, LIMIT_LISTING);
    return item;
}

struct item *feed_tell_guess(struct feed *feed, const struct scope *scope, struct item *from,
                             const char *path)
{
    struct descent descent = {.scope = scope, .follow = true, .is_guess = true};
    struct item *item = descend(feed, &descent, from, path);
    return item && (item->kind == FACT_FILE || item->kind == FACT_DIR) ? item : NULL;
}

struct item *feed_licensed_file(const struct feed *feed, uint64_t id)
{
    struct item *item = catalog_by_id(feed->catalog, id);
    if (!item || item->kind != FACT_FILE || item->index >= feed->told.count)
        return NULL;
    const struct told *told = &feed->told.items[item->index];
    return told->id == id && told->level == DISCLOSE_CONTENT ? item : NULL;
}

bool feed_told_as_public(const struct feed *feed, const struct item *file)
{
    return feed_licensed_file(feed, file->id) && feed->told.items[file->index].is_public;
}

bool feed_first_visit(struct feed *feed, const struct item *item, uint16_t stamp)
{
    if (!feed_licensed_file(feed, item->id) || told_of(feed, item)->visit == stamp)
        return false;
    told_of(feed, item)->visit = stamp;
    return true;
}
