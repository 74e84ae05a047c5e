/* Results stay findable as PCs come and go. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "tests/unit/node/cache_cluster.h"
#include "toolchain/cache/local_storage_state.h"

#define KEYS 60

static void publish_all(struct pc *pc, unsigned variant)
{
    for (unsigned key = 0; key < KEYS; key++)
        pc_publish(pc, key, variant);
}

static bool all_have_replicas(unsigned least)
{
    for (unsigned key = 0; key < KEYS; key++)
        if (count_replicas(key, 0) < least)
            return false;
    return true;
}

static void a_big_result_is_found_and_then_kept(void **state)
{
    (void)state;
    struct seeker seeker;
    pcs_start(0, 2);
    pc_publish(&pcs[0], BIG_KEY, 0);
    RUN_UNTIL(pcs[1].remote_cache->in_transit);
    RUN_UNTIL(!pcs[1].remote_cache->in_transit && pc_holds(&pcs[1], BIG_KEY, 0));
    pc_start(&pcs[2], true);
    seek(&seeker, &pcs[2], BIG_KEY, 0, true);
    seeker.rejects = 1;
    RUN_UNTIL(seeker.has_found);
    assert_true(text_starts_with(seeker.node, "pc") && pc_holds(&pcs[2], BIG_KEY, 0));
    assert_int_equal(pcs[0].remote_cache->in_transit + pcs[2].remote_cache->in_transit, 0);
    seeker_end(&seeker, false);
    assert_int_equal(count_findable(&pcs[2], 500, 0), 0);
}

static void a_result_that_cannot_be_sent_is_not_read(void **state)
{
    (void)state;
    struct seeker seeker;
    struct stat about;
    char name[STORAGE_NAME_SIZE];
    pcs_start(0, 1);
    pc_publish(&pcs[0], BIG_KEY, 0);
    pc_start(&pcs[1], true);
    pcs[0].remote_cache->in_transit = LIMIT_CACHE_TRANSIT - MIB;
    seek(&seeker, &pcs[1], BIG_KEY, 0, false);
    storage_name_result(&seeker.wanted.entry.key, &seeker.wanted.entry.id, STORAGE_SHARED, name);
    char *path = path_join(storage_dir(pcs[0].remote_cache->storage), name);
    /* Reading it for a peer marks it as used. */
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[2]){0}, 0), 0);
    RUN_UNTIL(seeker.has_missed);
    assert_int_equal(stat(path, &about), 0);
    assert_int_equal(about.st_mtime, 0);
    seeker_end(&seeker, false);
    free(path);
}

static void pointers_that_the_disk_would_not_drop_are_passed_over(void **state)
{
    (void)state;
    struct node_id replicas[CACHE_REPLICAS];
    pcs_start(0, 2);
    struct remote_cache *remote_cache = pcs[0].remote_cache;
    location_index_add(&remote_cache->locations, 7,
                       cache_peer_find(remote_cache, &pcs[1].identity.id)->number);
    char *path = mem_format("/proc/self/fd/%d", remote_cache->locations.fd);
    int read_only = open(path, O_RDONLY);
    assert_true(dup2(read_only, remote_cache->locations.fd) >= 0);
    assert_int_equal(cache_peers_storing(remote_cache, 7, replicas), 1);
    pc_stop(&pcs[1]);
    cache_peers_tick(remote_cache);
    assert_int_equal(cache_peers_storing(remote_cache, 7, replicas), 0);
    close(read_only);
    free(path);
}

static void the_loss_of_each_node_in_turn_loses_nothing(void **state)
{
    (void)state;
    pcs_start(0, 5);
    pc_start(&pcs[5], true);
    publish_all(&pcs[0], 0);
    RUN_UNTIL(all_have_replicas(2));
    for (size_t lost = 0; lost < 4; lost++) {
        pc_crash(&pcs[lost]);
        assert_int_equal(count_findable(&pcs[5], KEYS, 0), KEYS);
        pc_report(&pcs[lost], MEMBER_DEAD);
        if (lost < 3)
            RUN_UNTIL(all_have_replicas(2));
    }
}

static void results_outlast_growth_and_restarts(void **state)
{
    (void)state;
    struct pc *guest = &pcs[PCS - 1];
    pcs_start(0, 1);
    publish_all(&pcs[0], 0);
    pcs_start(1, PCS - 1);
    pc_start(guest, true);
    settle();
    assert_int_equal(count_findable(guest, KEYS, 0), KEYS);
    for (size_t i = 0; i < PCS - 1; i++)
        pc_stop(&pcs[i]);
    pcs_start(0, PCS - 1);
    settle();
    pc_stop(&pcs[0]);
    assert_int_equal(count_findable(guest, KEYS, 0), KEYS);
}

