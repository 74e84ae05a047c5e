#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "toolchain/cache/local_storage_state.h"

static char dir[64];
static struct local_storage *storage;
static uint8_t noise[64 * KIB];
static struct identity publisher;

static int set_up(void **state)
{
    (void)state;
    text_copy(dir, sizeof dir, "/tmp/mesh-storage-XXXXXX");
    if (crypto_start(NULL) || !mkdtemp(dir))
        return -1;
    randombytes_buf_deterministic(noise, sizeof noise, (uint8_t[randombytes_SEEDBYTES]){1});
    identity_generate(&publisher);
    storage = storage_open(dir, GIB);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    storage_close(storage);
    file_remove_tree(AT_FDCWD, dir);
    return 0;
}

/* Each variant has its own manifest, whose size tells which it is. */
static struct cache_entry sample(unsigned key, unsigned variant)
{
    return (struct cache_entry){
        hash_bytes(span_of(&key, sizeof key)), hash_bytes(span_of(&variant, sizeof variant)),
        span_of(noise, variant), span_of(noise + key + variant, 100), .signer = {{0}}};
}

static void keep(unsigned key, unsigned variant)
{
    struct cache_entry entry = sample(key, variant);
    storage_keep(storage, &entry);
}

static bool share(unsigned key, unsigned variant)
{
    struct cache_entry entry = sample(key, variant);
    struct cache_record record;
    struct buf backing = {0};
    assert_true(cache_record_make(&record, &entry, &publisher, &backing));
    bool is_stored = storage_share(storage, &record, false);
    buf_free(&backing);
    return is_stored;
}

static bool fetch(unsigned key, unsigned variant)
{
    struct cache_entry entry = sample(key, variant);
    struct buf sealed = {0};
    bool is_found = storage_fetch(storage, &entry.key, &entry.id, &sealed, &(struct public_key){0});
    assert_true(is_found ? span_equal(buf_span(&sealed), entry.sealed) : !sealed.size);
    buf_free(&sealed);
    return is_found;
}

static bool print_variant(void *context, struct span manifest)
{
    assert_true(span_equal(manifest, span_of(noise, manifest.size)));
    buf_printf(context, "%zu ", manifest.size);
    return false;
}

static void assert_manifests(unsigned key, bool only_shared, const char *expected)
{
    struct cache_entry entry = sample(key, 0);
    struct buf text = {0};
    (only_shared ? storage_each_shared_manifest : storage_each_manifest)(storage, &entry.key,
                                                                         print_variant, &text);
    assert_string_equal(buf_text(&text), expected);
    buf_free(&text);
}

/* Of a kept result, or with variant 0 of the key's manifests. */
static const char *path_of(unsigned key, unsigned variant)
{
    static char path[LIMIT_PATH];
    char name[STORAGE_NAME_SIZE];
    struct cache_entry entry = sample(key, variant);
    if (variant)
        storage_name_result(&entry.key, &entry.id, STORAGE_KEPT, name);
    else
        hash_to_text(&entry.key, name);
    text_format(path, sizeof path, "%s/%s", storage_dir(storage), name);
    return path;
}

static void overwrite(const char *path, struct span bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(file_write_fd(fd, bytes, NULL), 0);
    assert_int_equal(ftruncate(fd, (off_t)bytes.size), 0);
    close(fd);
}

