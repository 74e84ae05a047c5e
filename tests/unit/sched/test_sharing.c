/* Origins and lenders together on a virtual clock, with messages that take their time. */
#include <stdlib.h>
#include <string.h>

#include "sched/dispatch.h"
#include "sched/steal.h"
#include "tests/unit/unit.h"

#define ORIGINS 3
#define LENDERS 4
#define MOST_CORES 3
#define JOBS 60
#define STEP_MS 5
#define DEADLINE_MS 600000
#define SEEDS 25

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u, at %u ms: %s", cluster.seed, cluster.now, #condition);              \
    } while (0)

enum word {
    WAKE,
    GRANT,
    NONE,
    CANCEL,
    STEAL,
    STARTED,
    ENDED
};

struct message {
    enum word word;
    uint64_t lease;
    unsigned value; /* a length, an ending, or whether it is ahead */
    unsigned due;
};

/* One connection. Each direction keeps its order. */
struct link {
    struct dispatch *dispatch;
    struct dispatch_lender *lender;
    struct steal_source source;
    VEC(struct message) lanes[2];
    unsigned core_ms;
};

struct hold {
    struct link *link;
    uint64_t lease;
    unsigned left_ms;
    bool is_running;
};

struct pc {
    struct link links[ORIGINS];
    VEC(struct hold) holds;
    unsigned cores, back_at, idle_ms;
};

static struct cluster {
    unsigned seed, dice, now, done, longest_idle_ms, losses;
    bool has_faults;
    struct dispatch origins[ORIGINS];
    unsigned completions[ORIGINS][JOBS];
    struct pc pcs[LENDERS];
} cluster;

static unsigned roll(unsigned sides)
{
    return (unsigned)rand_r(&cluster.dice) % sides;
}

static void post(struct link *link, enum word word, uint64_t lease, unsigned value)
{
    struct message message = {word, lease, value, cluster.now + roll(20)};
    VEC_PUSH(link->lanes[word >= STEAL], message);
}

static bool receive(struct link *link, bool at_origin, struct message *message)
{
    struct message *items = link->lanes[at_origin].items;
    if (!link->lanes[at_origin].count || items[0].due > cluster.now)
        return false;
    *message = items[0];
    memmove(items, items + 1, --link->lanes[at_origin].count * sizeof *items);
    return true;
}

static void on_wake(void *link)
{
    post(link, WAKE, 0, 0);
}

static void on_cancel(void *link, uint64_t lease)
{
    post(link, CANCEL, lease, 0);
}

static void complete(struct dispatch *dispatch, struct job *job)
{
    ++*(unsigned *)job->owner;
    cluster.done++;
    dispatch_remove_job(dispatch, job);
}

static void origin_hears(struct link *link, const struct message *message)
{
    struct dispatch_lease *lease = dispatch_find_lease(link->lender, message->lease);
    if (message->word == STEAL) {
        lease = dispatch_steal(link->dispatch, cluster.now, link->lender, message->value);
        if (lease)
            post(link, GRANT, lease->id, lease->job->expected_ms);
        else
            post(link, NONE, 0, message->value);
    } else if (lease && message->word == STARTED) {
        dispatch_lease_started(lease, cluster.now);
    } else if (lease) {
        struct job *job = lease->job;
        cluster.losses += message->value != LEASE_FINISHED;
        if (!dispatch_end_lease(link->dispatch, cluster.now, lease,
                                (enum lease_ending)message->value) ||
            message->value == LEASE_FINISHED)
            complete(link->dispatch, job);
    }
}

static void drop(struct pc *pc, size_t index)
{
    struct hold *hold = &pc->holds.items[index];
    hold->link->source.held--;
    memmove(hold, hold + 1, (--pc->holds.count - index) * sizeof *hold);
}

static void lender_hears(struct pc *pc, struct link *link, const struct message *message)
{
    if (message->word == WAKE)
        steal_woken(&link->source, false);
    if (message->word == NONE)
        steal_refused(&link->source, message->value);
    if (message->word == GRANT) {
        CHECK(steal_granted(&link->source));
        unsigned length = message->value * (cluster.has_faults && !roll(40) ? 100 : 1);
        VEC_PUSH(pc->holds, ((struct hold){link, message->lease, length, false}));
        link->source.held++;
        CHECK(pc->holds.count <= 2 * (size_t)pc->cores);
    }
    for (size_t i = pc->holds.count; message->word == CANCEL && i--;)
        if (pc->holds.items[i].link == link && pc->holds.items[i].lease == message->lease)
            drop(pc, i);
}

static void work(struct pc *pc)
{
    static const enum lease_ending mishaps[] = {LEASE_RETURNED, LEASE_STALE, LEASE_FAILED};
    for (size_t i = MIN_OF(pc->holds.count, pc->cores); i--;) {
        struct hold *hold = &pc->holds.items[i];
        if (!hold->is_running)
            post(hold->link, STARTED, hold->lease, 0);
        hold->is_running = true;
        hold->link->core_ms += STEP_MS;
        hold->left_ms -= MIN_OF(hold->left_ms, STEP_MS);
        if (hold->left_ms)
            continue;
        post(hold->link, ENDED, hold->lease,
             cluster.has_faults && !roll(6) ? mishaps[roll(3)] : LEASE_FINISHED);
        drop(pc, i);
    }
}

static void crash(struct pc *pc)
{
    pc->holds.count = 0;
    pc->back_at = cluster.now + roll(5000);
    for (struct link *link = pc->links; link < pc->links + ORIGINS; link++) {
        cluster.losses += (unsigned)link->lender->leases.count;
        dispatch_disconnect(link->dispatch, cluster.now, link->lender, true);
        link->source = (struct steal_source){0};
        link->lanes[0].count = link->lanes[1].count = 0;
    }
}