static void each_of_a_keys_many_results_is_found(void **state)
{
    (void)state;
    const unsigned students = PCS - 1;
    for (unsigned i = 0; i < students; i++) {
        pc_start(&pcs[i], false);
        pc_publish(&pcs[i], 0, i);
        pc_stop(&pcs[i]);
    }
    pcs_start(0, students);
    pc_start(&pcs[students], true);
    RUN_UNTIL(pcs[0].remote_cache->replication.phase == REPLICATION_SETTLES);
    for (unsigned i = 0; i < students; i++)
        RUN_UNTIL(count_findable(&pcs[students], 1, i));
    assert_int_equal(count_findable(&pcs[students], 1, students), 0);
}

static void a_silent_peer_is_passed_over_until_it_answers(void **state)
{
    (void)state;
    pcs_start(0, 3);
    pc_start(&pcs[3], true);
    pcs[2].is_deaf = true;
    publish_all(&pcs[0], 0);
    assert_int_equal(count_findable(&pcs[3], KEYS, 0), KEYS);
    const struct cache_peer *silent = cache_peer_find(pcs[3].remote_cache, &pcs[2].identity.id);
    assert_true(silent->is_backed_off);
    struct seeker seeker;
    seek(&seeker, &pcs[3], key_kept_by(&pcs[2]), 1, true);
    assert_true(silent->replies_owed <= 1); /* a ping */
    RUN_UNTIL(seeker.has_missed);
    seeker_end(&seeker, false);
    pcs[2].is_deaf = false;
    RUN_UNTIL(!silent->is_backed_off);
}

static void a_node_that_was_starved_does_not_blame_its_peers(void **state)
{
    (void)state;
    struct seeker seeker;
    pcs_start(0, 1);
    pc_publish(&pcs[0], 0, 0);
    pc_start(&pcs[1], true);
    seek(&seeker, &pcs[1], 0, 0, true);
    turn();
    usleep((CACHE_SILENCE_MS + 300) * 1000);
    RUN_UNTIL(seeker.has_found || seeker.has_missed);
    assert_true(seeker.has_found);
    seeker_end(&seeker, false);
}

static void pointers_are_bounded_and_keep_the_latest(void **state)
{
    (void)state;
    struct location_index locations;
    location_index_start(&locations, "/tmp");
    uint16_t replicas[CACHE_REPLICAS];
    for (uint16_t replica = 0; replica < 20; replica++)
        location_index_add(&locations, 7, replica / 2);
    location_index_forget(&locations, 8);
    assert_int_equal(location_index_find(&locations, 7, replicas), CACHE_REPLICAS - 1);
    assert_true(replicas[0] == 9 && replicas[1] == 7);
    for (uint64_t tag = 0; tag < 2 * (uint64_t)LIMIT_CACHE_LOCATIONS; tag++)
        location_index_add(&locations, tag, 1);
    assert_int_equal(lseek(locations.fd, 0, SEEK_END), LIMIT_CACHE_LOCATIONS * sizeof(uint64_t));
    for (uint64_t tag = 0; tag < 2 * (uint64_t)LIMIT_CACHE_LOCATIONS; tag++)
        assert_int_equal(location_index_find(&locations, tag, replicas),
                         tag >= LIMIT_CACHE_LOCATIONS);
    location_index_end(&locations);
}

#define IN_CLUSTER(test)                                                                           \
    cmocka_unit_test_setup_teardown(test, cache_cluster_set_up, cache_cluster_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(a_big_result_is_found_and_then_kept),
        IN_CLUSTER(a_result_that_cannot_be_sent_is_not_read),
        IN_CLUSTER(pointers_that_the_disk_would_not_drop_are_passed_over),
        IN_CLUSTER(the_loss_of_each_node_in_turn_loses_nothing),
        IN_CLUSTER(results_outlast_growth_and_restarts),
        IN_CLUSTER(each_of_a_keys_many_results_is_found),
        IN_CLUSTER(a_silent_peer_is_passed_over_until_it_answers),
        IN_CLUSTER(a_node_that_was_starved_does_not_blame_its_peers),
        cmocka_unit_test(pointers_are_bounded_and_keep_the_latest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
