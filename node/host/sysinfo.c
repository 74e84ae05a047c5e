#include "node/host/sysinfo.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "node/host/cgroup.h"
#include "node/host/usage.h"

uint32_t sysinfo_cpus(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : CPU_COUNT(&allowed);
    return (uint32_t)MAX_OF(count, 1);
}

void sysinfo_host_name(char out[SYSINFO_HOST_NAME_SIZE])
{
    struct utsname system;
    bool is_named = !uname(&system) && system.nodename[0];
    text_copy(out, SYSINFO_HOST_NAME_SIZE, is_named ? system.nodename : "localhost");
}

static uint32_t memory_limit_mb;

void sysinfo_set_memory_limit(uint32_t mb)
{
    memory_limit_mb = mb;
}

static uint32_t memory_limit_left_mb(void)
{
    if (!memory_limit_mb)
        return UINT32_MAX;
    /* Shared pages count once for each process, as a scheduler that polls counts them too. */
    uint32_t used_mb = usage_of_tree(getpid()).resident_mb;
    return memory_limit_mb - MIN_OF(used_mb, memory_limit_mb);
}

uint32_t sysinfo_free_mb(void)
{
    static const char label[] = "MemAvailable:";
    struct buf text = {0};
    const char *line =
        file_read("/proc/meminfo", 64 * KIB, &text, NULL) ? NULL : strstr(buf_text(&text), label);
    unsigned long long mb = line ? strtoull(line + strlen(label), NULL, 10) / 1024 : 0;
    buf_free(&text);
    uint32_t left_mb = memory_limit_left_mb(), allowed_mb = cgroup_own_memory().free_mb;
    return (uint32_t)MIN_OF(mb, MIN_OF(left_mb, allowed_mb));
}

uint32_t sysinfo_total_mb(void)
{
    uint64_t mb = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / MIB;
    uint32_t limit_mb = cgroup_own_memory().limit_mb;
    return (uint32_t)MIN_OF(mb, limit_mb);
}

void sysinfo_fill_status(struct node_status *status)
{
    struct utsname system;
    struct sysinfo usage;
    text_copy(status->arch, sizeof status->arch, uname(&system) ? "unknown" : system.machine);
    status->load_percent =
        sysinfo(&usage) ? 0 : (uint32_t)(((uint64_t)usage.loads[0] * 100) >> SI_LOAD_SHIFT);
    status->free_mb = sysinfo_free_mb();
}