static void step_lender(struct pc *pc)
{
    struct steal_source *sources[ORIGINS];
    struct message message;
    struct steal steal;
    bool is_wanted = false, is_up = cluster.now >= pc->back_at;
    for (size_t i = 0; i < ORIGINS; i++) {
        struct link *link = &pc->links[i];
        sources[i] = &link->source;
        link->lender->slots = is_up ? pc->cores : 0;
        while (receive(link, true, &message))
            origin_hears(link, &message);
        while (receive(link, false, &message))
            lender_hears(pc, link, &message);
        is_wanted |=
            is_up && link->dispatch->queue.count && cluster.now >= link->lender->backoff_until;
    }
    pc->idle_ms = is_wanted && pc->holds.count < pc->cores ? pc->idle_ms + STEP_MS : 0;
    cluster.longest_idle_ms = MAX_OF(cluster.longest_idle_ms, pc->idle_ms);
    work(pc);
    for (int i = 0;
         i < 2 * MOST_CORES && steal_next(sources, ORIGINS, pc->cores, cluster.now, &steal); i++)
        post(&pc->links[steal.source], STEAL, 0, steal.ahead);
    if (cluster.has_faults && is_up && !roll(2000))
        crash(pc);
}

/* Nothing is run locally for want of lenders, so a job that is forgotten stays so. */
static void step_cluster(void)
{
    cluster.now += STEP_MS;
    for (size_t i = 0; i < LENDERS; i++)
        step_lender(&cluster.pcs[i]);
    for (size_t i = 0; i < ORIGINS; i++) {
        if (cluster.now % DISPATCH_TICK_MS < STEP_MS)
            dispatch_tick(&cluster.origins[i]);
        dispatch_wake(&cluster.origins[i], cluster.now);
    }
}

static void open_cluster(unsigned seed, bool has_faults)
{
    cluster = (struct cluster){.seed = seed, .dice = seed, .has_faults = has_faults};
    for (size_t i = 0; i < ORIGINS; i++)
        dispatch_start(&cluster.origins[i], &(struct dispatch_callbacks){on_wake, on_cancel});
    for (struct pc *pc = cluster.pcs; pc < cluster.pcs + LENDERS; pc++) {
        pc->cores = 1 + roll(MOST_CORES);
        for (size_t i = 0; i < ORIGINS; i++) {
            pc->links[i].dispatch = &cluster.origins[i];
            pc->links[i].lender = dispatch_add_lender(&cluster.origins[i], &pc->links[i]);
        }
    }
}

static void submit(size_t origin, size_t job, uint32_t length_ms)
{
    dispatch_add_job(&cluster.origins[origin], cluster.now, &cluster.completions[origin][job],
                     length_ms, false);
}

/* Runs to the end, and checks what must hold for every run. */
static void close_cluster(void)
{
    while (cluster.done < ORIGINS * JOBS && cluster.now < DEADLINE_MS)
        step_cluster();
    for (size_t i = 0; i < (size_t)ORIGINS * JOBS; i++)
        CHECK(cluster.completions[i / JOBS][i % JOBS] == 1);
    CHECK(cluster.longest_idle_ms < 2000);
    for (struct pc *pc = cluster.pcs; pc < cluster.pcs + LENDERS; pc++) {
        free(pc->holds.items);
        for (struct link *link = pc->links; link < pc->links + ORIGINS; link++) {
            dispatch_remove_lender(link->dispatch, link->lender);
            free(link->lanes[0].items);
            free(link->lanes[1].items);
        }
    }
    for (size_t i = 0; i < ORIGINS; i++)
        dispatch_finish(&cluster.origins[i]);
}

static void run_builds(unsigned seed, bool has_faults)
{
    open_cluster(seed, has_faults);
    for (size_t i = 0; i < (size_t)ORIGINS * JOBS; i++) {
        submit(i % ORIGINS, i / ORIGINS, 50 + roll(1000));
        for (unsigned pause = roll(20) ? 0 : roll(600); pause; pause--)
            step_cluster();
    }
    close_cluster();
}

static void bursts_of_jobs_are_done_once_and_keep_cores_busy(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        run_builds(seed, false);
}

static void the_same_holds_when_lenders_stall_fail_and_die(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        run_builds(seed, true);
        CHECK(cluster.losses > 0);
    }
}

static unsigned take_core_ms(size_t origin)
{
    unsigned total = 0;
    for (size_t i = 0; i < LENDERS; i++) {
        total += cluster.pcs[i].links[origin].core_ms;
        cluster.pcs[i].links[origin].core_ms = 0;
    }
    return total;
}

static void latecomers_get_their_share(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        open_cluster(seed, false);
        for (size_t origin = 0; origin < ORIGINS; origin++) {
            for (size_t job = 0; job < JOBS; job++)
                submit(origin, job, 900 + roll(200));
            for (int i = 0; i < 100; i++)
                step_cluster();
        }
        unsigned least = UINT32_MAX, most = 0;
        for (size_t origin = 0; origin < ORIGINS; origin++)
            take_core_ms(origin);
        for (int i = 0; i < 9000 / STEP_MS; i++)
            step_cluster();
        for (size_t origin = 0; origin < ORIGINS; origin++) {
            unsigned share = take_core_ms(origin);
            least = MIN_OF(least, share);
            most = MAX_OF(most, share);
        }
        CHECK(most < 2 * least);
        close_cluster();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bursts_of_jobs_are_done_once_and_keep_cores_busy),
        cmocka_unit_test(the_same_holds_when_lenders_stall_fail_and_die),
        cmocka_unit_test(latecomers_get_their_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
