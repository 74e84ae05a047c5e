#include "node/host/usage.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"

/* The node's loop waits for the walk. */
#define MOST_PROCESSES 4096
/* Fields of /proc/PID/stat, as proc(5) numbers them. */
#define STAT_PARENT 4
#define STAT_FOUR_TIMES 14
#define STAT_START_TIME 22

struct usage_walk {
    VEC(long) unvisited;
    uint64_t ticks, pages, file_pages;
};

struct process_stat usage_read_stat(pid_t pid)
{
    char path[64], line[1024];
    uint64_t fields[STAT_START_TIME + 1];
    text_format(path, sizeof path, "/proc/%d/stat", pid);
    char *name_end = file_read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!name_end || strlen(name_end) < 3)
        return (struct process_stat){0};
    char *at = name_end + 3;
    for (int i = STAT_PARENT; i <= STAT_START_TIME; i++)
        fields[i] = strtoull(at, &at, 10);
    const uint64_t *times = &fields[STAT_FOUR_TIMES];
    return (struct process_stat){name_end[2], (pid_t)fields[STAT_PARENT],
                                 times[0] + times[1] + times[2] + times[3],
                                 fields[STAT_START_TIME]};
}

static void add_pages(struct usage_walk *walk, long pid)
{
    char path[64], line[128], *at;
    text_format(path, sizeof path, "/proc/%ld/statm", pid);
    if (!file_read_line(path, line, sizeof line) || !strtoull(line, &at, 10))
        return;
    walk->pages += strtoull(at, &at, 10);
    walk->file_pages += strtoull(at, NULL, 10);
}

/* Each thread has children of its own. */
static void add_children(struct usage_walk *walk, long pid)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%ld/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (struct dirent *thread; (thread = readdir(threads));) {
        struct buf children = {0};
        if (thread->d_name[0] == '.')
            continue;
        text_format(path, sizeof path, "/proc/%ld/task/%s/children", pid, thread->d_name);
        file_read(path, 64 * KIB, &children, NULL);
        char *at = buf_text(&children);
        for (long child; (child = strtol(at, &at, 10)) > 0;)
            VEC_PUSH(walk->unvisited, child);
        buf_free(&children);
    }
    closedir(threads);
}

struct usage usage_of_tree(pid_t root)
{
    struct usage usage = {0};
    struct usage_walk walk = {0};
    VEC_PUSH(walk.unvisited, root);
    for (size_t visited = 0; walk.unvisited.count && visited < MOST_PROCESSES; visited++) {
        long pid = walk.unvisited.items[--walk.unvisited.count];
        struct process_stat process = usage_read_stat((pid_t)pid);
        walk.ticks += process.cpu_ticks;
        usage.is_runnable |= process.state == 'R';
        usage.is_suspended |= process.state == 'T' && pid == root;
        add_pages(&walk, pid);
        add_children(&walk, pid);
    }
    free(walk.unvisited.items);
    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    usage.cpu_ms = walk.ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    usage.resident_mb = (uint32_t)(walk.pages * page_size / MIB);
    usage.anonymous_mb =
        (uint32_t)((walk.pages - MIN_OF(walk.file_pages, walk.pages)) * page_size / MIB);
    return usage;
}
