#include "toolchain/compiler/preloads.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/policy/access_policy.h"

static bool is_in_system_dir(const char *path)
{
    return path_is_clean(path) && access_is_system_path(path);
}

/* Whether `search_path` may lead the loader to a library of this name that is not the system's. */
static bool is_shadowed(const char *name, const char *search_path, const char *cwd)
{
    char *dirs = mem_copy_text(search_path);
    bool is_found = false;
    for (char *rest = dirs; rest && !is_found;) {
        char *dir = path_join(cwd, strsep(&rest, ":;")), *path = path_join(dir, name);
        is_found = strchr(dir, '$') || (!is_in_system_dir(path) && !access(path, F_OK));
        free(path);
        free(dir);
    }
    free(dirs);
    return is_found;
}

static enum preloads judge_library(const char *library, const char *search_path, const char *cwd)
{
    const char *name = path_name(library);
    if (name != library ? !is_in_system_dir(library)
                        : search_path && *search_path && is_shadowed(name, search_path, cwd))
        return PRELOADS_UNKNOWN;
    if (word_is_in(name, "libeatmydata.so libeatmydata.so.*"))
        return PRELOADS_SKIP_SYNC;
    if (word_is_in(name, "libfakeroot.so libfakeroot-0.so libfakeroot-sysv.so libfakeroot-tcp.so"))
        return PRELOADS_FAKE_ROOT;
    return PRELOADS_UNKNOWN;
}

enum preloads preloads_judge(const struct strings *env, const char *cwd)
{
    const char *value = strings_value(env, "LD_PRELOAD");
    char *list = mem_copy_text(value ? value : "");
    enum preloads most = PRELOADS_NONE;
    for (char *rest = list; rest;) {
        const char *library = strsep(&rest, ": ");
        enum preloads effect =
            *library ? judge_library(library, strings_value(env, "LD_LIBRARY_PATH"), cwd)
                     : PRELOADS_NONE;
        most = MAX_OF(most, effect);
    }
    free(list);
    return most;
}
