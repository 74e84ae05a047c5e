/* Lays stretches on tracks, so that none overlap and a PC has as many as it ran tasks at once. */
#include <stdlib.h>

#include "node/buildlog/reader.h"

/* Stretches that stay together. */
struct train {
    struct stretch *first, *last;
};

static int compare_trains(const void *left, const void *right)
{
    const struct stretch *a = ((const struct train *)left)->first;
    const struct stretch *b = ((const struct train *)right)->first;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

void story_lay_tracks(struct story *story)
{
    struct train *trains = mem_resize(NULL, story->stretches.count + 1, sizeof *trains);
    uint64_t *free_at = mem_resize(NULL, story->stretches.count + 1, sizeof *free_at);
    size_t count = 0;
    for (size_t i = 0; i < story->stretches.count; i++) {
        struct stretch *stretch = &story->stretches.items[i];
        if (!stretch->continues || !count)
            trains[count++].first = stretch;
        trains[count - 1].last = stretch;
    }
    qsort(trains, count, sizeof *trains, compare_trains);
    for (const struct train *train = trains; train < trains + count; train++) {
        struct group *group = &story->groups.items[train->first->group];
        size_t track = 0;
        /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): a group starts with no tracks */
        while (track < group->tracks && free_at[track] > train->first->start)
            track++;
        group->tracks = MAX_OF(group->tracks, track + 1);
        free_at[track] = train->last->end;
        for (struct stretch *stretch = train->first; stretch <= train->last; stretch++)
            stretch->track = track;
    }
    free(free_at);
    free(trains);
}
