/* Lays stretches on tracks, so that none overlap and a PC has as many as it ran tasks at once. */
#include <stdlib.h>

#include "node/buildlog/reader.h"

/* Stretches that stay together. */
struct span_run {
    struct task_span *first, *last;
};

static int compare_runs(const void *left, const void *right)
{
    const struct task_span *a = ((const struct span_run *)left)->first;
    const struct task_span *b = ((const struct span_run *)right)->first;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

void assign_tracks(struct logged_build *build)
{
    struct span_run *runs = mem_resize(NULL, build->spans.count + 1, sizeof *runs);
    uint64_t *free_at = mem_resize(NULL, build->spans.count + 1, sizeof *free_at);
    size_t count = 0;
    for (size_t i = 0; i < build->spans.count; i++) {
        struct task_span *span = &build->spans.items[i];
        if (!span->continues || !count)
            runs[count++].first = span;
        runs[count - 1].last = span;
    }
    qsort(runs, count, sizeof *runs, compare_runs);
    for (const struct span_run *run = runs; run < runs + count; run++) {
        struct track_group *group = &build->groups.items[run->first->group];
        size_t track = 0;
        /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): a group starts with no tracks */
        while (track < group->tracks && free_at[track] > run->first->start)
            track++;
        group->tracks = MAX_OF(group->tracks, track + 1);
        free_at[track] = run->last->end;
        for (struct task_span *span = run->first; span <= run->last; span++)
            span->track = track;
    }
    free(free_at);
    free(runs);
}
