#include <stdlib.h>
#include <string.h>

#include "tests/unit/toolchain/cache_key_fixture.h"
#include "tests/unit/unit.h"

#define MAP " -ffile-prefix-map=%=. "

static void make_project(void)
{
    trial_shell(
        "mkdir inc build\n"
        "echo 'static inline const char *h(void) { int idle; return __FILE__; }' >inc/h.h\n"
        "echo '#include <stddef.h>\n#include \"h.h\"\nstruct { size_t a; } v;\n"
        "const char *f(int i) { return i > 1 ? __builtin_FILE() : i ? h() : __BASE_FILE__; }' "
        ">a.c\n"
        "echo '#include \"h.h\"\nnamespace { struct S { S() { h(); } virtual ~S() {} } s; }\n"
        "template <class T> int g(T t) { return t(); }\n"
        "int f() { return g([] { return 1; }); }' >b.cc\n"
        "echo 'template <class T> int g(T) { return sizeof __PRETTY_FUNCTION__; }\n"
        "int f() { return g([] {}); }' >name.cc\n"
        "echo 'f: nop' >s.S");
}

static struct cache_key key_of(const char *project, const char *line)
{
    struct trial trial;
    trial_start(&trial, project, line);
    struct cache_key cache_key = cache_key_direct(&trial.task, &trial.params);
    trial_free(&trial);
    return cache_key;
}

static bool same_key(const char *line, const char *other)
{
    struct cache_key a = key_of(NEAR, line), b = key_of(NEAR, other);
    return hash_equal(&a.key, &b.key);
}

static void expect_portable(const char *line, bool is_portable)
{
    struct cache_key near = key_of(NEAR, line), far = key_of(FAR, line);
    if (near.is_portable != is_portable || hash_equal(&near.key, &far.key) != is_portable)
        fail_msg("`%s` should %sbe portable", line, is_portable ? "" : "not ");
    assert_int_equal(near.maps_root, is_portable && strstr(line, MAP));
}

static void expect_as_compilers_do(const char *line, bool is_portable)
{
    struct trial near, far;
    expect_portable(line, is_portable);
    trial_start(&near, NEAR, line);
    trial_start(&far, FAR, line);
    if (trial_stands_for(&near, &far) != is_portable)
        fail_msg("`%s` gives %s results", line, is_portable ? "different" : "equal");
    trial_free(&near);
    trial_free(&far);
}

static void portable_commands_give_equal_results(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "-O2 -Wall -Iinc -MD -c a.c -o o.o",
        "-O2 -Iinc -c b.cc -o o.o",
        "-Iinc -S a.c -o o.o",
        "-c s.S -o o.o -Wa,--noexecstack",
        MAP "-g -Wall -Iinc -c a.c -o o.o",
        MAP "-g -fsanitize=address,undefined -Iinc -c a.c -o o.o",
        "-O1 -fsanitize=thread -Iinc -c b.cc -o o.o",
        MAP "-g -gsplit-dwarf -I%/inc -c %/a.c -o o.o",
        MAP "-g -O2 -Iinc -c b.cc -o o.o",
        MAP "-g3 -Wall -fdiagnostics-color=always -I %/inc -MD -MP -MF %/o.d -c %/a.c -o %/o.o",
        MAP "-gdwarf-4 -isystem %/build/../inc -include %/inc/../build/../s.h -MD -c a.c -o o.o",
        MAP "-fmacro-prefix-map=%/inc/= -I%/inc -Wp,-MMD,%/o.d -c %/a.c -o o.o",
    };
    make_project();
    trial_shell("put s.h");
    for (size_t i = 0; i < 2 * COUNT_OF(lines); i++) {
        char *line = mem_format("%s %s", i % 2 ? "clang" : "gcc", lines[i / 2]);
        expect_as_compilers_do(line, true);
        free(line);
    }
    expect_as_compilers_do("g++" MAP "-g -I%/inc -c %/b.cc -o o.o", true);
    expect_as_compilers_do("g++" MAP "-c %/name.cc -o o.o", true);
}

