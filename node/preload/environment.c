#include "node/preload/environment.h"

#include <stdlib.h>
#include <string.h>

bool environment_list_without(const char *list, const char *separators, const char *entry,
                              char *out)
{
    bool kept_any = false;
    for (const char *end = list; list; list = *end ? end + 1 : NULL) {
        end = list + strcspn(list, separators);
        size_t length = (size_t)(end - list);
        if (length == strlen(entry) && !strncmp(list, entry, length))
            continue;
        if (kept_any)
            *out++ = list[-1];
        out = mempcpy(out, list, length);
        kept_any = true;
    }
    *out = '\0';
    return kept_any;
}

static void remove_entry(const char *list_variable, const char *separators,
                         const char *entry_variable)
{
    const char *list = getenv(list_variable), *entry = getenv(entry_variable);
    if (!list || !entry)
        return;
    char rest[strlen(list) + 1];
    if (environment_list_without(list, separators, entry, rest))
        setenv(list_variable, rest, 1);
    else
        unsetenv(list_variable);
}

void environment_leave_build(void)
{
    remove_entry("PATH", ":", ENV_BUILD_SYMLINKS);
    remove_entry("LD_PRELOAD", PRELOAD_SEPARATORS, ENV_BUILD_PRELOAD);
}

bool environment_mesh_is_off(void)
{
    const char *mode = getenv("MESH");
    return mode && !strcmp(mode, "off");
}

bool environment_is_reproducible(void)
{
    const char *value = getenv("MESH_REPRODUCIBLE");
    return value && *value && strcmp(value, "0") != 0 && strcmp(value, "off") != 0;
}
