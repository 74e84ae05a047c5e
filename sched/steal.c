#include "sched/steal.h"

#include "base/mem.h"

/* An origin that is slower than this to answer no longer reserves a core. */
#define ANSWER_MS 1000

static bool is_late(const struct steal_source *source, uint64_t now)
{
    return source->asked && now - source->asked_at > ANSWER_MS;
}

/* Cores go to whoever has fewest, and between equals by turns. */
static bool is_more_deserving(const struct steal_source *a, const struct steal_source *b)
{
    uint32_t a_share = a->held + a->asked, b_share = b->held + b->asked;
    if (a->is_local != b->is_local)
        return a->is_local;
    if (a->is_speculating != b->is_speculating)
        return b->is_speculating;
    return a_share != b_share ? a_share < b_share : a->served_in < b->served_in;
}

bool steal_next(struct steal_source *const *sources, size_t count, uint32_t cores, uint64_t now,
                struct steal *steal)
{
    uint64_t taken = 0, speculative = 0, turn = 0;
    for (size_t i = 0; i < count; i++) {
        taken += sources[i]->held + (is_late(sources[i], now) ? 0 : sources[i]->asked);
        speculative += sources[i]->held_speculative;
        turn = MAX_OF(turn, sources[i]->served_in);
    }
    *steal = (struct steal){.source = count};
    for (size_t i = 0; i < count; i++) {
        const struct steal_source *source = sources[i];
        uint64_t in_its_way =
            source->is_speculating ? taken : taken - (speculative - source->held_speculative);
        bool ahead = in_its_way >= cores;
        if (source->has_work && !is_late(source, now) && in_its_way < 2 * (uint64_t)cores &&
            !(ahead && source->refuses_ahead) &&
            (steal->source == count || is_more_deserving(source, sources[steal->source])))
            *steal = (struct steal){i, ahead};
    }
    if (steal->source == count)
        return false;
    struct steal_source *chosen = sources[steal->source];
    chosen->asked++;
    chosen->asked_at = now;
    chosen->served_in = turn + 1;
    return true;
}

void steal_woken(struct steal_source *source, bool is_speculating)
{
    source->is_speculating = is_speculating;
    source->has_work = true;
    source->refuses_ahead = false;
}

bool steal_granted(struct steal_source *source)
{
    if (!source->asked)
        return false;
    source->asked--;
    return true;
}

void steal_refused(struct steal_source *source, bool ahead)
{
    steal_granted(source);
    if (ahead)
        source->refuses_ahead = true;
    else
        source->has_work = false;
}
