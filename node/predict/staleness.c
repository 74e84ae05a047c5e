/* A guess at whether a compile is due, from the times of its source and its output alone. */
#include "node/predict/sources.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/compiler/compiler.h"

/* 0 if it is not there. */
static int64_t time_of(const char *cwd, const char *name)
{
    struct stat status;
    char *path = path_join(cwd, name);
    int64_t time = stat(path, &status) ? 0 : clock_nanoseconds(status.st_mtim);
    free(path);
    return time;
}

enum staleness staleness_of(const struct invocation *invocation)
{
    const char *source = command_source(invocation->argv.items);
    const char *output = command_output(invocation->argv.items);
    if (!source)
        return STALENESS_UNBUILT;
    const char *name = path_name(source);
    char *usual = mem_format("%.*s.o", (int)(strrchr(name, '.') - name), name);
    int64_t made = time_of(invocation->cwd, output[0] ? output : usual);
    free(usual);
    if (!made)
        return STALENESS_UNBUILT;
    return time_of(invocation->cwd, source) > made ? STALENESS_EDITED : STALENESS_NONE;
}

bool staleness_suggests(const struct invocation *invocation, enum staleness trigger)
{
    return trigger == STALENESS_NONE || staleness_of(invocation) != STALENESS_NONE;
}
