#include "node/preload/program_names.h"

#include <string.h>

bool name_is_among(const char *name, size_t length, const char *words)
{
    while (*words) {
        size_t word = strcspn(words, " ");
        if (word == length && !strncmp(name, words, length))
            return true;
        words += word + (words[word] == ' ');
    }
    return false;
}

static size_t length_without_version(const char *name)
{
    size_t whole = strlen(name);
    const char *dash = strrchr(name, '-');
    /* MinGW's drivers end in their threading model. */
    if (dash && name_is_among(dash + 1, strlen(dash + 1), "posix win32"))
        whole = (size_t)(dash - name);
    size_t length = whole;
    while (length && strchr("0123456789.", name[length - 1]))
        length--;
    return length && length < whole && name[length - 1] == '-' ? length - 1 : length;
}

bool name_is_compiler(const char *name)
{
    size_t end = length_without_version(name), start = end;
    while (start && name[start - 1] != '-')
        start--;
    /* cc1 is gcc's back end; the others end like a cross compiler, but only start another. */
    if (name_is_among(name, strcspn(name, "-"), "cc1 c89 c99 afl"))
        return false;
    /* CMake starts its module scanner with no launcher. */
    if (name_is_among(name, end, "clang-scan-deps"))
        return true;
    return name_is_among(name + start, end - start, "cc c++ gcc g++ clang clang++");
}

bool name_is_build_tool(const char *name)
{
    return name_is_among(name, strlen(name),
                         "make gmake bmake ninja ninja-build samu cmake meson scons");
}

bool name_runs_recipes(const char *name)
{
    return name_is_among(name, strlen(name), "make gmake ninja ninja-build samu");
}

bool name_looks_up_compilers(const char *name)
{
    return name_is_build_tool(name) || name_is_among(name, strlen(name), "sh bash which");
}
