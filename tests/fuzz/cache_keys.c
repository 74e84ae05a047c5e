/* Cache keys from command lines, and what compilers and dry runs print. */
#include "node/predict/shell_line.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/cache/key.h"
#include "toolchain/cache/manifest.h"
#include "toolchain/cache/relocate.h"
#include "toolchain/cross/compiler_info.h"

/* A line of variables, one of arguments, and then the preprocessor's output. */
static bool run_key(struct span input, enum compiler_family family)
{
    struct task task = {.program = mem_copy_text("/usr/bin/cc"), .cwd = mem_copy_text("/p/build")};
    struct cache_params params = {CACHE_SHARED, "/p", family, .tries_cpp_key = true};
    struct strings argv = {0};
    struct cache_key cpp_key;
    fuzz_words(fuzz_cut(&input, '\n'), ' ', &task.env);
    strings_add(&task.argv, "cc");
    fuzz_words(fuzz_cut(&input, '\n'), ' ', &task.argv);
    struct cache_key exact = cache_key_direct(&task, &params);
    task_leads_to(&task, "/p/include/a.h");
    task_searches_for(&task, "/usr/bin/as");
    compiler_ops_of(family)->stamps_time(&task.argv);
    cache_key_cpp_covers(input);
    bool has_cpp_key = cache_key_cpp_command(&task, &params, &argv) &&
                       cache_key_cpp(&task, &params, input, span_of("", 0), &cpp_key);
    assert(!has_cpp_key || !hash_equal(&cpp_key.key, &exact.key));
    strings_add(&task.argv, "-O3");
    struct cache_key other = cache_key_direct(&task, &params);
    assert(!hash_equal(&other.key, &exact.key));
    strings_free(&argv);
    task_free(&task);
    return has_cpp_key;
}

static bool run_gcc(struct span input, struct buf *again)
{
    return run_key(input, COMPILER_GCC);
}

static bool run_clang(struct span input, struct buf *again)
{
    return run_key(input, COMPILER_CLANG);
}

static bool move_there_and_back(struct span input, enum compiler_family family)
{
    struct buf moved = {0}, back = {0};
    bool is_moved = relocate_dependencies(input, family, "/p", "/a/longer/directory", &moved);
    if (is_moved && !span_holds(input, "/a/longer/directory") &&
        relocate_dependencies(buf_span(&moved), family, "/a/longer/directory", "/p", &back))
        assert(span_equal(input, buf_span(&back)));
    buf_free(&moved);
    buf_free(&back);
    return is_moved;
}

static bool run_dependencies(struct span input, struct buf *again)
{
    bool is_gcc = move_there_and_back(input, COMPILER_GCC);
    return move_there_and_back(input, COMPILER_CLANG) || is_gcc;
}

static bool run_messages(struct span input, struct buf *again)
{
    struct buf moved = {0};
    bool is_moved = relocate_messages(input, "/p", "/q", &moved);
    assert(moved.size == (is_moved ? input.size : 0));
    buf_free(&moved);
    return is_moved;
}

static bool run_portrait(struct span input, struct buf *again)
{
    struct cross_spec spec = {.family = COMPILER_GCC};
    struct strings watched = {0};
    char *text = fuzz_text(input);
    strings_add(&spec.test_env, "PATH=/usr/bin");
    int status = compiler_info_read(text, &spec, &watched, NULL);
    assert(status || !strchr(spec.target, '/'));
    strings_free(&watched);
    cross_spec_free(&spec);
    free(text);
    return !status;
}

static bool run_shell_line(struct span input, struct buf *again)
{
    struct buf script = {0};
    char *line = fuzz_text(input);
    bool may_compile = shell_line_reduce(line, &script);
    buf_free(&script);
    free(line);
    return may_compile;
}

const struct parser fuzz_cache_keys[] = {
    {"shell_line", run_shell_line,
     .sample = "d=`echo a | sed 's/a/b/'`; if cd \"$(dirname ${d})\"; then cc -c a.c 2>&1; fi # c"},
    {"gcc", run_gcc,
     .sample = "PATH=/usr/bin\n-c /p/a.c -o a.o -DX=1 -I/p/i -g -ffile-prefix-map=/p=. -MD\n"
               "# 1 \"/p/a.c\"\n#undef Y\nchar *a = R\"(x)\", b = '\"'; /* c */ __func__\n"},
    {"clang", run_clang,
     .sample =
         "PWD=/p/build\n-c ../a.cc -O2 -isystem /p/i -MMD -MF a.d\n"
         "# 1 \"../a.cc\"\n#pragma once\nint a;\nmesh-preprocessed: ../a.cc \\\n  /p/i/a.h\n"},
    {"dependencies", run_dependencies, .sample = "a.o: /p/a.c /p/b.h\n/p/b.h:\n"},
    {"messages", run_messages, .sample = "\033[01m\033[K/p/a.c:1:2: warning: in '/p/b.h'\n"},
    {"portrait", run_portrait,
     .sample = "Target: x86_64-linux-gnu\ngcc version 12.2.0\nCOMPILER_PATH=/a/:/b/\n as -v\n"
               "ignoring nonexistent directory \"/c\"\n#include <...> search starts here:\n"
               " /usr/include\nEnd of search list.\n"},
    {0},
};
