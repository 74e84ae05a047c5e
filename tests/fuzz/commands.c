/* Command lines and response files. Plans only read the disk. */
#include "base/path.h"
#include "node/wrapper/jobs_flag.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/compiler/response_file.h"
#include "toolchain/cross/eligible.h"

/* Three lines: the variables, the arguments, and then the file that @r names. */
static bool plan(struct span input, const char *program, bool is_generic)
{
    static struct planner *planner;
    if (!planner) {
        planner = planner_new();
        fuzz_file("a.c", span_of_text("int a;\n"));
        fuzz_file("a.o", span_of_text("object"));
    }
    struct task task = {mem_copy_text(program), mem_copy_text(fuzz_dir()),
                        .is_generic = is_generic};
    struct span variables = fuzz_cut(&input, '\n');
    fuzz_words(variables, ' ', &task.env);
    strings_add(&task.argv, path_name(program));
    fuzz_words(fuzz_cut(&input, '\n'), ' ', &task.argv);
    fuzz_file("r", input);
    struct plan made;
    plan_make(planner, &task, &made);
    if (made.placement == PLACE_ANYWHERE) {
        assert(made.policy && made.root && plan_name(&made));
        for (size_t i = 0; i < made.outputs.count; i++)
            assert(made.outputs.items[i][0] == '/');
        if (!is_generic)
            cross_check_eligible(&task, &made, NULL);
    } else {
        assert(made.reason[0]);
    }
    plan_free(&made);
    task_free(&task);
    return true;
}

static bool run_gcc(struct span input, struct buf *again)
{
    return plan(input, "/usr/bin/gcc", false);
}

static bool run_clang(struct span input, struct buf *again)
{
    return plan(input, "/usr/bin/clang", false);
}

static bool run_generic(struct span input, struct buf *again)
{
    return plan(input, "/bin/sh", true);
}

static bool run_response(struct span input, struct buf *again)
{
    struct strings words = {0};
    struct plan made = {0};
    fuzz_file("r", input);
    response_expand(fuzz_dir(), "@r", &words, &made);
    bool is_accepted = made.placement == PLACE_ANYWHERE;
    assert(words.count <= LIMIT_ARGUMENTS + LIMIT_RESPONSE_FILES);
    for (size_t i = 0; is_accepted && i < words.count; i++) {
        buf_append(again, "'", 1);
        for (const char *at = words.items[i]; *at; at++)
            buf_append(again, (char[]){'\\', *at}, 2);
        buf_append(again, "' ", 2);
    }
    strings_free(&words);
    plan_free(&made);
    return is_accepted;
}

static unsigned seven_jobs(void)
{
    return 7;
}

static bool run_makeflags(struct span input, struct buf *again)
{
    struct strings command = {0};
    char *flags = fuzz_text(input);
    /* setenv would keep every value for ever. */
    char *variable = mem_format("MAKEFLAGS=%s", flags);
    putenv(variable);
    jobs_flag_apply((char *[]){"ninja", NULL}, seven_jobs, &command);
    unsetenv("MAKEFLAGS");
    assert(command.count == 1 || strtol(command.items[1] + strlen("-j"), NULL, 10) > 0);
    strings_free(&command);
    free(variable);
    free(flags);
    return true;
}

const struct parser fuzz_commands[] = {
    {"compile", run_gcc,
     .sample = "CPATH=i:j LANG=C\n-c a.c -o b.o -O2 -MD -MF a.d -Wp,-DX,-MT,t -Wa,-I,d @r\n"
               "-I i -isystem /usr/include -include a.c --sysroot=/ -g -gsplit-dwarf"},
    {"link", run_gcc,
     .sample =
         "MESH_LINK=remote\na.o -o a -L. -lm -Wl,-rpath,.,-Map=m -flto=2 -Xlinker @r\n-T a.c"},
    {"clang", run_clang,
     .sample = "SOURCE_DATE_EPOCH=1\n-x c++ -std=c++20 -c a.c -Xclang -ast-dump @r\n"
               "-fmodule-output=m.pcm -ftime-trace -save-temps=obj -march=native"},
    {"generic", run_generic,
     .sample = "API_TOKEN=x HOME=/h\n-c cat<a.c;./r|$HOME --in=a.o\n#!/bin/sh"},
    {"response", run_response, .sample = "-c 'a b.c' \"-DX=\\\"y\\\"\"\n-o\ta\\ b.o"},
    {"makeflags", run_makeflags, .sample = "ks -j 4 --jobserver-auth=3,4 -- A=-j9"},
    {0},
};