static void commands_that_show_their_dir_are_not_portable(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "gcc -g -Iinc -c a.c -o o.o",
        "gcc -I%/inc -c a.c -o o.o",
        "gcc --coverage -Iinc -c a.c -o o.o",
        "gcc" MAP "-flto -frandom-seed=1 -I%/inc -c %/a.c -o o.o",
        "gcc" MAP "-fsanitize=address -I%/inc -c %/a.c -o o.o",
        "gcc" MAP "-g -gsplit-dwarf -Iinc -c a.c -o %/o.o",
        "gcc -fdebug-prefix-map=%=. -g -I%/inc -c a.c -o o.o",
        "gcc" MAP "-g -Iinc -c a.c -o o.o -fdebug-prefix-map=/=/x",
        "clang" MAP "-frecord-command-line -Iinc -c a.c -o o.o",
    };
    make_project();
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        expect_as_compilers_do(lines[i], false);
    void (*expect)(const char *, bool) =
        trial_clang_maps_more() ? expect_portable : expect_as_compilers_do;
    expect("clang" MAP "-g -c s.S -o o.o", false);
    expect("clang" MAP "-c %/name.cc -o o.o", false);
}

static void what_is_in_doubt_is_not_portable(void **state)
{
    (void)state;
    static const char *const words[] = {
        "-gz",          "-fmessage-length=40",
        "@options",     "-Xclang -O2",
        "-mllvm -O2",   "-Wa,-adhln",
        "-Wp,-MD,x,-P", "-fmodules",
        "-fnew-option", "-DHOME=%/x",
        "-I%2/inc",     "-I%/../inc",
        "-I/mnt%/inc",  "-isystem ../inc",
        "-I-",          "-I @options",
        "-emit-llvm",   "-fprofile-use",
        "b.o",          "-include-pch h.pch",
        "-MT %/a\t%/b", "-ffile-prefix-map=x=%",
        "-L%/lib",      "-o",
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        char *line = mem_format("gcc%s-c a.c %s", MAP, words[i]);
        expect_portable(line, false);
        free(line);
    }
    expect_portable("CPATH=%/inc gcc" MAP "-c a.c", false);
    expect_portable("C_INCLUDE_PATH=/opt/inc: gcc -c a.c", false);
    expect_portable("GCC_COMPARE_DEBUG=1 gcc -c a.c", false);
    expect_portable("C_INCLUDE_PATH=/opt/inc:/srv LANG=C PWD=% PATH=%/bin HOME=% gcc -c a.c", true);
    assert_false(key_of("/", "gcc -c a.c").is_portable);
    assert_false(key_of("/usr", "gcc" MAP "-g -c a.c").is_portable);
    assert_false(key_of("my work", "gcc" MAP "-MD -c %/a.c").is_portable);
    assert_true(key_of("my work", "gcc" MAP "-g -MD -c a.c").is_portable);
}

static void everyday_command_lines_are_portable(void **state)
{
    (void)state;
    expect_portable(
        "gcc -Wp,-MMD,fs/.open.o.d -nostdinc -I./include -include ./include/linux/kconfig.h "
        "-D__KERNEL__ -fmacro-prefix-map=./= -Werror=strict-prototypes -fno-strict-aliasing "
        "-fno-common -fshort-wchar -fno-PIE -std=gnu11 -mno-sse -fcf-protection=branch -m64 "
        "-fno-jump-tables -falign-jumps=1 -mcmodel=kernel -fno-asynchronous-unwind-tables "
        "-mindirect-branch=thunk-extern -fpatchable-function-entry=16,16 -O2 -pg -mfentry "
        "-fno-delete-null-pointer-checks -fno-allow-store-data-races -fstack-protector-strong "
        "-ftrivial-auto-var-init=zero -fno-stack-clash-protection -fno-strict-overflow "
        "-fno-stack-check -fconserve-stack -DKBUILD_MODFILE=\"fs/open\" -c -o fs/open.o fs/open.c",
        true);
    expect_portable("gcc" MAP "-Wall -Werror -O -fno-omit-frame-pointer -ggdb -gdwarf-2 -MD "
                    "-mcmodel=medany -ffreestanding -nostdlib -mno-relax -fno-builtin-log -I. "
                    "-fno-stack-protector -fno-pie -no-pie -c -o kernel/vm.o kernel/vm.c",
                    true);
    expect_portable("g++" MAP "-DNDEBUG -I%/include -isystem %/third -O2 -g -fno-rtti -std=gnu++17 "
                    "-MD -MT db/c.o -MF db/c.o.d -o db/c.o -c %/db/c.cc",
                    true);
    expect_portable("gcc" MAP "-Ia.p -I.. -fvisibility=hidden -fdiagnostics-color=always -pipe "
                    "-Winvalid-pch -O0 -g -fPIC -pthread -MD -MQ a.o -MF a.o.d -o a.o -c ../a.c",
                    true);
}

