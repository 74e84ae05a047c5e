#include "node/preload/program_names.h"

bool program_is_named(const char *path, const char *names)
{
    return path && word_is_in(basename(path), names);
}

static size_t length_without_version(const char *name)
{
    size_t whole = strlen(name);
    const char *dash = strrchr(name, '-'), *dot = strrchr(name, '.');
    /* MinGW's drivers end in their threading model, and Debian's for MPI in its kind. A compiler
     * whose name a script has taken is "real". */
    if (dash && word_is_in(dash + 1, "posix win32 real"))
        whole = (size_t)(dash - name);
    else if (dot && word_is_in(dot + 1, "mpich openmpi real br_real"))
        whole = (size_t)(dot - name);
    size_t length = whole;
    while (length && strchr("0123456789.", name[length - 1]))
        length--;
    return length && length < whole && name[length - 1] == '-' ? length - 1 : length;
}

bool name_is_compiler(const char *name)
{
    size_t end = length_without_version(name), start = end;
    const char *dash = strrchr(name, '-');
    /* Their digits are no version. */
    if (word_is_in(dash ? dash + 1 : name, "f77 f95"))
        return true;
    while (start && name[start - 1] != '-')
        start--;
    /* cc1 is gcc's back end; the others end like a cross compiler, but only start another. */
    if (word_part_is_in(name, strcspn(name, "-"), "cc1 c89 c99 afl"))
        return false;
    if (word_part_is_in(name, end, "rustc mpicc mpicxx mpic++ mpiCC mpifort mpif"))
        return true;
    /* CMake starts its module scanner and its linter with no launcher. */
    if (word_part_is_in(name, end, "clang-scan-deps clang-tidy"))
        return true;
    return word_part_is_in(name + start, end - start, "cc c++ gcc g++ clang clang++ gfortran");
}

bool name_is_build_tool(const char *name)
{
    return word_is_in(name,
                      "make gmake bmake ninja ninja-build samu cargo cmake ctest meson scons");
}

bool name_runs_recipes(const char *name)
{
    return word_is_in(name, "make gmake ninja ninja-build samu cargo");
}

bool name_looks_up_compilers(const char *name)
{
    return name_is_build_tool(name) || word_is_in(name, "sh bash which");
}