static void backdate(const char *path, time_t seconds)
{
    struct timespec times[] = {{seconds, 0}, {seconds, 0}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static void tidy(void)
{
    for (int step = 0; storage_evict_step(storage); step++)
        assert_true(step < 100000);
}

static void manifests_come_last_used_first_and_are_bounded(void **state)
{
    (void)state;
    assert_manifests(1, false, "");
    keep(1, 1), keep(1, 2), keep(1, 3), keep(1, 2);
    assert_manifests(1, false, "2 3 1 ");
    assert_true(fetch(1, 1) && !fetch(1, 4) && !fetch(2, 1));
    assert_manifests(1, false, "1 2 3 ");
    for (unsigned variant = 4; variant <= 17; variant++)
        keep(1, variant);
    assert_manifests(1, false, "17 16 15 14 13 12 11 10 9 8 7 6 5 4 1 2 ");
}

static void only_shared_entries_are_served_and_listed(void **state)
{
    (void)state;
    struct cache_entry kept = sample(1, 1), shared = sample(1, 2);
    struct buf record = {0};
    struct hash key, id;
    keep(1, 1), keep(1, 2), share(1, 2), keep(1, 2);
    assert_manifests(1, true, "2 ");
    assert_int_equal(storage_trim(storage, UINT64_MAX).entries, 2);
    assert_false(storage_read_shared(storage, &kept.key, &kept.id, true, &record));
    assert_true(storage_read_shared(storage, &shared.key, &shared.id, true, &record));
    buf_free(&record);
    struct storage_listing *listing = storage_list(storage);
    int count = 0;
    for (int status; (status = storage_list_next(listing, &key, &id)) >= 0; count += status)
        assert_true(!status || (hash_equal(&key, &shared.key) && hash_equal(&id, &shared.id)));
    storage_list_end(listing);
    assert_int_equal(count, 1);
}

static void assert_is_a_miss(unsigned variant, struct span content)
{
    overwrite(path_of(1, variant), content);
    if (variant)
        assert_false(fetch(1, variant));
    else
        assert_manifests(1, false, "");
    assert_int_equal(access(path_of(1, variant), F_OK), -1);
}

/* The eighth byte of each file is its version. */
static void any_damage_is_a_miss_and_is_removed(void **state)
{
    (void)state;
    keep(1, 9), keep(2, 9);
    for (unsigned variant = 0; variant <= 9; variant += 9) {
        struct buf good = {0}, other = {0};
        assert_int_equal(file_read(path_of(1, variant), MIB, &good, NULL), 0);
        assert_int_equal(file_read(path_of(2, variant), MIB, &other, NULL), 0);
        for (size_t i = 0; i < good.size; i++) {
            assert_is_a_miss(variant, span_of(good.data, i));
            good.data[i] ^= 3;
            assert_is_a_miss(variant, buf_span(&good));
            good.data[i] ^= 3;
        }
        assert_is_a_miss(variant, buf_span(&other));
        buf_append(&good, "", 1);
        assert_is_a_miss(variant, buf_span(&good));
        buf_free(&good);
        buf_free(&other);
    }
    assert_int_equal(mkfifo(path_of(1, 9), 0600), 0);
    assert_false(fetch(1, 9));
    keep(1, 9);
    assert_true(fetch(1, 9));
}

static void eviction_takes_what_was_used_longest_ago(void **state)
{
    (void)state;
    const unsigned count = 3000; /* more files than one sweep remembers */
    for (unsigned key = 0; key < count; key++) {
        keep(key, 1);
        backdate(path_of(key, 1), 1000 + key);
        backdate(path_of(key, 0), 1000 + key);
    }
    assert_true(fetch(0, 1));
    struct storage_usage full = storage_trim(storage, UINT64_MAX);
    assert_true(full.entries == count && full.bytes >= 2 * (uint64_t)count * 512);
    storage_set_cap(storage, full.bytes / 10);
    tidy();
    struct storage_usage left = storage_trim(storage, UINT64_MAX);
    assert_in_range(left.bytes, full.bytes / 12, full.bytes / 10);
    assert_manifests(0, false, "1 ");
    for (unsigned key = 0; key < count; key++)
        assert_int_equal(fetch(key, 1), !key || key > count - left.entries);
}

static void writing_alone_keeps_near_the_cap(void **state)
{
    (void)state;
    storage_set_cap(storage, 200 * KIB);
    for (unsigned key = 0; key < 500; key++)
        keep(key, 1);
    assert_in_range(storage_trim(storage, UINT64_MAX).bytes, 100 * KIB, 260 * KIB);
    struct cache_entry big = sample(1, 2);
    big.sealed = span_of(noise, sizeof noise);
    storage_set_cap(storage, 100 * KIB);
    storage_keep(storage, &big);
    assert_false(fetch(1, 2));
}

static void abandoned_drafts_are_removed(void **state)
{
    (void)state;
    keep(1, 1);
    char *draft = mem_format("%s/" STORAGE_TEMP_PREFIX "0", storage_dir(storage));
    overwrite(draft, span_of(noise, 10));
    storage_trim(storage, 0);
    assert_int_equal(access(draft, F_OK), 0);
    backdate(draft, 1000);
    storage_trim(storage, UINT64_MAX);
    assert_int_equal(access(draft, F_OK), -1);
    free(draft);
}

static void another_process_may_clear_it_at_any_time(void **state)
{
    (void)state;
    int status;
    pid_t child = fork();
    if (!child) {
        struct local_storage *same = storage_open(dir, GIB);
        for (int i = 0; i < 300; i++, usleep(100))
            i % 10 ? (void)storage_trim(same, 0) : file_remove_tree(AT_FDCWD, storage_dir(same));
        _exit(0);
    }
    for (unsigned i = 0; i < 2000; i++) {
        keep(i % 7, i % 5 + 1);
        fetch((i + 3) % 7, i % 5 + 1);
        storage_evict_step(storage);
    }
    assert_true(waitpid(child, &status, 0) == child && !status);
    keep(1, 1);
    assert_true(fetch(1, 1));
    assert_int_equal(storage_trim(storage, 0).bytes, 0);
    assert_false(fetch(1, 1));
}

static void blocking_lasts_beyond_a_restart(void **state)
{
    (void)state;
    assert_true(share(1, 1));
    keep(2, 1);
    tidy();
    storage_block(storage, &publisher.id);
    tidy();
    assert_int_equal(storage_trim(storage, UINT64_MAX).entries, 1);
    storage_close(storage);
    storage = storage_open(dir, GIB);
    assert_true(!share(1, 1) && fetch(2, 1));
}

static void one_that_cannot_be_written_is_empty(void **state)
{
    (void)state;
    overwrite(storage_dir(storage), span_of(noise, 1));
    keep(1, 1);
    tidy();
    assert_true(!share(1, 1) && !fetch(1, 1));
}

static bool mount_small_disk(void)
{
    char users[32], groups[32];
    text_format(users, sizeof users, "0 %u 1", geteuid());
    text_format(groups, sizeof groups, "0 %u 1", getegid());
    return !unshare(CLONE_NEWUSER | CLONE_NEWNS) &&
           !file_write_text("/proc/self/setgroups", "deny", NULL) &&
           !file_write_text("/proc/self/uid_map", users, NULL) &&
           !file_write_text("/proc/self/gid_map", groups, NULL) &&
           !mount("none", dir, "tmpfs", 0, "size=2m");
}

static bool leaves_room_and_goes_on(void)
{
    struct statvfs disk;
    unsigned stored = 0;
    for (unsigned key = 0; key < 1000; key++) {
        stored += share(key, 1);
        storage_evict_step(storage);
        if (statvfs(dir, &disk) || disk.f_bavail < disk.f_blocks / 25)
            return false;
    }
    return stored > 500;
}

static void it_never_fills_a_disk(void **state)
{
    (void)state;
    int status;
    pid_t child = fork();
    if (!child)
        _exit(mount_small_disk() ? !leaves_room_and_goes_on() : 2);
    assert_true(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == 2) {
        print_message("skipped: a tmpfs cannot be mounted in a user namespace here\n");
        skip();
    }
    assert_int_equal(WEXITSTATUS(status), 0);
}

#define IN_STORAGE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_STORAGE(manifests_come_last_used_first_and_are_bounded),
        IN_STORAGE(only_shared_entries_are_served_and_listed),
        IN_STORAGE(any_damage_is_a_miss_and_is_removed),
        IN_STORAGE(eviction_takes_what_was_used_longest_ago),
        IN_STORAGE(writing_alone_keeps_near_the_cap),
        IN_STORAGE(abandoned_drafts_are_removed),
        IN_STORAGE(another_process_may_clear_it_at_any_time),
        IN_STORAGE(blocking_lasts_beyond_a_restart),
        IN_STORAGE(it_never_fills_a_disk),
        IN_STORAGE(one_that_cannot_be_written_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
