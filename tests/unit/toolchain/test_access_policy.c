#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"

#define assert_served(path) assert_true(plan_fixture_serves(path))
#define assert_hidden(path) assert_int_equal(plan_fixture_disclosure(path), DISCLOSE_EXISTENCE)
#define assert_writable(path) assert_true(plan_fixture_may_change(path))
#define assert_fixed(path) assert_false(plan_fixture_may_change(path))

static void a_home_shows_only_sources(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put hw1.c util.h sub/x.h taxes.pdf .ssh/x.h Makefile .git/HEAD");
    plan_fixture_remote("home", "MESH_ROOT=%/home gcc -I. -I% -I/ -c hw1.c");
    assert_served("home/hw1.c");
    assert_served("home/util.h");
    assert_served("home/sub/x.h");
    assert_hidden("home/taxes.pdf");
    assert_hidden("home/Makefile");
    assert_hidden("home/.ssh/x.h");
    assert_hidden("home");
    assert_hidden("home/sub");
    plan_fixture_remote("work", "gcc -I% -c a.c");
    assert_hidden("home/util.h");
}

static void a_shared_dir_is_no_project(void **state)
{
    (void)state;
    plan_fixture_shell("put shared/a.c shared/notes shared/Makefile; chmod 1777 shared");
    plan_fixture_remote("shared", "gcc -c a.c");
    assert_served("shared/a.c");
    assert_hidden("shared/notes");
}

static void a_build_dir_may_lie_beside_the_sources(void **state)
{
    (void)state;
    plan_fixture_shell(
        "cd home; put src/app/CMakeLists.txt src/app/lib/a.c src/app/logo.bin src/app/logo.h "
        "src/app/.env src/other/x.h build/app/config.h .conan2/p/x/include/vector "
        ".conan2/credentials; echo '#include <vector>' >src/app/lib/a.c");
    plan_fixture_remote("home/build/app",
                        "gcc -isystem %/home/.conan2/p/x/include -DDIR=%/home/src/other "
                        "-ffile-prefix-map=%/home/src=. -c ../../src/app/lib/a.c");
    assert_served("home/src/app/logo.h");
    assert_hidden("home/src/app/logo.bin");
    assert_served("home/src/app");
    assert_served("home/build/app/config.h");
    assert_served("home/.conan2/p/x/include/vector");
    assert_hidden("home/.conan2/credentials");
    assert_hidden("home/src/app/.env");
    assert_hidden("home/src/other/x.h");
}

static void the_root_is_chosen_in_order(void **state)
{
    (void)state;
    plan_fixture_shell("put .hid/Makefile .hid/top.h .hid/repo/.git/config .hid/repo/data.h "
                       ".hid/repo/.gitmodules .hid/repo/sub/.git .hid/repo/sub/a.c "
                       "bare/src/a.c bare/out/x bare/data.h");
    plan_fixture_remote(".hid/repo/sub", "gcc -c a.c");
    assert_served(".hid/repo/data.h");
    assert_hidden(".hid/repo/.git/config");
    assert_hidden(".hid/top.h");
    plan_fixture_remote(".hid/repo/sub", "MESH_ROOT=%/.hid gcc -c a.c");
    assert_served(".hid/top.h");
    plan_fixture_remote("bare/out", "gcc -c ../src/a.c");
    assert_served("bare/data.h");
    assert_hidden("work/a.c");
}

static void links_count_only_when_named(void **state)
{
    (void)state;
    plan_fixture_shell("put store/real.c store/other.h inc/x.h; cd work; ln -s ../store/real.c b.c;"
                       "ln -s ../store/other.h other.h; ln -s ../inc inc; ln -s loop loop");
    plan_fixture_remote("work", "gcc -Iinc -Iloop -c b.c");
    assert_served("store/real.c");
    assert_served("inc/x.h");
    assert_hidden("store/other.h");
}

static void check_naming(const char *options, const char *source, bool is_served)
{
    char *command = mem_format("gcc %s -c a.c", options);
    FILE *file = fopen(plan_fixture_path("work/a.c"), "w");
    assert_true(file && fputs(source, file) >= 0 && !fclose(file));
    plan_fixture_remote("work", command);
    if (plan_fixture_serves("work/sub/data") != is_served)
        fail_msg("%s, with %s", command, source);
    assert_hidden("work/id_rsa");
    free(command);
}

