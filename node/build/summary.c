#include "node/build/summary.h"

#include <stdlib.h>
#include <string.h>

#include "node/wrapper/task_log.h"

#define LONGEST_LINE (4 * KIB)
#define NODES_SHOWN 12
#define REASONS_SHOWN 3
#define MOST_WITHHELD 256

static void count(struct tally_list *list, const char *label)
{
    list->total++;
    for (size_t i = 0; i < list->entries.count; i++) {
        if (!strcmp(list->entries.items[i].label, label)) {
            list->entries.items[i].count++;
            return;
        }
    }
    if (list->entries.count < LIMIT_MEMBERS)
        VEC_PUSH(list->entries, ((struct tally_entry){mem_copy_text(label), 1}));
}

static void count_line(struct tally *tally, char *line)
{
    struct record record;
    const char *name = record_parse_withheld(line);
    if (name && tally->withheld.count < MOST_WITHHELD && !strings_contain(&tally->withheld, name))
        strings_add(&tally->withheld, name);
    if (!record_parse_report(line, &record))
        return;
    tally->recipes += record.is_recipe;
    tally->ahead += record.was_ahead;
    if (record.where == WHERE_REMOTE)
        count(&tally->nodes, record.node);
    else if (record.where == WHERE_LOCAL)
        count(&tally->reasons, record.reason);
    else
        tally->cached++;
}

void tally_feed(struct tally *tally, struct span bytes)
{
    struct buf *line = &tally->partial_line;
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] == '\n') {
            count_line(tally, buf_text(line));
            line->size = 0;
        } else if (line->size < LONGEST_LINE) {
            buf_append(line, &bytes.data[i], 1);
        }
    }
}

size_t tally_total(const struct tally *tally)
{
    return tally->nodes.total + tally->reasons.total + tally->cached;
}

static const char *plural(size_t number)
{
    return number == 1 ? "" : "s";
}

void tally_describe(const struct tally *tally, uint64_t elapsed_ms, struct buf *out)
{
    size_t compiles = tally_total(tally) - tally->recipes, peers = tally->nodes.entries.count;
    unsigned seconds = (unsigned)(elapsed_ms / 1000);
    buf_printf(out, "mesh: ");
    if (compiles || !tally->recipes)
        buf_printf(out, "%zu compile%s %s", compiles, plural(compiles),
                   tally->recipes ? "and " : "");
    if (tally->recipes)
        buf_printf(out, "%zu recipe%s ", tally->recipes, plural(tally->recipes));
    buf_printf(out, "in ");
    if (seconds < 60)
        buf_printf(out, "%.1f s: ", (double)elapsed_ms / 1000);
    else
        buf_printf(out, "%u min %02u s: ", seconds / 60, seconds % 60);
    if (peers)
        buf_printf(out, "%zu on %zu peer%s, ", tally->nodes.total, peers, plural(peers));
    if (tally->cached)
        buf_printf(out, "%zu from the cache, ", tally->cached);
    buf_printf(out, "%zu at home", tally->reasons.total);
}

static int most_first(const void *left, const void *right)
{
    const struct tally_entry *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->label, b->label);
}

static void list_largest(struct tally_list *list, size_t most, const char *prefix,
                         const char *others, struct buf *out)
{
    size_t left = list->total;
    if (!left)
        return;
    qsort(list->entries.items, list->entries.count, sizeof *list->entries.items, most_first);
    for (size_t i = 0; i < MIN_OF(most, list->entries.count); i++) {
        const struct tally_entry *entry = &list->entries.items[i];
        buf_printf(out, "%7zu %s%s\n", entry->count, prefix, entry->label);
        left -= entry->count;
    }
    if (left)
        buf_printf(out, "%7zu %s%s\n", left, prefix, others);
}

void tally_summarize(struct tally *tally, uint64_t elapsed_ms, struct buf *out)
{
    tally_describe(tally, elapsed_ms, out);
    buf_printf(out, "\n");
    list_largest(&tally->nodes, NODES_SHOWN, "on ", "other peers", out);
    list_largest(&tally->reasons, REASONS_SHOWN, "at home: ", "other reasons", out);
    if (tally->ahead)
        buf_printf(out, "mesh: %zu started ahead of the build\n", tally->ahead);
    record_describe_withheld(&tally->withheld, out);
}

static void list_free(struct tally_list *list)
{
    for (size_t i = 0; i < list->entries.count; i++)
        free(list->entries.items[i].label);
    free(list->entries.items);
}

void tally_free(struct tally *tally)
{
    list_free(&tally->nodes);
    list_free(&tally->reasons);
    strings_free(&tally->withheld);
    buf_free(&tally->partial_line);
    *tally = (struct tally){0};
}
