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
    struct idle_monitor *idle = idle_open(
        &loop, IDLE_FROM_SESSION | IDLE_FROM_MACHINE | IDLE_FROM_DEVICES, 300, ignore_change, NULL);
    uv_update_time(&loop);
    uv_timer_start(&timer, stop_loop, SOURCES_WAIT_MS, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    text_copy(out, capacity, idle_source_names(idle));
    idle_close(idle);
    uv_close((uv_handle_t *)&timer, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

void check_activity(struct doctor *doctor)
{
    const struct status_report *report = &doctor->report;
    char sources[sizeof report->activity_sources];
    bool is_dedicated = doctor->has_node ? !strcmp(report->policy, policy_name(LENDING_DEDICATED))
                                         : doctor->config.now.policy == LENDING_DEDICATED;
    if (report->is_guest || is_dedicated) {
        doctor_say(doctor, "activity", HEALTH_SKIPPED, NULL, "%s has no owner to watch for",
                   report->is_guest ? "a guest" : "a dedicated PC");
        return;
    }
    text_copy(sources, sizeof sources, report->activity_sources);
    if (!doctor->has_node)
        find_sources(sources, sizeof sources);
    if (sources[0])
        doctor_say(doctor, "activity", HEALTH_OK, NULL, "input is noticed through %s", sources);
    else
        doctor_say(doctor, "activity", HEALTH_WARNING,
                   "start the node in the desktop session, or use the system service with "
                   "`mesh tray`; where nobody sits, use `--policy dedicated`",
                   "no source of input is usable, so the owner always counts as present");
}

void check_memory(struct doctor *doctor)
{
    const struct status_report *report = &doctor->report;
    struct memory_budget memory = {.available_mb = sysinfo_free_mb(),
                                   .reserve_mb = doctor->has_node
                                                     ? report->memory_reserve_mb
                                                     : doctor->config.now.memory_reserve_mb};
    if (!memory.reserve_mb)
        memory.reserve_mb = memory_default_reserve(sysinfo_total_mb());
    if (report->is_guest)
        doctor_say(doctor, "memory", HEALTH_OK, NULL, "%u MB free", memory.available_mb);
    else if (memory_spare(&memory) < MEMORY_LEAST_TASK_MB)
        doctor_say(doctor, "memory", HEALTH_BROKEN, "close programs, or lower `memory-reserve`",
                   "%u MB free leaves no space for a task above the owner's reserve of %u MB",
                   memory.available_mb, memory.reserve_mb);
    else
        doctor_say(doctor, "memory", HEALTH_OK, NULL, "%u MB free, of which %u are the owner's",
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

static void check_dir(struct doctor *doctor, char *path, bool is_ours)
{
    struct statfs volume;
    if (!find_volume(path, &volume))
        return;
    unsigned long long free_mb = volume.f_bavail * (uint64_t)volume.f_bsize / MIB;
    if (is_ours && access(path, W_OK))
        doctor_say(doctor, "disk", HEALTH_BROKEN, "set MESH_HOME to a directory of your own",
                   "cannot write in %s", path);
    else if (free_mb < DISK_LOW_MB)
        doctor_say(doctor, "disk", free_mb < DISK_FULL_MB ? HEALTH_BROKEN : HEALTH_WARNING,
                   "free some space, run `mesh cache clear`, or lower `store-size` and "
                   "`cache-size`",
                   "only %llu MB free in %s", free_mb, path);
    else if (volume.f_type == NFS_SUPER_MAGIC)
        doctor_say(doctor, "disk", HEALTH_WARNING, "unset MESH_HOME, or point it to a local disk",
                   "%s is on NFS, which makes the caches slow", path);
    else
        doctor_say(doctor, "disk", HEALTH_OK, NULL, "%llu GB free in %s", free_mb / 1024, path);
}

void check_disk(struct doctor *doctor)
{
    struct paths paths;
    struct err err;
    if (doctor->report.is_system)
        check_dir(doctor, (char[]){SERVICE_DIR}, false);
    if (paths_find_local(&paths, &err))
        doctor_say(doctor, "disk", HEALTH_BROKEN, "set MESH_HOME to a directory of your own", "%s",
                   err.text);
    else
        check_dir(doctor, paths.local, true);
}
