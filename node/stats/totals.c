#include "node/stats/totals.h"

#include "base/limits.h"

/* Keeps sums over the largest mesh from overflowing, whatever a peer claims. */
#define LARGEST_FIGURE ((uint64_t)1 << 44)

const char *const figure_names[FIGURE_COUNT] = {
    [FIGURE_LOCAL] = "local",
    [FIGURE_REMOTE] = "remote",
    [FIGURE_CACHE] = "cache",
    [FIGURE_LOOKUPS] = "lookups",
    [FIGURE_MS] = "ms",
    [FIGURE_LENT] = "lent",
    [FIGURE_LENT_CPU_MS] = "lent_cpu_ms",
    [FIGURE_BORROWED_CPU_MS] = "borrowed_cpu_ms",
    [FIGURE_SAVED_MS] = "saved_ms",
};

static size_t bucket_of(uint32_t ms)
{
    if (ms < 8)
        return ms;
    unsigned shift = 28 - (unsigned)__builtin_clz(ms);
    return 8 * shift + (ms >> shift);
}

static uint64_t middle_of(size_t bucket)
{
    if (bucket < 16)
        return bucket;
    size_t shift = bucket / 8 - 1;
    return ((uint64_t)(8 + bucket % 8) << shift) + ((uint64_t)1 << shift) / 2;
}

/* Shares out `ms` on each of `cores`, which ended `age` seconds ago. */
static void spread(uint64_t periods[SUMMARY_PERIODS], struct stretch stretch, uint32_t age,
                   uint32_t ms, uint32_t cores)
{
    uint64_t length = (uint64_t)stretch.seconds * 1000 / SUMMARY_PERIODS;
    uint64_t from = (uint64_t)age * 1000, to = from + ms;
    for (uint64_t back = from / length; back < SUMMARY_PERIODS && from < to; back++) {
        uint64_t edge = MIN_OF(to, (back + 1) * length);
        periods[SUMMARY_PERIODS - 1 - back] += (edge - from) * cores;
        from = edge;
    }
}

static void add_task(struct summary *summary, const struct entry *entry)
{
    uint64_t *figures = summary->figures;
    figures[entry->kind]++;
    figures[FIGURE_LOOKUPS] += entry->was_looked_up || entry->kind == ENTRY_CACHE;
    figures[FIGURE_MS] += entry->ms;
    figures[FIGURE_BORROWED_CPU_MS] += entry->kind == ENTRY_REMOTE ? entry->amount : 0;
    figures[FIGURE_SAVED_MS] += entry->kind != ENTRY_LOCAL ? entry->amount : 0;
    summary->durations[bucket_of(entry->ms)]++;
}

static void add_entry(struct summary *summary, struct stretch stretch, const struct entry *entry)
{
    /* One from the future was made before the clock was put back. */
    uint32_t age = stretch.now - MIN_OF(entry->ended, stretch.now);
    if (age >= stretch.seconds)
        return;
    if (entry->kind == ENTRY_UP) {
        spread(summary->up_ms, stretch, age, entry->ms, MIN_OF(entry->amount, LIMIT_SLOTS));
    } else if (entry->kind == ENTRY_LENT) {
        summary->figures[FIGURE_LENT]++;
        summary->figures[FIGURE_LENT_CPU_MS] += entry->amount;
        spread(summary->used_ms, stretch, age, entry->ms, 1);
    } else {
        add_task(summary, entry);
        if (entry->kind == ENTRY_LOCAL)
            spread(summary->used_ms, stretch, age, entry->amount, 1);
    }
}

void summary_add(struct summary *summary, struct stretch stretch, struct span entries)
{
    struct entry entry;
    for (size_t at = 0; at + ENTRY_SIZE <= entries.size; at += ENTRY_SIZE)
        if (entry_read(&entry, entries.data + at))
            add_entry(summary, stretch, &entry);
}

static void add_each(uint64_t *total, const uint64_t *part, size_t count)
{
    for (size_t i = 0; i < count; i++)
        total[i] += part[i];
}

void summary_merge(struct summary *total, const struct summary *part)
{
    add_each(total->figures, part->figures, FIGURE_COUNT);
    add_each(total->durations, part->durations, SUMMARY_BUCKETS);
    add_each(total->used_ms, part->used_ms, SUMMARY_PERIODS);
    add_each(total->up_ms, part->up_ms, SUMMARY_PERIODS);
}

static void write_numbers(struct wire_out array, const uint64_t *numbers, size_t count)
{
    while (count && !numbers[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        wire_put_uint(&array, NULL, numbers[i]);
}

void summary_write(const struct summary *summary, struct wire_out *out)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        wire_put_uint(out, figure_names[i], summary->figures[i]);
    write_numbers(wire_put_array(out, "durations"), summary->durations, SUMMARY_BUCKETS);
    write_numbers(wire_put_array(out, "used_ms"), summary->used_ms, SUMMARY_PERIODS);
    write_numbers(wire_put_array(out, "up_ms"), summary->up_ms, SUMMARY_PERIODS);
}

static void read_numbers(const wire_value *array, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = MIN_OF(wire_as_uint(wire_at(array, i)), LARGEST_FIGURE);
}

void summary_read(struct summary *summary, const wire_value *message)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        summary->figures[i] = MIN_OF(wire_uint(message, figure_names[i]), LARGEST_FIGURE);
    read_numbers(wire_get(message, "durations"), summary->durations, SUMMARY_BUCKETS);
    read_numbers(wire_get(message, "used_ms"), summary->used_ms, SUMMARY_PERIODS);
    read_numbers(wire_get(message, "up_ms"), summary->up_ms, SUMMARY_PERIODS);
}

static uint64_t sum_of(const uint64_t *numbers, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    return sum;
}

uint64_t summary_tasks(const struct summary *summary)
{
    return sum_of(summary->figures, FIGURE_CACHE + 1);
}

uint64_t summary_percentile_ms(const struct summary *summary, unsigned percent)
{
    uint64_t rank = (sum_of(summary->durations, SUMMARY_BUCKETS) * percent + 99) / 100, seen = 0;
    for (size_t i = 0; i < SUMMARY_BUCKETS; i++) {
        seen += summary->durations[i];
        if (seen >= rank)
            return middle_of(i);
    }
    return 0;
}

uint64_t summary_used_ms(const struct summary *summary)
{
    return sum_of(summary->used_ms, SUMMARY_PERIODS);
}

uint64_t summary_idle_ms(const struct summary *summary)
{
    uint64_t up = sum_of(summary->up_ms, SUMMARY_PERIODS), used = summary_used_ms(summary);
    return up - MIN_OF(up, used);
}

uint64_t summary_idle_ms_in(const struct summary *summary, size_t period)
{
    return summary->up_ms[period] - MIN_OF(summary->up_ms[period], summary->used_ms[period]);
}