static void a_file_is_served_if_a_source_or_the_command_names_it(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "#include \"sub/data\"",
        "char c = '\"';\r\n # /**/ include<sub/data>\r\n",
        "#include \"sub/inner.tbl\"",
        "#embed \"sub/data\" limit(4)",
        "#if __has_include ( <sub/data> )",
        "#pragma GCC dependency \"sub/data\"",
        "#define A B\n#define B \\\n \"sub/data\"\n#include A",
        "#define TEXT(x) #x\n#include TEXT(sub/data)",
        "a: .incbin \"sub/data\"",
        ".include \"sub/data\"",
        "asm(\".data\\n\"\n\".incbin \\\"sub/data\\\"\\n\");",
        "#define BLOB(f) asm(\".incbin \\\"\" f \"\\\"\")\nBLOB(\n\"sub/data\");f(\"id_rsa\");",
        ".macro blob file\n.incbin \"\\file\"\n.endm\nblob \"sub/data\"\n.ascii \"id_rsa\"",
        "asm(R\"(\n.incbin \"sub/data\"\n)\");",
        "s = R\"x(\n)\" build/*\n)x\";\n#include \"sub/data\"",
        "#define T \"none\"\n#include \"sub/each.h\"\n#define T \"data\"\n#include \"sub/each.h\"",
        "#line 7 \"sub/data\"",
        "# 7 \"sub/data\" 1",
    };
    plan_fixture_shell("cd work; put id_rsa sub/data; echo '#include \"data\"' >sub/inner.tbl;"
                       "echo '#include T' >sub/each.h");
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        check_naming("-O0", sources[i], true);
    check_naming("-Isub", "#include <data>", true);
    check_naming("-Wa,-Isub", ".incbin \"data\"", true);
    check_naming("-DF=<sub/data> -DKEY=id_rsa", "#include F", true);
    check_naming("-include sub/inner.tbl", "", true);
    check_naming("-fnew-list=sub/data", "", true);
}

static void a_mere_mention_serves_nothing(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; put id_rsa sub/data; echo '#include \"sub/data\"' >unused.h");
    check_naming("-O0", "f(\"sub/data\"); puts(\"#include \\\"sub/data\\\"\");", false);
    check_naming("-O0", "// #include \"sub/data\"\n/*\n#include \"sub/data\"\n*/", false);
    check_naming("-O0", "#define KEY \"sub/data\"\n#define A A\n#include A\nf(KEY);", false);
    check_naming("-O0", "s = R\"(\n#include \"sub/data\"\n)\";", false);
    check_naming("-O0", ".macro say text\n.ascii \"\\text\"\n.endm\nsay \"sub/data\"", false);
    check_naming("-D KEY=sub/data -Wp,-DK=sub/data", "#include \"a.c\"", false);
    check_naming("-I. -Isub -B. --sysroot=. -Wa,-Isub -fprofile-use=.", "", false);
}

static void a_compiler_brings_its_prefix_but_never_a_home(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; for p in opt/gcc . .local; do put $p/bin/notes $p/share/data "
                       "$p/lib/gcc/cc1; cp \"$(command -v gcc)\" $p/bin/gcc; done");
    const struct plan *plan = plan_fixture_remote("work", "%/home/opt/gcc/bin/gcc -c a.c");
    assert_served("home/opt/gcc/share/data");
    assert_true(access_is_toolchain(plan->policy, plan_fixture_path("home/opt/gcc/lib/gcc/cc1")));
    assert_false(access_is_toolchain(plan->policy, plan_fixture_path("work/a.c")));
    plan_fixture_remote("work", "%/home/bin/gcc -c a.c");
    assert_served("home/bin/gcc");
    assert_served("home/lib/gcc/cc1");
    assert_hidden("home/bin/notes");
    assert_hidden("home/share/data");
    plan_fixture_remote("work", "%/home/.local/bin/gcc -c a.c");
    assert_served("home/.local/lib/gcc/cc1");
    assert_hidden("home/.local/share/data");
}

