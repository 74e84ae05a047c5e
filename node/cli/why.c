/* mesh why: where the last build's tasks ran, and for what reasons. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hashmap.h"
#include "node/buildlog/bottleneck.h"
#include "node/buildlog/messages.h"
#include "node/cli/commands.h"

#define MOST_NAMED 5

/* Tasks with one cause. */
struct why_group {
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
static bool matches(const struct logged_task *task, const char *file)
{
    struct stat wanted, found;
    size_t length = strlen(task->path), tail = file ? strlen(file) : 0;
    if (!file || (text_ends_with(task->path, file) &&
                  (length == tail || task->path[length - tail - 1] == '/')))
        return true;
    return task->path[0] == '/' && !stat(file, &wanted) && !stat(task->path, &found) &&
           wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
}

static const char *place_of(const struct logged_task *task, char out[BUILDLOG_TEXT_SIZE])
{
    static const char *const verbs[WHERE_COUNT] = {
        [WHERE_LOCAL] = "ran here, on",
        [WHERE_REMOTE] = "ran on",
        [WHERE_CACHE] = "came from the cache of",
        [WHERE_NOWHERE] = "cancelled on",
    };
    text_format(out, BUILDLOG_TEXT_SIZE, "%s %s", verbs[task->where], task->node);
    return out;
}

static void print_line(const char *label, const char *text)
{
    if (text[0])
        printf("  %-13s %s\n", label, text);
}

static void print_task(const struct logged_build *build, size_t index)
{
    const struct logged_task *task = &build->tasks.items[index];
    char text[BUILDLOG_TEXT_SIZE];
    printf("%s: %s, in %.2f s\n", task->name, place_of(task, text),
           seconds_of(task->start, task->end));
    if (task->asked > task->start)
        printf("  %-13s %.2f s ahead of the build\n",
               "started:", seconds_of(task->start, task->asked));
    for (size_t i = 0; i < build->spans.count; i++) {
        const struct task_span *span = &build->spans.items[i];
        if (span->task == index && span->phase == PHASE_WASTED)
            printf("  %-13s %s, for %.2f s: %s\n",
                   "also tried:", build->groups.items[span->group].name,
                   seconds_of(span->start, span->end), buildlog_attempt_name(span->ending));
    }
    print_line("ran locally:", task->where == WHERE_LOCAL ? task->reason : "");
    print_line("what helps:", buildlog_local_advice(task));
    print_line("cache miss:", buildlog_miss_text(task, text));
    print_line("what helps:", buildlog_miss_advice(task));
}

enum why_section {
    SECTION_WHERE,
    SECTION_LOCAL,
    SECTION_MISS
};

static const char *cause_of(const struct logged_task *task, enum why_section section,
                            const char **help, char out[BUILDLOG_TEXT_SIZE])
{
    *help = section == SECTION_LOCAL  ? buildlog_local_advice(task)
            : section == SECTION_MISS ? buildlog_miss_advice(task)
                                      : "";
    if (section == SECTION_LOCAL)
        return task->where == WHERE_LOCAL ? task->reason : "";
    return section == SECTION_MISS ? buildlog_miss_text(task, out) : place_of(task, out);
}

static int compare_groups(const void *left, const void *right)
{
    const struct why_group *a = *(struct why_group *const *)left,
                           *b = *(struct why_group *const *)right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strverscmp(a->cause, b->cause);
}

static void print_group(const struct why_group *group)
{
    printf("%6zu  %s\n        ", group->count, group->cause);
    for (size_t i = 0; i < MIN_OF(group->count, MOST_NAMED); i++)
        printf("%s%s", i ? ", " : "", group->names[i]);
    if (group->count > MOST_NAMED)
        printf(" and %zu more", group->count - MOST_NAMED);
    printf("\n");
    if (group->help[0])
        printf("        what helps: %s\n", group->help);
}

static void print_groups(const struct logged_build *build, enum why_section section,
                         const char *title)
{
    struct hashmap by_cause = {0};
    VEC(struct why_group *) groups = {0};
    char text[BUILDLOG_TEXT_SIZE];
    for (size_t i = 0; i < build->tasks.count; i++) {
        const char *help, *cause = cause_of(&build->tasks.items[i], section, &help, text);
        struct why_group *group = hashmap_get(&by_cause, span_of_text(cause));
        if (!cause[0])
            continue;
        if (!group) {
            group = mem_new(sizeof *group);
            *group = (struct why_group){.cause = mem_copy_text(cause), .help = help};
            hashmap_put(&by_cause, span_of_text(cause), group);
            VEC_PUSH(groups, group);
        }
        if (group->count++ < MOST_NAMED)
            group->names[group->count - 1] = build->tasks.items[i].name;
    }
    if (groups.count) {
        qsort((void *)groups.items, groups.count, sizeof(struct why_group *), compare_groups);
        printf("\n%s\n", title);
    }
    for (size_t i = 0; i < groups.count; i++) {
        print_group(groups.items[i]);
        free(groups.items[i]->cause);
    }
    hashmap_free(&by_cause, free);
    free((void *)groups.items);
}

static void print_overview(const struct logged_build *build)
{
    struct bottleneck bottleneck;
    char summary[BUILDLOG_TEXT_SIZE];
    bottleneck_find(build, &bottleneck);
    printf("%s\n", buildlog_summary(build, summary));
    print_groups(build, SECTION_WHERE, "Where they ran");
    print_groups(build, SECTION_LOCAL, "Why they ran locally");
    print_groups(build, SECTION_MISS, "Why they missed the cache");
    printf("\nLimited by %s\n        %s\n        what helps: %s\n",
           limiter_phrases[bottleneck.limiter], bottleneck.evidence, bottleneck.remedy);
}

static void print_json(const struct logged_build *build, const char *file)
{
    json_t *json = json_object(), *tasks = json_put(json, "tasks", json_array());
    for (size_t i = 0; i < build->tasks.count; i++) {
        const struct logged_task *task = &build->tasks.items[i];
        char text[BUILDLOG_TEXT_SIZE];
        if (!matches(task, file))
            continue;
        json_t *row = json_put(tasks, NULL, json_object());
        uint64_t tenths_of_ms = (task->end - task->start + 50) / 100;
        json_put_real(row, "ms", (double)tenths_of_ms / 10);
        json_put_text(row, "file", task->path);
        json_put_text(row, "where", where_name(task->where));
        json_put_text(row, "node", task->node);
        json_put_text(row, "reason", task->where == WHERE_LOCAL ? task->reason : "");
        json_put_text(row, "reason_help", buildlog_local_advice(task));
        json_put_text(row, "miss", buildlog_miss_name(task));
        json_put_text(row, "miss_text", buildlog_miss_text(task, text));
        json_put_text(row, "miss_help", buildlog_miss_advice(task));
    }
    struct bottleneck bottleneck;
    bottleneck_find(build, &bottleneck);
    json_put_bool(json, "complete", !build->is_cut);
    json_put(json, "limit", bottleneck_json(&bottleneck));
    cli_print_json(json);
}

static int explain(const struct logged_build *build, const char *file, bool wants_json)
{
    char summary[BUILDLOG_TEXT_SIZE];
    size_t first = 0;
    while (first < build->tasks.count && !matches(&build->tasks.items[first], file))
        first++;
    if (first == build->tasks.count)
        return cli_complain(EXIT_FAILURE,
                            "%s was not in the last build (%s). It may have been up to date, "
                            "or compiled without mesh; name a source, not a header or an object",
                            file, buildlog_summary(build, summary));
    if (wants_json)
        print_json(build, file);
    else if (!file)
        print_overview(build);
    for (size_t i = first; file && !wants_json && i < build->tasks.count; i++)
        if (matches(&build->tasks.items[i], file))
            print_task(build, i);
    return EXIT_SUCCESS;
}

int command_why(int argc, char **argv)
{
    bool wants_json = false;
    if (cli_parse(argc, argv, (struct flag[]){{"json", .is_given = &wants_json}, {0}}, 1) < 0)
        return EXIT_USAGE;
    struct logged_build build = {0};
    struct err err;
    int status =
        buildlog_load(&build, &err) ? cli_fail(&err) : explain(&build, argv[1], wants_json);
    logged_build_free(&build);
    return status;
}
