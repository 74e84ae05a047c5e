/* This works on `environ` itself, since bash has a getenv and an unsetenv of its own. */
#include "node/preload/build_variables.h"

#include <string.h>
#include <unistd.h>

#include "base/word_list.h"
#include "node/preload/environment.h"

#define HIDDEN_PREFIX ENV_BUILD_HIDDEN "="
#define PRELOAD_PREFIX "LD_PRELOAD="
#define OWN_VARIABLES                                                                              \
    "MESH MESH_BUILD_* MESH_CACHE MESH_CALLERS MESH_HOME MESH_INSIDE MESH_LINK MESH_LOG "          \
    "MESH_PASS MESH_REPRODUCIBLE MESH_ROOT MESH_SERVICE_SOCKET MESH_SOCKET"

/* Copies, since a program may write its title over the originals. */
static char texts[32768], *remembered[BUILD_VARIABLES_MOST];
static size_t texts_size, remembered_count;

static bool is_named(const char *entry, const char *names)
{
    return word_part_is_in(entry, strcspn(entry, "="), names);
}

/* The entry with the same name as `entry`, or NULL. */
static char *find(char *const env[], const char *entry)
{
    size_t length = strcspn(entry, "=") + 1;
    while (env && *env && strncmp(*env, entry, length) != 0)
        env++;
    return env ? *env : NULL;
}

static void remember(const char *entry)
{
    size_t size = strlen(entry) + 1;
    if (remembered_count == BUILD_VARIABLES_MOST || size > sizeof texts - texts_size)
        return;
    remembered[remembered_count++] = memcpy(texts + texts_size, entry, size);
    texts_size += size;
}

/* False if nothing is left of the list. */
static bool remove_library(char *list, const char *library)
{
    char rest[strlen(list) + 1];
    bool has_others = environment_list_without(list, PRELOAD_SEPARATORS, library, rest);
    memcpy(list, rest, strlen(rest) + 1);
    return has_others;
}

void build_variables_take(const char *library)
{
    const char *hidden = find(environ, HIDDEN_PREFIX);
    for (char **entry = environ; entry && *entry; entry++)
        if (**entry == 'M' && *entry != hidden && is_named(*entry, OWN_VARIABLES))
            remember(*entry);
    if (!environ || !hidden)
        return;
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        bool stays = !strncmp(*entry, PRELOAD_PREFIX, strlen(PRELOAD_PREFIX))
                         ? remove_library(*entry + strlen(PRELOAD_PREFIX), library)
                         : !is_named(*entry, hidden + strlen(HIDDEN_PREFIX));
        if (stays)
            *kept++ = *entry;
    }
    /* Go's runtime takes what follows the first NULL for the auxiliary vector. */
    while (*kept)
        *kept++ = NULL;
}

void build_variables_missing(char *const env[], struct build_variables *out)
{
    char *end = stpcpy(out->hidden, HIDDEN_PREFIX "MESH_BUILD_*");
    out->count = 0;
    for (size_t i = 0; i < remembered_count; i++) {
        size_t length = strcspn(remembered[i], "=");
        if (find(env, remembered[i]) ||
            length + 2 > (size_t)(out->hidden + sizeof out->hidden - end))
            continue;
        out->entries[out->count++] = remembered[i];
        *end++ = ' ';
        end = mempcpy(end, remembered[i], length);
    }
    *end = '\0';
    out->entries[out->count++] = out->hidden;
}
