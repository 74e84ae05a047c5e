/* mesh why. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hashmap.h"
#include "base/str.h"
#include "node/cli/commands.h"
#include "node/buildlog/bottleneck.h"
#include "node/buildlog/messages.h"

#define MOST_NAMED 5

/* Tasks with one cause. */
struct heap {
    char *cause;
    const char *help;
    size_t count;
    const char *names[MOST_NAMED];
};

static double seconds_of(uint64_t start, uint64_t end)
{
    return (double)(end - start) / 1e6;
}

/* By the end of its path, or as the same file on disk. */
static bool matches(const struct deed *deed, const char *file)
{
    struct stat wanted, found;
    size_t length = strlen(deed->path), tail = file ? strlen(file) : 0;
    if (!file || (text_ends_with(deed->path, file) &&
                  (length == tail || deed->path[length - tail - 1] == '/')))
        return true;
    return deed->path[0] == '/' && !stat(file, &wanted) && !stat(deed->path, &found) &&
           wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
}

static const char *place_of(const struct deed *deed, char out[WORDING_SIZE])
{
    static const char *const verbs[SITE_COUNT] = {"cancelled on", "ran here, on", "ran on",
                                                  "came from the cache of"};
    text_format(out, WORDING_SIZE, "%s %s", verbs[deed->site], deed->node);
    return out;
}

static void print_line(const char *label, const char *text)
{
    if (text[0])
        printf("  %-13s %s\n", label, text);
}

static void print_deed(const struct story *story, size_t index)
{
    const struct deed *deed = &story->deeds.items[index];
    char text[WORDING_SIZE];
    printf("%s: %s, in %.2f s\n", deed->name, place_of(deed, text),
           seconds_of(deed->start, deed->end));
    if (deed->asked > deed->start)
        printf("  %-13s %.2f s ahead of the build\n",
               "started:", seconds_of(deed->start, deed->asked));
    for (size_t i = 0; i < story->stretches.count; i++) {
        const struct stretch *stretch = &story->stretches.items[i];
        if (stretch->deed == index && stretch->phase == PHASE_WASTED)
            printf("  %-13s %s, for %.2f s: %s\n",
                   "also tried:", story->groups.items[stretch->group].name,
                   seconds_of(stretch->start, stretch->end), wording_fate(stretch->fate));
    }
    print_line("stayed home:", deed->site == SITE_HOME ? deed->reason : "");
    print_line("what helps:", wording_home_help(deed));
    print_line("cache miss:", wording_miss(deed, text));
    print_line("what helps:", wording_miss_help(deed));
}

enum question {
    ASK_WHERE,
    ASK_HOME,
    ASK_MISS
};

static const char *cause_of(const struct deed *deed, enum question question, const char **help,
                            char out[WORDING_SIZE])
{
    *help = question == ASK_HOME   ? wording_home_help(deed)
            : question == ASK_MISS ? wording_miss_help(deed)
                                   : "";
    if (question == ASK_HOME)
        return deed->site == SITE_HOME ? deed->reason : "";
    return question == ASK_MISS ? wording_miss(deed, out) : place_of(deed, out);
}

static int compare_heaps(const void *left, const void *right)
{
    const struct heap *a = *(struct heap *const *)left, *b = *(struct heap *const *)right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strverscmp(a->cause, b->cause);
}

static void print_heap(const struct heap *heap)
{
    printf("%6zu  %s\n        ", heap->count, heap->cause);
    for (size_t i = 0; i < MIN_OF(heap->count, MOST_NAMED); i++)
        printf("%s%s", i ? ", " : "", heap->names[i]);
    if (heap->count > MOST_NAMED)
        printf(" and %zu more", heap->count - MOST_NAMED);
    printf("\n");
    if (heap->help[0])
        printf("        what helps: %s\n", heap->help);
}

