#include "node/host/budget.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

static uint32_t budget_mb;

void budget_set(uint32_t mb)
{
    budget_mb = mb;
}

static uint64_t resident_pages(long pid)
{
    char path[64], line[128], *second;
    text_format(path, sizeof path, "/proc/%ld/statm", pid);
    if (!file_read_line(path, line, sizeof line) || !strtoull(line, &second, 10))
        return 0;
    return strtoull(second, NULL, 10);
}

/* Shared pages count once for each process, as a scheduler that polls counts them too. */
static uint64_t used_pages(void)
{
    VEC(long) unvisited = {0};
    uint64_t pages = 0;
    VEC_PUSH(unvisited, getpid());
    while (unvisited.count) {
        long pid = unvisited.items[--unvisited.count];
        char path[64];
        struct buf children = {0};
        pages += resident_pages(pid);
        text_format(path, sizeof path, "/proc/%ld/task/%ld/children", pid, pid);
        file_read(path, 64 * KIB, &children, NULL);
        for (char *at = buf_text(&children); (pid = strtol(at, &at, 10)) > 0;)
            VEC_PUSH(unvisited, pid);
        buf_free(&children);
    }
    free(unvisited.items);
    return pages;
}

uint32_t budget_left_mb(void)
{
    if (!budget_mb)
        return UINT32_MAX;
    uint64_t used_mb = used_pages() * (uint64_t)sysconf(_SC_PAGESIZE) / MIB;
    return budget_mb - (uint32_t)MIN_OF(used_mb, budget_mb);
}
