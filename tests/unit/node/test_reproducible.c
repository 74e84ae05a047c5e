#include "node/wrapper/reproducible.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/unit.h"
#include "toolchain/compiler/plan.h"

#define GCC "/usr/bin/gcc"

static char *scratch;

static int setup(void **state)
{
    (void)state;
    char name[] = "/tmp/mesh-reproducible-XXXXXX";
    if (!mkdtemp(name) || chdir(name))
        return -1;
    scratch = realpath(name, NULL);
    unsetenv("SOURCE_DATE_EPOCH");
    unsetenv("MESH_ROOT");
    return system("mkdir -p one/.git one/src one/build && ln -s one link && "
                  "echo 'const char *s = __FILE__ __DATE__ __TIME__;' >one/src/a.c && "
                  "cp -r one another-one && cp /bin/true cc");
}

static int teardown(void **state)
{
    (void)state;
    int failed = chdir("/");
    file_remove_tree(AT_FDCWD, scratch);
    free(scratch);
    return failed;
}

static void enter(const char *dir)
{
    if (access(GCC, X_OK)) {
        print_message("skipped: gcc is not installed\n");
        skip();
    }
    char *path = mem_format("%s/%s", scratch, dir);
    assert_int_equal(chdir(path), 0);
    setenv("PWD", path, 1);
    free(path);
}

static void expect_the_planners_root(char **argv, const char *below_scratch)
{
    struct task task = {.program = mem_copy_text(GCC), .cwd = getcwd(NULL, 0)};
    char **command = reproducible_apply(GCC, argv);
    for (char **word = command; *word; word++)
        strings_add(&task.argv, *word);
    if (getenv("MESH_ROOT"))
        strings_adopt(&task.env, mem_format("MESH_ROOT=%s", getenv("MESH_ROOT")));
    struct planner *planner = planner_new();
    struct plan plan;
    plan_make(planner, &task, &plan);
    char *root = mem_format("%s/%s", scratch, below_scratch);
    char *map = mem_format("-ffile-prefix-map=%s=.", root);
    assert_int_equal(plan.placement, PLACE_ANYWHERE);
    assert_int_equal(plan.family, COMPILER_GCC);
    assert_string_equal(plan.root, root);
    assert_string_equal(command[1], map);
    assert_ptr_equal(reproducible_apply(GCC, command), command);
    free(map);
    free(root);
    plan_free(&plan);
    planner_free(planner);
    task_free(&task);
}

static void the_map_names_the_planners_root_once(void **state)
{
    (void)state;
    enter("one/build");
    expect_the_planners_root((char *[]){"gcc", "-o", "b.c", "-c", "../src/a.c", NULL}, "one");
    assert_int_equal(system("echo ../../another-one/src/a.c >words"), 0);
    expect_the_planners_root((char *[]){"gcc", "-c", "@words", NULL}, "another-one");
    setenv("MESH_ROOT", "../src", 1);
    expect_the_planners_root((char *[]){"gcc", "-c", "../src/a.c", NULL}, "one/src");
}

static void compile_in(const char *dir)
{
    enter(dir);
    struct buf line = {0};
    char *source = realpath("../src/a.c", NULL);
    for (char **word = reproducible_apply(GCC, (char *[]){GCC, "-g", "-c", source, NULL}); *word;
         word++)
        buf_printf(&line, "%s ", *word);
    assert_int_equal(system(buf_text(&line)), 0);
    free(source);
    buf_free(&line);
}

static void objects_are_equal_in_any_dir(void **state)
{
    (void)state;
    compile_in("link/build");
    compile_in("another-one/build");
    assert_int_equal(system("cmp a.o ../../one/build/a.o && grep -q 'Jan  1 1970' a.o"), 0);
    setenv("SOURCE_DATE_EPOCH", "86400", 1);
    compile_in("one/build");
    assert_int_equal(system("grep -q 'Jan  2 1970' a.o"), 0);
}

static void other_commands_are_left_alone(void **state)
{
    (void)state;
    char *query[] = {"gcc", "--version", NULL}, *link[] = {"gcc", "a.o", NULL};
    char *probe[] = {"gcc", "-E", "-xc", "-", NULL}, *compile[] = {"cc", "-c", "a.c", NULL};
    enter(".");
    assert_ptr_equal(reproducible_apply(GCC, query), query);
    assert_ptr_equal(reproducible_apply(GCC, link), link);
    assert_ptr_equal(reproducible_apply(GCC, probe), probe);
    char *scan[] = {"clang-scan-deps-19", "-format=p1689", "--", "clang++", "-c", "a.cc", NULL};
    char *frontend[] = {"clang", "-cc1", "-emit-obj", "a.c", NULL};
    assert_ptr_equal(reproducible_apply(GCC, scan), scan);
    assert_ptr_equal(reproducible_apply(GCC, frontend), frontend);
    assert_ptr_equal(reproducible_apply("./cc", compile), compile);
    assert_null(getenv("SOURCE_DATE_EPOCH"));
    assert_int_equal(chdir("/"), 0);
    assert_ptr_equal(reproducible_apply(GCC, compile), compile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_map_names_the_planners_root_once, setup, teardown),
        cmocka_unit_test_setup_teardown(objects_are_equal_in_any_dir, setup, teardown),
        cmocka_unit_test_setup_teardown(other_commands_are_left_alone, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
