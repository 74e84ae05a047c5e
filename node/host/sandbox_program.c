#include "node/host/sandbox_program.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/mem.h"

#define OWN_PROGRAM "/proc/self/exe"

static bool is_copy(const char *path)
{
    struct buf own = {0}, other = {0};
    bool is_same = !file_read(path, GIB, &other, NULL) &&
                   !file_read(OWN_PROGRAM, other.size, &own, NULL) &&
                   span_equal(buf_span(&own), buf_span(&other));
    buf_free(&own);
    buf_free(&other);
    return is_same;
}

char *sandbox_program_path(void)
{
    char own[LIMIT_PATH];
    char *path = realpath(OWN_PROGRAM, own) ? mem_format("%s-sandbox", own) : NULL;
    if (path && is_copy(path))
        return path;
    free(path);
    return mem_copy_text(OWN_PROGRAM);
}
