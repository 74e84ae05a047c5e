#include "toolchain/cross/test_compile.h"

#include <unistd.h>

#include "base/file.h"

/* It shows the defaults for position independence, stack and branch protection, atomics, vectors,
 * floating point and exceptions, and draws a warning. The debug information holds the rest: the
 * version, the options, the headers' paths and every predefined macro. */
const char test_compile_source[] =
    "#include <limits.h>\n"
    "#include <stdarg.h>\n"
    "#include <stdint.h>\n"
    "#include <stdio.h>\n"
    "extern int shared;\n"
    "__thread long own;\n"
    "int say(const char *format, ...) {\n"
    "    char text[70000], unused;\n"
    "    va_list list;\n"
    "    va_start(list, format);\n"
    "    vsnprintf(text, sizeof text, format, list);\n"
    "    va_end(list);\n"
    "    return puts(text) + __atomic_add_fetch(&shared, (int)own, __ATOMIC_SEQ_CST);\n"
    "}\n"
    "long double sum(const float *a, const double *b, int count) {\n"
    "    long double total = __builtin_sqrtl(2.0L) / 3;\n"
    "    for (int i = 0; i < count; i++) total += a[i] * b[i] + 0.1;\n"
    "    return total;\n"
    "}\n"
    "void mix(uint32_t *__restrict to, const char *__restrict from) {\n"
    "    for (int i = 0; i < 64; i++) to[i] = to[i] / 7 + from[i] % CHAR_MAX;\n"
    "}\n"
    "#ifdef __cplusplus\n"
    "#include <cstddef>\n"
    "#include <typeinfo>\n"
    "template <class T> struct box { virtual ~box() { say(typeid(T).name()); } T value; };\n"
    "std::size_t risk(int n) {\n"
    "    static box<double> kept;\n"
    "    try { box<int> local; if (say(\"%d\", n)) throw n; } catch (int e) { return e; }\n"
    "    return sizeof kept;\n"
    "}\n"
    "#endif\n";

char *test_compile_path(const struct cross_spec *spec, enum test_compile_file file)
{
    const char *suffixes[TEST_FILE_COUNT] = {spec->is_cxx ? "cc" : "c", "o", "d", "txt"};
    return mem_format("%s/probe.%s", spec->test_dir, suffixes[file]);
}

void test_compile_command(const struct cross_spec *spec, const char *name, struct strings *argv)
{
    /* The assembler's version reaches no object, so it is asked for. */
    const char *own = spec->family == COMPILER_GCC ? "-Wa,-v" : "-fdebug-macro";
    const char *words[] = {name, own, "-g3", "-O2", "-Wall", "-MD", "-c", "-o"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(argv, words[i]);
    strings_adopt(argv, test_compile_path(spec, TEST_OBJECT));
    strings_adopt(argv, test_compile_path(spec, TEST_SOURCE));
}

int test_compile_digest(const int fds[TEST_FILE_COUNT], struct hash *digest, struct err *err)
{
    struct hasher hasher;
    int status = 0;
    hasher_start(&hasher);
    for (int file = TEST_OBJECT; file < TEST_FILE_COUNT; file++) {
        struct buf bytes = {0};
        if (fds[file] < 0 || lseek(fds[file], 0, SEEK_SET) ||
            file_read_fd(fds[file], TEST_LARGEST_OUTPUT, &bytes, NULL))
            status = err_set(err, "the test compile's output cannot be read");
        hasher_add_field(&hasher, buf_span(&bytes));
        buf_free(&bytes);
        if (fds[file] >= 0)
            close(fds[file]);
    }
    *digest = hasher_finish(&hasher);
    return status;
}
