#include "node/host/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "tests/unit/unit.h"

static char scratch[32];

static int setup(void **state)
{
    (void)state;
    text_copy(scratch, sizeof scratch, "/tmp/mesh-cgroup-XXXXXX");
    return !mkdtemp(scratch) || chdir(scratch) || file_make_dirs("a/b", 0700, NULL);
}

static int teardown(void **state)
{
    (void)state;
    file_remove_tree(AT_FDCWD, scratch);
    return chdir("/");
}

static void put(const char *path, const char *text)
{
    assert_int_equal(file_replace(path, span_of_text(text), 0600, NULL), 0);
}

static void expect(const char *group, uint32_t limit_mb, uint32_t free_mb)
{
    struct cgroup_memory memory = cgroup_memory_at(AT_FDCWD, group);
    assert_int_equal(memory.limit_mb, limit_mb);
    assert_int_equal(memory.free_mb, free_mb);
}

static void version_2_gives_the_tightest_of_all_ancestors(void **state)
{
    (void)state;
    put("a/b/memory.max", "max\n");
    put("a/b/memory.high", "max\n");
    expect("/a/b", UINT32_MAX, UINT32_MAX);
    put("a/b/memory.high", "209715200\n");
    put("a/b/memory.current", "10485760\n");
    expect("/a/b", 200, 190);
    put("a/memory.max", "419430400\n");
    put("a/memory.current", "398458880\n");
    put("a/memory.stat", "file 99999999\ninactive_file 20971520\nactive_file 10485760\n");
    expect("/a/b", 200, 50);
    put("a/memory.current", "524288000\n");
    expect("/a", 400, 0);
    expect("/", UINT32_MAX, UINT32_MAX);
}

static void version_1_counts_even_where_only_the_own_group_is_mounted(void **state)
{
    (void)state;
    put("memory.limit_in_bytes", "9223372036854771712\n");
    put("memory.usage_in_bytes", "314572800\n");
    put("memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    expect("/docker/id", UINT32_MAX, UINT32_MAX);
    put("memory.stat", "active_file 0\nhierarchical_memory_limit 419430400\n"
                       "total_inactive_file 104857600\ntotal_active_file 52428800\n");
    expect("/docker/id", 400, 250);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_gives_the_tightest_of_all_ancestors, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(version_1_counts_even_where_only_the_own_group_is_mounted,
                                        setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