static void print_heaps(const struct story *story, enum question question, const char *title)
{
    struct table by_cause = {0};
    VEC(struct heap *) heaps = {0};
    char text[WORDING_SIZE];
    for (size_t i = 0; i < story->deeds.count; i++) {
        const char *help, *cause = cause_of(&story->deeds.items[i], question, &help, text);
        struct heap *heap = table_get(&by_cause, span_of_text(cause));
        if (!cause[0])
            continue;
        if (!heap) {
            heap = mem_new(sizeof *heap);
            *heap = (struct heap){.cause = mem_copy_text(cause), .help = help};
            table_put(&by_cause, span_of_text(cause), heap);
            VEC_PUSH(heaps, heap);
        }
        if (heap->count++ < MOST_NAMED)
            heap->names[heap->count - 1] = story->deeds.items[i].name;
    }
    if (heaps.count) {
        qsort((void *)heaps.items, heaps.count, sizeof(struct heap *), compare_heaps);
        printf("\n%s\n", title);
    }
    for (size_t i = 0; i < heaps.count; i++) {
        print_heap(heaps.items[i]);
        free(heaps.items[i]->cause);
    }
    table_free(&by_cause, free);
    free((void *)heaps.items);
}

static void print_overview(const struct story *story)
{
    struct bottleneck bottleneck;
    char summary[WORDING_SIZE];
    bottleneck_find(story, &bottleneck);
    printf("%s\n", wording_summary(story, summary));
    print_heaps(story, ASK_WHERE, "Where they ran");
    print_heaps(story, ASK_HOME, "Why they stayed home");
    print_heaps(story, ASK_MISS, "Why they missed the cache");
    printf("\nLimited by %s\n        %s\n        what helps: %s\n",
           limiter_phrases[bottleneck.limiter], bottleneck.evidence, bottleneck.remedy);
}

static void append_field(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, ", \"%s\": ", key);
    text_append_json(out, value);
}

static void append_deed(struct buf *out, const struct deed *deed)
{
    char text[WORDING_SIZE];
    buf_printf(out, "{\"ms\": %.1f", 1000 * seconds_of(deed->start, deed->end));
    append_field(out, "file", deed->path);
    append_field(out, "where", wording_site(deed->site));
    append_field(out, "node", deed->node);
    append_field(out, "reason", deed->site == SITE_HOME ? deed->reason : "");
    append_field(out, "reason_help", wording_home_help(deed));
    append_field(out, "miss", wording_miss_name(deed));
    append_field(out, "miss_text", wording_miss(deed, text));
    append_field(out, "miss_help", wording_miss_help(deed));
    buf_printf(out, "}");
}

static void print_json(const struct story *story, const char *file)
{
    struct bottleneck bottleneck;
    struct buf out = {0};
    bottleneck_find(story, &bottleneck);
    buf_printf(&out, "{\"tasks\": [");
    for (size_t i = 0, count = 0; i < story->deeds.count; i++) {
        if (!matches(&story->deeds.items[i], file))
            continue;
        buf_printf(&out, count++ ? ",\n" : "\n");
        append_deed(&out, &story->deeds.items[i]);
    }
    buf_printf(&out, "\n], \"complete\": %s, \"limit\": ", story->is_cut ? "false" : "true");
    bottleneck_write_json(&bottleneck, &out);
    printf("%s}\n", buf_text(&out));
    buf_free(&out);
}

static int explain(const struct story *story, const char *file, bool wants_json)
{
    char summary[WORDING_SIZE];
    size_t first = 0;
    while (first < story->deeds.count && !matches(&story->deeds.items[first], file))
        first++;
    if (first == story->deeds.count)
        return command_complain(
            EXIT_FAILURE,
            "%s was not in the last build (%s). It may have been up to date, "
            "or compiled without mesh; name a source, not a header or an object",
            file, wording_summary(story, summary));
    if (wants_json)
        print_json(story, file);
    else if (!file)
        print_overview(story);
    for (size_t i = first; file && !wants_json && i < story->deeds.count; i++)
        if (matches(&story->deeds.items[i], file))
            print_deed(story, i);
    return EXIT_SUCCESS;
}

int command_why(int argc, char **argv)
{
    const char *file = NULL;
    bool wants_json = false;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--json"))
            wants_json = true;
        else if (file || argv[i][0] == '-')
            return command_refuse_argument("why", argv[i]);
        else
            file = argv[i];
    }
    struct story story = {0};
    struct err err;
    int status = story_load(&story, &err) ? command_complain(EXIT_FAILURE, "%s", err.text)
                                          : explain(&story, file, wants_json);
    story_free(&story);
    return status;
}