static void a_build_dir_may_include_the_sources_of_a_checkout(void **state)
{
    (void)state;
    plan_fixture_shell(
        "cd home; put app/.git/HEAD app/a.c app/a.h app/unused.c app/key app/.x/b.h "
        "diary/notes.h diary/Makefile out/Makefile; echo '#include \"a.h\"' >app/a.c;"
        "printf '#include \"../%s\"\\n' app/a.c app/key app/.x/b.h diary/notes.h "
        ">out/all.c");
    plan_fixture_remote("home/out", "gcc -c all.c");
    assert_served("home/app/a.c");
    assert_served("home/app/a.h");
    assert_hidden("home/app");
    assert_hidden("home/app/unused.c");
    assert_hidden("home/app/key");
    assert_hidden("home/app/.x/b.h");
    assert_hidden("home/diary/notes.h");
    /* Somebody else's checkout does not get to name them. */
    plan_fixture_shell("put home/cloned/.git/HEAD; cp home/out/all.c home/cloned");
    plan_fixture_remote("home/cloned", "gcc -c all.c");
    assert_hidden("home/app/a.c");
}

static void a_toolchain_brings_single_files_from_other_prefixes(void **state)
{
    (void)state;
    plan_fixture_shell(
        "cd home; put lib/used.c lib/notes tools/notes store/stddef.h store/other.h taxes.pdf "
        "private.h gcc/bin/x gcc/lib/gcc/t/1/include/x; mkdir later;"
        "echo 'int main(void) { return 0; }' >main.c; gcc -shared main.c -o lib/libused.so; cp "
        "lib/libused.so lib/libunused.so;"
        "gcc main.c -o tools/as -Wl,--no-as-needed,-rpath,'$ORIGIN/../lib' -Llib -lused;"
        "for copy in tools/game later/as store/cc1; do cp tools/as $copy; done;"
        "cp \"$(command -v gcc)\" gcc/bin/gcc; ln -s $PWD/store/cc1 gcc/lib/gcc/t/1;"
        "ln -s $PWD/store/stddef.h $PWD gcc/lib/gcc/t/1/include;"
        "ln -s $PWD/taxes.pdf gcc/lib/gcc/t/1/include/taxes.h");
    plan_fixture_remote("work", "PATH=%/home/tools:%/home/later %/home/gcc/bin/gcc -c a.c");
    assert_served("home/tools/as");
    assert_served("home/lib/libused.so");
    assert_served("home/store/cc1");
    assert_served("home/store/stddef.h");
    static const char *const others[] = {
        "home/tools",         "home/tools/game", "home/tools/notes",
        "home/later/as",      "home/lib/used.c", "home/lib/libunused.so",
        "home/store/other.h", "home/taxes.pdf",  "home/private.h"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_hidden(others[i]);
}

static void state_and_special_files_are_never_served(void **state)
{
    (void)state;
    plan_fixture_shell("put work/state/key home/.local/state/mesh/key libs/libz.so.1 libs/notes;"
                       "mkfifo work/pipe.h");
    plan_fixture_remote("work", "MESH_HOME=state LD_LIBRARY_PATH=%/libs gcc -Istate "
                                "-I%/home/.local/state/mesh -c a.c -o state/key");
    assert_hidden("work/state/key");
    assert_fixed("work/state/key");
    assert_hidden("home/.local/state/mesh/key");
    assert_hidden("work/pipe.h");
    assert_served("libs/libz.so.1");
    assert_hidden("libs/notes");
}

static void system_files_are_served_if_public(void **state)
{
    (void)state;
    const struct plan *plan = plan_fixture_remote("work", "gcc -I/etc -c a.c");
    struct stat open = {.st_mode = S_IFREG | 0644}, shut = {.st_mode = S_IFREG | 0640};
    assert_int_equal(access_disclosure(plan->policy, "/etc/x", &open), DISCLOSE_CONTENT);
    assert_int_equal(access_disclosure(plan->policy, "/etc/x", &shut), DISCLOSE_EXISTENCE);
    assert_int_equal(access_disclosure(plan->policy, "/etc/.x", &open), DISCLOSE_EXISTENCE);
    assert_false(access_is_public("/var/x", &open));
    assert_false(access_is_system_path("/usrx/y"));
}

static void named_outputs_may_change(void **state)
{
    (void)state;
    plan_fixture_shell("put out/old.o; ln -s ../out/old.o work/x.o; ln -s ../out/new.d work/x.d");
    plan_fixture_remote("work", "gcc -MD -c a.c -o x.o");
    assert_writable("work/x.o");
    assert_writable("out/old.o");
    assert_writable("out/new.d");
    assert_int_equal(plan_fixture_disclosure("out/old.o"), DISCLOSE_METADATA);
    assert_fixed("work/a.o");
    assert_fixed("work/a.d");
    plan_fixture_remote("work", "gcc -Wp,-MMD,.a.o.d -Wa,-adhln=a.lst -aux-info protos "
                                "-fopt-info-vec=notes -c a.c");
    assert_writable("work/a.o");
    assert_writable("work/.a.o.d");
    assert_writable("work/a.lst");
    assert_writable("work/protos");
    assert_writable("work/notes");
    assert_fixed("work/a.d");
}

static void side_files_need_an_option_and_are_never_sources(void **state)
{
    (void)state;
    plan_fixture_remote("work", "gcc -c a.c -o obj/a.o");
    assert_fixed("work/obj/a.dwo");
    assert_fixed("work/obj/a.s");
    plan_fixture_remote("work", "gcc -gsplit-dwarf --coverage -fdump-tree-all -ftime-trace "
                                "-save-temps=obj -c a.c -o obj/a.o");
    assert_writable("work/obj/a.dwo");
    assert_writable("work/obj/a.gcno");
    assert_writable("work/obj/a.s");
    assert_writable("work/obj/a.json");
    assert_writable("work/obj/a.c.005t.original");
    static const char *const others[] = {
        "work/a.c",
        "work/a.s",
        "work/a.json",
        "work/obj/a.h",
        "work/obj/a.sh",
        "work/obj/a",
        "work/obj/a.su",
        "work/obj/ab.dwo",
        "work/Makefile",
        "work/obj/a.c.005t.x/y",
        "work/obj/a.c.005t.x.sh",
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_fixed(others[i]);
}

static void only_a_fortran_compile_reads_and_writes_modules(void **state)
{
    (void)state;
    plan_fixture_need("gfortran");
    plan_fixture_shell("cd work; put b.f90 go.mod mods/go.mod NAMED mentioned;"
                       "echo | gzip | tee a.mod >mods/b.smod;"
                       "printf \"Include 'NAMED'\\n! include 'mentioned'\\n\" >a.f90");
    plan_fixture_remote("work", "gfortran -J mods -c a.f90");
    assert_served("work/a.mod");
    assert_served("work/NAMED");
    assert_hidden("work/mentioned");
    assert_hidden("work/go.mod");
    assert_hidden("work/mods/go.mod");
    assert_writable("work/mods/b.smod");
    assert_writable("work/mods/new.mod");
    assert_fixed("work/mods/go.mod");
    assert_fixed("work/mods/deep/new.mod");
    assert_fixed("work/a.mod");
    assert_fixed("work/b.f90");
    plan_fixture_remote("work", "gcc -c a.c");
    assert_hidden("work/a.mod");
    assert_hidden("work/b.f90");
    assert_fixed("work/new.mod");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(a_home_shows_only_sources),
        PLAN_TEST(a_shared_dir_is_no_project),
        PLAN_TEST(a_build_dir_may_lie_beside_the_sources),
        PLAN_TEST(the_root_is_chosen_in_order),
        PLAN_TEST(links_count_only_when_named),
        PLAN_TEST(a_file_is_served_if_a_source_or_the_command_names_it),
        PLAN_TEST(a_mere_mention_serves_nothing),
        PLAN_TEST(a_compiler_brings_its_prefix_but_never_a_home),
        PLAN_TEST(a_build_dir_may_include_the_sources_of_a_checkout),
        PLAN_TEST(a_toolchain_brings_single_files_from_other_prefixes),
        PLAN_TEST(state_and_special_files_are_never_served),
        PLAN_TEST(system_files_are_served_if_public),
        PLAN_TEST(named_outputs_may_change),
        PLAN_TEST(only_a_fortran_compile_reads_and_writes_modules),
        PLAN_TEST(side_files_need_an_option_and_are_never_sources),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