static void the_key_holds_all_that_bears_on_the_result(void **state)
{
    (void)state;
    assert_true(same_key("LANG=C TZ=UTC gcc -c a.c", "TZ=UTC TERM=x PATH=/x LANG=C gcc -c a.c"));
    assert_false(same_key("LANG=C LANG=de gcc -c a.c", "LANG=de LANG=C gcc -c a.c"));
    assert_false(same_key("gcc -c a.c", "SOURCE_DATE_EPOCH=1 gcc -c a.c"));
    assert_false(same_key("gcc -c a.c", "g++ -c a.c"));
    assert_false(same_key("gcc -c a.c -DA -DB", "gcc -c a.c -DB -DA"));
    assert_false(same_key("gcc" MAP "-c a.c -I%/inc", "gcc" MAP "-c a.c -I/inc"));
    assert_false(same_key("gcc" MAP "-c a.c", "gcc -ffile-prefix-map=%=/x -c a.c"));

    struct trial trial;
    struct hash keys[6];
    trial_start(&trial, NEAR, "gcc -c a.c");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        trial.params.clock_is_fixed = i == 1;
        trial.params.processor = i == 2;
        trial.params.sources.bytes[31] = i == 3;
        trial.params.family = i == 4 ? COMPILER_CLANG : COMPILER_GCC;
        free(trial.task.cwd);
        trial.task.cwd = mem_format("%s%s", trial.params.root, i == 5 ? "/build" : "");
        keys[i] = cache_key_direct(&trial.task, &trial.params).key;
        assert_true(!i || !hash_equal(&keys[0], &keys[i]));
    }
    trial_free(&trial);
}

static void a_build_dir_that_the_map_would_cut_is_not_portable(void **state)
{
    (void)state;
    struct trial trial;
    trial_start(&trial, NEAR, "gcc" MAP "-g -c %/a.c");
    free(trial.task.cwd);
    trial.task.cwd = mem_format("%s-build", trial.params.root);
    assert_false(cache_key_direct(&trial.task, &trial.params).is_portable);
    trial_free(&trial);
}

static void a_symlink_in_pwd_counts_where_the_result_names_it(void **state)
{
    (void)state;
    struct trial plain, linked;
    make_project();
    plan_fixture_shell("ln -s " NEAR " link");
    trial_start(&plain, NEAR, "PWD=% gcc -g -Iinc -c a.c -o o.o");
    trial_start(&linked, NEAR, "PWD=%/../link gcc -g -Iinc -c a.c -o o.o");
    assert_false(trial_stands_for(&plain, &linked));
    trial_free(&plain);
    trial_free(&linked);
    assert_false(same_key("PWD=% gcc -g -c a.c", "PWD=%/../link gcc -g -c a.c"));
    assert_true(same_key("PWD=% gcc -c a.c", "PWD=%/../link gcc -c a.c"));
    assert_true(same_key("PWD=% gcc -g -c a.c", "PWD=/ gcc -g -c a.c"));
}

static uint64_t display_of(const char *project, const char *line, uint16_t columns)
{
    struct trial trial;
    struct hasher hasher;
    uint64_t start;
    trial_start(&trial, project, line);
    trial.task.terminals[2] = (struct task_terminal){columns != 0, columns, 0};
    hasher_start(&hasher);
    cache_key_hash_display(&trial.task, &hasher);
    memcpy(&start, hasher_finish(&hasher).bytes, sizeof start);
    trial_free(&trial);
    return start;
}

static void the_display_holds_what_shapes_messages(void **state)
{
    (void)state;
    uint64_t plain = display_of(NEAR, "gcc -c %/a.c", 80);
    assert_true(plain == display_of(FAR, "HOME=/x gcc -c %/a.c", 80));
    assert_true(plain != display_of(NEAR, "gcc -c %/a.c", 0));
    assert_true(plain != display_of(NEAR, "gcc -c %/a.c", 81));
    assert_true(plain != display_of(NEAR, "GCC_COLORS= gcc -c %/a.c", 80));
    assert_true(display_of(NEAR, "clang -c %/a.c", 80) != display_of(FAR, "clang -c %/a.c", 80));
    assert_true(display_of(NEAR, "clang -c %/a.c", 0) == display_of(FAR, "clang -c %/a.c", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(portable_commands_give_equal_results),
        PLAN_TEST(commands_that_show_their_dir_are_not_portable),
        PLAN_TEST(what_is_in_doubt_is_not_portable),
        PLAN_TEST(everyday_command_lines_are_portable),
        PLAN_TEST(the_key_holds_all_that_bears_on_the_result),
        PLAN_TEST(a_build_dir_that_the_map_would_cut_is_not_portable),
        PLAN_TEST(a_symlink_in_pwd_counts_where_the_result_names_it),
        PLAN_TEST(the_display_holds_what_shapes_messages),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
