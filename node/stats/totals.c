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

/* The message has these arrays, and each figure under its name. */
RECORD(totals_arrays, (const wire_value *, durations), (const wire_value *, used_ms),
       (const wire_value *, up_ms));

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
static void spread(uint64_t periods[TOTALS_PERIODS], struct time_window window, uint32_t age,
                   uint32_t ms, uint32_t cores)
{
    uint64_t length = (uint64_t)window.seconds * 1000 / TOTALS_PERIODS;
    uint64_t from = (uint64_t)age * 1000, to = from + ms;
    for (uint64_t back = from / length; back < TOTALS_PERIODS && from < to; back++) {
        uint64_t edge = MIN_OF(to, (back + 1) * length);
        periods[TOTALS_PERIODS - 1 - back] += (edge - from) * cores;
        from = edge;
    }
}

static void add_record(struct stats_totals *totals, struct time_window window,
                       const struct history_record *record)
{
    uint64_t *figures = totals->figures;
    /* One from the future was made before the clock was put back. */
    uint32_t age = window.now - MIN_OF(record->ended, window.now);
    if (age >= window.seconds)
        return;
    if (record->kind == HISTORY_UP) {
        spread(totals->up_ms, window, age, record->ms, MIN_OF(record->amount, LIMIT_SLOTS));
    } else if (record->kind == HISTORY_LENT) {
        figures[FIGURE_LENT]++;
        figures[FIGURE_LENT_CPU_MS] += record->amount;
        spread(totals->used_ms, window, age, record->ms, 1);
    } else {
        figures[record->kind]++;
        figures[FIGURE_LOOKUPS] += record->was_looked_up || record->kind == HISTORY_CACHE;
        figures[FIGURE_MS] += record->ms;
        figures[FIGURE_BORROWED_CPU_MS] += record->kind == HISTORY_REMOTE ? record->amount : 0;
        totals->durations[bucket_of(record->ms)]++;
        if (record->kind == HISTORY_LOCAL)
            spread(totals->used_ms, window, age, record->amount, 1);
        else
            figures[FIGURE_SAVED_MS] += record->amount;
    }
}

void totals_add(struct stats_totals *totals, struct time_window window, struct span records)
{
    struct history_record record;
    for (size_t at = 0; at + HISTORY_RECORD_SIZE <= records.size; at += HISTORY_RECORD_SIZE)
        if (history_record_read(&record, records.data + at))
            add_record(totals, window, &record);
}

static void add_each(uint64_t *total, const uint64_t *part, size_t count)
{
    for (size_t i = 0; i < count; i++)
        total[i] += part[i];
}

void totals_merge(struct stats_totals *total, const struct stats_totals *part)
{
    add_each(total->figures, part->figures, FIGURE_COUNT);
    add_each(total->durations, part->durations, TOTALS_BUCKETS);
    add_each(total->used_ms, part->used_ms, TOTALS_PERIODS);
    add_each(total->up_ms, part->up_ms, TOTALS_PERIODS);
}

static void write_numbers(struct wire_out array, const uint64_t *numbers, size_t count)
{
    while (count && !numbers[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        wire_put_uint(&array, NULL, numbers[i]);
}

void totals_write(const struct stats_totals *totals, struct wire_out *out)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        wire_put_uint(out, figure_names[i], totals->figures[i]);
    write_numbers(wire_put_array(out, WIRE_KEY(totals_arrays, durations)), totals->durations,
                  TOTALS_BUCKETS);
    write_numbers(wire_put_array(out, WIRE_KEY(totals_arrays, used_ms)), totals->used_ms,
                  TOTALS_PERIODS);
    write_numbers(wire_put_array(out, WIRE_KEY(totals_arrays, up_ms)), totals->up_ms,
                  TOTALS_PERIODS);
}

static void read_numbers(const wire_value *array, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = MIN_OF(wire_as_uint(wire_at(array, i)), LARGEST_FIGURE);
}

void totals_read(struct stats_totals *totals, const wire_value *message)
{
    struct totals_arrays arrays = WIRE_READ(totals_arrays, message);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        struct schema_field schema[] = {
            {figure_names[i], 0, sizeof *totals->figures, FIELD_UNSIGNED, .max = LARGEST_FIGURE},
            {0}};
        schema_read(message, schema, &totals->figures[i]);
    }
    read_numbers(arrays.durations, totals->durations, TOTALS_BUCKETS);
    read_numbers(arrays.used_ms, totals->used_ms, TOTALS_PERIODS);
    read_numbers(arrays.up_ms, totals->up_ms, TOTALS_PERIODS);
}

static uint64_t sum_of(const uint64_t *numbers, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    return sum;
}

uint64_t totals_tasks(const struct stats_totals *totals)
{
    return sum_of(totals->figures, FIGURE_CACHE + 1);
}

uint64_t totals_percentile_ms(const struct stats_totals *totals, unsigned percent)
{
    uint64_t rank = (sum_of(totals->durations, TOTALS_BUCKETS) * percent + 99) / 100, seen = 0;
    for (size_t i = 0; i < TOTALS_BUCKETS; i++) {
        seen += totals->durations[i];
        if (seen >= rank)
            return middle_of(i);
    }
    return 0;
}

uint64_t totals_used_ms(const struct stats_totals *totals)
{
    return sum_of(totals->used_ms, TOTALS_PERIODS);
}

uint64_t totals_idle_ms(const struct stats_totals *totals)
{
    uint64_t up = sum_of(totals->up_ms, TOTALS_PERIODS), used = totals_used_ms(totals);
    return up - MIN_OF(up, used);
}

uint64_t totals_idle_ms_in(const struct stats_totals *totals, size_t period)
{
    return totals->up_ms[period] - MIN_OF(totals->up_ms[period], totals->used_ms[period]);
}
