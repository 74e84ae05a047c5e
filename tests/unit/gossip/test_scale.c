/* How gossip's times and traffic grow with the mesh. All times are virtual. SIM_SEED picks another
 * run, and SIM_ROUNDS how many nodes join and die in it. */
#include <stdlib.h>

#include "tests/unit/gossip/network.h"
#include "tests/unit/unit.h"

/* A million member records take gigabytes under the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define CROWD 250
#else
#define CROWD 1000
#endif
#define ROUND_MS 20000

static uint64_t seed = 1, rounds = 1;

struct figures {
    uint64_t join_ms, death_ms; /* the worst */
    size_t idle_rate, rate;     /* bytes a second for each node, in and out */
};

static bool all_count(const struct network *network, size_t others)
{
    for (size_t i = 0; i < network->count; i++)
        if (network->nodes[i].swim && swim_live_count(network->nodes[i].swim) != others)
            return false;
    return true;
}

static uint64_t time_until_all_count(struct network *network, size_t others)
{
    uint64_t start = network->now;
    while (!all_count(network, others) && network->now - start <= ROUND_MS)
        network_run(network, SIM_STEP_MS);
    return network->now - start;
}

static size_t take_bytes(struct network *network)
{
    size_t total = 0;
    for (size_t i = 0; i < network->count; i++) {
        total += network->nodes[i].bytes;
        network->nodes[i].bytes = 0;
    }
    return total;
}

/* In each round one node joins and another is switched off, with 1% of datagrams lost. */
static struct figures measure(size_t count, uint64_t round_count)
{
    struct figures figures = {0};
    struct network *network = network_new_acquainted(count, seed);
    size_t spare = count, bytes = 0;
    network_run(network, 5000);
    figures.idle_rate = take_bytes(network) / count / 5;
    network->loss_percent = 1;
    for (uint64_t round = 0; round < round_count; round++) {
        uint64_t end = network->now + ROUND_MS;
        network_start(network, spare, 0);
        network_run(network, 100);
        if (!swim_live_count(network->nodes[spare].swim)) /* a real node repeats its hello too */
            network_say_hello(network, spare, 0);
        uint64_t join_ms = 100 + time_until_all_count(network, count);
        spare = 1 + network_random(network, count);
        network_stop(network, spare, false);
        uint64_t death_ms = time_until_all_count(network, count - 1);
        network_run(network, end - MIN_OF(end, network->now));
        figures.join_ms = MAX_OF(figures.join_ms, join_ms);
        figures.death_ms = MAX_OF(figures.death_ms, death_ms);
        bytes += take_bytes(network);
    }
    figures.rate = bytes / count / MAX_OF(round_count * ROUND_MS / 1000, 1);
    print_message("%zu nodes: joined within %ju ms, dead within %ju ms; %zu B/s idle, %zu B/s\n",
                  count, (uintmax_t)figures.join_ms, (uintmax_t)figures.death_ms, figures.idle_rate,
                  figures.rate);
    assert_int_equal(network->false_deaths, 0);
    network_free(network);
    return figures;
}

static void a_hundred_nodes_learn_in_time(void **state)
{
    (void)state;
    struct figures hundred = measure(100, 5 * rounds);
    assert_in_range(hundred.join_ms, 1, 3000);
    assert_in_range(hundred.death_ms, 1, 10000);
}

static void a_crowd_takes_at_most_twice_the_time_and_traffic(void **state)
{
    (void)state;
    struct figures few = measure(30, 5 * rounds), crowd = measure(CROWD, rounds);
    assert_in_range(crowd.join_ms, 1, 6000);
    assert_in_range(crowd.death_ms, 1, 20000);
    assert_in_range(crowd.idle_rate, 1, 2 * few.idle_rate);
    assert_in_range(crowd.rate, 1, 2 * few.rate);
}

int main(void)
{
    const char *chosen_seed = getenv("SIM_SEED"), *chosen_rounds = getenv("SIM_ROUNDS");
    seed = chosen_seed ? strtoull(chosen_seed, NULL, 10) : seed;
    rounds = chosen_rounds ? strtoull(chosen_rounds, NULL, 10) : rounds;
    rounds = MAX_OF(rounds, 1);
    print_message("seed %ju\n", (uintmax_t)seed);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_nodes_learn_in_time),
        cmocka_unit_test(a_crowd_takes_at_most_twice_the_time_and_traffic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
