/* Several origins build while things go wrong. SIM_SEED=N repeats one run; SIM_RUNS=N makes more.
 */
#include <stdlib.h>

#include "tests/unit/simulation/world.h"
#include "tests/unit/unit.h"

#define RUNS 40
#define STORM_MS 40000
/* Longer than a slow lender takes over the longest task. */
#define FINISH_MS 180000
#define QUIET_MS 60000
#define STEPS_PER_FAULT 150

static uint64_t number_from(const char *variable, uint64_t fallback)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void partition(struct world *world, uint64_t sides)
{
    for (size_t i = 0; i < PCS; i++)
        world->pcs[i].node->side = (int)world_random(world, sides);
}

static void cause_fault(struct world *world)
{
    struct network *network = world->network;
    struct pc *pc = &world->pcs[world_random(world, PCS)];
    switch (world_random(world, 8)) {
    case 0:
        if (pc->node->swim)
            pc_crash(pc, world_random(world, 2));
        pc->restart_at = network->now + world_random(world, 15000);
        break;
    case 1:
        pc->node->frozen_until = network->now + world_random(world, 15000);
        break;
    case 2:
        partition(world, 2);
        break;
    case 3:
        network->loss_percent = (unsigned)world_random(world, 30);
        network->jitter_steps = (unsigned)world_random(world, 40);
        break;
    case 4:
        world->bad_result_percent = (unsigned)world_random(world, 40);
        break;
    case 5:
        pc->speed = pc->speed < 1 ? 1 : 0.15;
        break;
    default:
        partition(world, 1);
    }
}

static void step(struct world *world)
{
    for (struct pc *pc = world->pcs; pc < world->pcs + PCS; pc++)
        if (!pc->node->swim && world->network->now >= pc->restart_at)
            pc_restart(pc);
    world_step(world);
}

static bool all_are_applied_once(const struct world *world)
{
    for (size_t i = 0; i < ORIGINS; i++)
        for (size_t j = 0; j < TASKS; j++)
            if (world->pcs[i].tasks[j].applied != 1)
                return false;
    return true;
}

static bool is_at_rest(const struct world *world)
{
    for (const struct pc *pc = world->pcs; pc < world->pcs + PCS; pc++)
        if (!pc->node->swim || pc->leases.count)
            return false;
    return network_agrees(world->network);
}

static void run_until(struct world *world, bool (*is_reached)(const struct world *), uint64_t ms)
{
    for (uint64_t end = world->network->now + ms; !is_reached(world) && world->network->now < end;)
        step(world);
}

/* Returns the state of the random numbers, which any difference in the run would change. */
static uint64_t run(uint64_t seed, struct sim_counts *counts)
{
    print_message("seed %ju\n", (uintmax_t)seed); /* first, in case it crashes */
    struct world *world = world_new(seed, counts);
    while (world->network->now < STORM_MS) {
        if (!world_random(world, STEPS_PER_FAULT))
            cause_fault(world);
        step(world);
    }
    partition(world, 1);
    world->network->loss_percent = world->network->jitter_steps = world->bad_result_percent = 0;
    run_until(world, all_are_applied_once, FINISH_MS);
    REQUIRE(world, all_are_applied_once(world));
    run_until(world, is_at_rest, QUIET_MS);
    REQUIRE(world, is_at_rest(world));
    uint64_t fingerprint = world->network->random;
    world_free(world);
    return fingerprint;
}

static void every_result_is_applied_exactly_once(void **state)
{
    (void)state;
    struct sim_counts counts = {0};
    uint64_t first = number_from("SIM_SEED", 1);
    uint64_t runs = number_from("SIM_RUNS", getenv("SIM_SEED") ? 1 : RUNS);
    for (uint64_t seed = first; seed < first + runs; seed++)
        run(seed, &counts);
    print_message("%zu remote, %zu local; %zu races, %zu cancelled, %zu late results, "
                  "%zu reruns, %zu silences, %zu deaths\n",
                  counts.remote, counts.local, counts.races, counts.cancelled, counts.late_results,
                  counts.reruns, counts.silences, counts.deaths);
    assert_int_equal(counts.remote + counts.local, runs * ORIGINS * TASKS);
    if (runs < RUNS)
        return;
    assert_true(counts.remote > counts.local);
    assert_true(counts.local && counts.races && counts.cancelled && counts.late_results &&
                counts.reruns && counts.silences && counts.deaths);
}

static void a_seed_always_gives_the_same_run(void **state)
{
    (void)state;
    struct sim_counts counts = {0};
    uint64_t seed = number_from("SIM_SEED", 1), fingerprint = run(seed, &counts);
    assert_int_equal(run(seed, &counts), fingerprint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_result_is_applied_exactly_once),
        cmocka_unit_test(a_seed_always_gives_the_same_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
