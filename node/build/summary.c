#include "node/build/summary.h"

#include <stdlib.h>
#include <string.h>

#include "base/frame.h"
#include "node/wrapper/task_log.h"

#define NODES_SHOWN 12
#define REASONS_SHOWN 3
#define MOST_WITHHELD 256

static void count(struct summary_counts *list, const char *name)
{
    list->total++;
    for (size_t i = 0; i < list->entries.count; i++) {
        if (!strcmp(list->entries.items[i].name, name)) {
            list->entries.items[i].count++;
            return;
        }
    }
    if (list->entries.count < LIMIT_MEMBERS)
        VEC_PUSH(list->entries, ((struct summary_count){mem_copy_text(name), 1}));
}

static void count_task(struct build_summary *summary, const wire_value *report)
{
    struct task_event event = WIRE_READ(task_event, report);
    struct strings withheld = WIRE_READ(task_report, report).withheld;
    for (size_t i = 0; i < withheld.count && summary->withheld.count < MOST_WITHHELD; i++)
        if (!strings_contain(&summary->withheld, withheld.items[i]))
            strings_add(&summary->withheld, withheld.items[i]);
    strings_free(&withheld);
    if (event.where == WHERE_NOWHERE)
        return;
    summary->recipes += event.is_recipe;
    summary->ahead += event.was_ahead;
    if (event.where == WHERE_REMOTE)
        count(&summary->nodes, event.node);
    else if (event.where == WHERE_LOCAL)
        count(&summary->reasons, event.reason);
    else
        summary->cached++;
}

void build_summary_feed(struct build_summary *summary, struct span bytes)
{
    struct buf *unread = &summary->unread;
    buf_append(unread, bytes.data, bytes.size);
    struct span rest = buf_span(unread), frame;
    while (frame_take(&rest, LIMIT_FRAME, &frame, NULL) > 0) {
        struct wire_doc doc;
        if (wire_parse(&doc, frame, NULL))
            continue;
        count_task(summary, &doc.root);
        wire_doc_free(&doc);
    }
    if (rest.size < unread->size)
        memmove(unread->data, rest.data, rest.size);
    unread->size = rest.size;
}

size_t build_summary_total(const struct build_summary *summary)
{
    return summary->nodes.total + summary->reasons.total + summary->cached;
}

void build_summary_describe(const struct build_summary *summary, uint64_t elapsed_ms,
                            struct buf *out)
{
    size_t compiles = build_summary_total(summary) - summary->recipes,
           peers = summary->nodes.entries.count;
    unsigned seconds = (unsigned)(elapsed_ms / 1000);
    buf_printf(out, "mesh: ");
    if (compiles || !summary->recipes)
        buf_printf(out, "%zu compile%s %s", compiles, text_plural(compiles),
                   summary->recipes ? "and " : "");
    if (summary->recipes)
        buf_printf(out, "%zu recipe%s ", summary->recipes, text_plural(summary->recipes));
    buf_printf(out, "in ");
    if (seconds < 60)
        buf_printf(out, "%.1f s: ", (double)elapsed_ms / 1000);
    else
        buf_printf(out, "%u min %02u s: ", seconds / 60, seconds % 60);
    if (peers)
        buf_printf(out, "%zu on %zu peer%s, ", summary->nodes.total, peers, text_plural(peers));
    if (summary->cached)
        buf_printf(out, "%zu from the cache, ", summary->cached);
    buf_printf(out, "%zu locally", summary->reasons.total);
}

static int most_first(const void *left, const void *right)
{
    const struct summary_count *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void list_largest(struct summary_counts *list, size_t most, const char *prefix,
                         const char *others, struct buf *out)
{
    size_t left = list->total;
    if (!left)
        return;
    qsort(list->entries.items, list->entries.count, sizeof *list->entries.items, most_first);
    for (size_t i = 0; i < MIN_OF(most, list->entries.count); i++) {
        const struct summary_count *entry = &list->entries.items[i];
        buf_printf(out, "%7zu %s%s\n", entry->count, prefix, entry->name);
        left -= entry->count;
    }
    if (left)
        buf_printf(out, "%7zu %s%s\n", left, prefix, others);
}

void build_summary_format(struct build_summary *summary, uint64_t elapsed_ms, struct buf *out)
{
    build_summary_describe(summary, elapsed_ms, out);
    buf_printf(out, "\n");
    list_largest(&summary->nodes, NODES_SHOWN, "on ", "other peers", out);
    list_largest(&summary->reasons, REASONS_SHOWN, "locally: ", "other reasons", out);
    if (summary->ahead)
        buf_printf(out, "mesh: %zu started ahead of the build\n", summary->ahead);
    task_log_describe_withheld(&summary->withheld, out);
}

static void list_free(struct summary_counts *list)
{
    for (size_t i = 0; i < list->entries.count; i++)
        free(list->entries.items[i].name);
    free(list->entries.items);
}

void build_summary_free(struct build_summary *summary)
{
    list_free(&summary->nodes);
    list_free(&summary->reasons);
    strings_free(&summary->withheld);
    buf_free(&summary->unread);
    *summary = (struct build_summary){0};
}
