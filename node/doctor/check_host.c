/* Activity sources, memory and disk. */
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "node/doctor/checks.h"
#include "node/host/paths.h"
#include "node/host/sysinfo.h"
#include "node/idle/idle.h"
#include "sched/memory.h"

#define SOURCES_WAIT_MS 400
#define SERVICE_DIR "/var/lib/mesh"
#define DISK_FULL_MB 32
#define DISK_LOW_MB 1024

static void ignore_change(void *context)
{
    (void)context;
}

static void stop_loop(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

/* Those that a node would have, if it were started from here. */
static void find_sources(char *out, size_t capacity)
{
    uv_loop_t loop;
    uv_timer_t timer;
    uv_loop_init(&loop);
    uv_timer_init(&loop, &timer);
    struct presence *presence = presence_open(
        &loop, PRESENCE_SESSION | PRESENCE_MACHINE | PRESENCE_DEVICES, 300, ignore_change, NULL);
    uv_update_time(&loop);
    uv_timer_start(&timer, stop_loop, SOURCES_WAIT_MS, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    text_copy(out, capacity, presence_source_names(presence));
    presence_close(presence);
    uv_close((uv_handle_t *)&timer, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

void check_activity(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    char sources[sizeof report->activity_sources];
    bool is_dedicated = checkup->has_node ? !strcmp(report->policy, policy_name(LENDING_DEDICATED))
                                          : checkup->config.now.policy == LENDING_DEDICATED;
    if (report->is_guest || is_dedicated) {
        checkup_say(checkup, "activity", HEALTH_SKIPPED, NULL, "%s has no owner to watch for",
                    report->is_guest ? "a guest" : "a dedicated PC");
        return;
    }
    text_copy(sources, sizeof sources, report->activity_sources);
    if (!checkup->has_node)
        find_sources(sources, sizeof sources);
    if (sources[0])
        checkup_say(checkup, "activity", HEALTH_OK, NULL, "input is noticed through %s", sources);
    else
        checkup_say(checkup, "activity", HEALTH_WARNING,
                    "start the node in the desktop session, or use the system service with "
                    "`mesh tray`; where nobody sits, use `--policy dedicated`",
                    "no source of input is usable, so the owner always counts as present");
}

void check_memory(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    struct memory memory = {.available_mb = probe_free_mb(),
                            .reserve_mb = checkup->has_node
                                              ? report->memory_reserve_mb
                                              : checkup->config.now.memory_reserve_mb};
    if (!memory.reserve_mb)
        memory.reserve_mb = memory_default_reserve(probe_total_mb());
    if (report->is_guest)
        checkup_say(checkup, "memory", HEALTH_OK, NULL, "%u MB free", memory.available_mb);
    else if (memory_room(&memory) < MEMORY_LEAST_TASK_MB)
        checkup_say(checkup, "memory", HEALTH_BROKEN, "close programs, or lower `memory-reserve`",
                    "%u MB free leaves no task room above the owner's reserve of %u MB",
                    memory.available_mb, memory.reserve_mb);
    else
        checkup_say(checkup, "memory", HEALTH_OK, NULL, "%u MB free, of which %u are the owner's",
                    memory.available_mb, memory.reserve_mb);
}

/* Cuts the path down to a directory that exists. */
static bool find_volume(char *path, struct statfs *volume)
{
    while (statfs(path, volume)) {
        char *slash = strrchr(path, '/');
        if (!slash || !path[1])
            return false;
        slash[slash == path] = '\0';
    }
    return true;
}

static void check_dir(struct checkup *checkup, char *path, bool is_ours)
{
    struct statfs volume;
    if (!find_volume(path, &volume))
        return;
    unsigned long long free_mb = volume.f_bavail * (uint64_t)volume.f_bsize / MIB;
    if (is_ours && access(path, W_OK))
        checkup_say(checkup, "disk", HEALTH_BROKEN, "set MESH_HOME to a directory of your own",
                    "cannot write in %s", path);
    else if (free_mb < DISK_LOW_MB)
        checkup_say(checkup, "disk", free_mb < DISK_FULL_MB ? HEALTH_BROKEN : HEALTH_WARNING,
                    "free some space, run `mesh cache clear`, or lower `store-size` and "
                    "`cache-size`",
                    "only %llu MB free in %s", free_mb, path);
    else if (volume.f_type == NFS_SUPER_MAGIC)
        checkup_say(checkup, "disk", HEALTH_WARNING, "unset MESH_HOME, or point it to a local disk",
                    "%s is on NFS, which makes the store slow", path);
    else
        checkup_say(checkup, "disk", HEALTH_OK, NULL, "%llu GB free in %s", free_mb / 1024, path);
}

void check_disk(struct checkup *checkup)
{
    struct dirs dirs;
    struct err err;
    if (checkup->report.is_system)
        check_dir(checkup, (char[]){SERVICE_DIR}, false);
    if (dirs_find_local(&dirs, &err))
        checkup_say(checkup, "disk", HEALTH_BROKEN, "set MESH_HOME to a directory of your own",
                    "%s", err.text);
    else
        check_dir(checkup, dirs.local, true);
}
