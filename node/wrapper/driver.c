#include "node/wrapper/driver.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/wrapper/job_slot.h"
#include "toolchain/compiler/compiler.h"

/* Searching a program takes time, which every compile would pay. One that is larger than this and
 * has a compiler's name is left to the node, which remembers what it is. */
#define LARGEST_SEARCHED (512 * KIB)

/* As opposed to a query or the preprocessor alone, which a driver may run on its way. */
static bool compiles_or_links(char **argv)
{
    bool has_response_file = false;
    for (size_t i = 1; argv[i]; i++) {
        if (word_is_in(argv[i], "-E -M -MM"))
            return false;
        has_response_file |= argv[i][0] == '@';
    }
    return has_response_file || command_compiles(argv) || command_output(argv)[0];
}

bool driver_has_compile_arguments(char *const *argv)
{
    struct strings words = strings_borrow((char **)argv);
    return strings_contain(&words, "-c") && command_source(words.items) &&
           word_is_in(language_suffix(command_output(words.items)), ".o .obj");
}

bool driver_is_likely(const char *path, char **argv)
{
    struct stat status;
    if (stat(path, &status) ||
        (status.st_size > (off_t)LARGEST_SEARCHED && name_is_compiler(path_name(path))) ||
        !compiles_or_links(argv))
        return false;
    static struct compiler_cache cache;
    struct compiler compiler = compiler_identify(&cache, path);
    return compiler.family == COMPILER_UNKNOWN && !compiler.is_clang_scanner;
}

/* The program may prove to be a compiler of an unknown kind, so it needs a slot until it has
 * started a known one. The wrapper of that removes the slot's file, and first gives it a size:
 * waiters remove slots too. */
bool driver_run(const char *path, char **argv, struct child *child, bool *has_compiled)
{
    const char *slot = job_slot_acquire_for_driver();
    int fd = slot ? open(slot, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    bool is_started = !child_start(child, path, argv, false, NULL, NULL, NULL);
    while (is_started && !child->has_ended)
        child_wait(child, -1);
    *has_compiled = fd < 0 || (!fstat(fd, &status) && status.st_size);
    file_close(fd);
    if (slot)
        unlink(slot);
    return is_started;
}

void driver_take_over(char **argv)
{
    const char *slot = getenv(ENV_BUILD_DRIVER_SLOT);
    if (slot && compiles_or_links(argv) && !truncate(slot, 1))
        unlink(slot);
}
