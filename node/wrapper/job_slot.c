/* A slot is an empty file, named for its process. Unlike a lock it needs no descriptor, which the
 * command would inherit. Only the waiter that has locked the gate file counts the slots. */
#include "node/wrapper/job_slot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/str.h"
#include "node/host/paths.h"
#include "node/host/sysinfo.h"
#include "node/host/usage.h"
#include "node/preload/environment.h"

#define NAME_SIZE 48
#define GATE "gate"
/* With less than this free for each, fewer commands run than there are cores. */
#define MB_PER_SLOT 256
/* A command may be waiting for one that has no slot, through a pipe or a lock. */
#define STALL_SECONDS 15
#define STALL_SECONDS_SHORT_OF_MEMORY 120
#define SHORTEST_PAUSE_MS 2
#define LONGEST_PAUSE_AT_GATE_MS 20
#define LONGEST_PAUSE_MS 400

struct job_slots {
    uint32_t running;
    char oldest[NAME_SIZE];
};

/* The path of this process's slot, once it has one. */
static char own_slot[LIMIT_PATH];

/* Names a process by its number and start time, which no later one has. Returns its state as ps
 * shows it, or 0 if it has ended. */
static char identify(long pid, char name[NAME_SIZE])
{
    struct process_stat process = usage_read_stat((pid_t)pid);
    text_format(name, NAME_SIZE, "%ld-%" PRIu64, pid, process.start_ticks);
    return (char)(process.state == 'Z' ? 0 : process.state);
}

/* Also removes the slots of processes that have ended. A suspended one does not count. */
static struct job_slots count_slots(DIR *dir)
{
    struct job_slots slots = {0};
    int64_t oldest = INT64_MAX;
    rewinddir(dir);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        char name[NAME_SIZE];
        struct stat about;
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid <= 0)
            continue;
        char state = identify(pid, name);
        if (!state || strcmp(name, entry->d_name) != 0) {
            unlinkat(dirfd(dir), entry->d_name, 0);
        } else if (state != 'T' && !fstatat(dirfd(dir), name, &about, 0)) {
            slots.running++;
            if (clock_nanoseconds(about.st_mtim) < oldest) {
                oldest = clock_nanoseconds(about.st_mtim);
                text_copy(slots.oldest, sizeof slots.oldest, name);
            }
        }
    }
    return slots;
}

static bool is_slot_free(DIR *dir)
{
    struct job_slots slots = count_slots(dir);
    if (!slots.running)
        return true;
    bool has_memory = sysinfo_free_mb() / MB_PER_SLOT > slots.running;
    if (has_memory && slots.running < sysinfo_cpus())
        return true;
    /* The directory's time is that of the last slot to begin or end. */
    struct stat about;
    int patience = has_memory ? STALL_SECONDS : STALL_SECONDS_SHORT_OF_MEMORY;
    if (!fstat(dirfd(dir), &about) && llabs(time(NULL) - about.st_mtime) < patience)
        return false;
    unlinkat(dirfd(dir), slots.oldest, 0);
    return true;
}

/* Each suspended waiter that holds a byte of the gate sends the others on to the next. */
static bool pass_gate(int gate)
{
    for (off_t byte = 0;; byte++) {
        char name[NAME_SIZE];
        struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
        if (!fcntl(gate, F_SETLK, &lock) || (errno != EAGAIN && errno != EACCES))
            return true;
        if (fcntl(gate, F_GETLK, &lock) || lock.l_type == F_UNLCK ||
            identify(lock.l_pid, name) != 'T')
            return false;
    }
}

/* Pauses grow with the wait, so that hundreds of waiters cost little. */
static void wait_until_free(DIR *dir, int gate)
{
    uint64_t began = clock_ms();
    for (bool is_first = false;;) {
        is_first = is_first || pass_gate(gate);
        if (is_first && is_slot_free(dir))
            return;
        uint64_t longest = is_first ? LONGEST_PAUSE_AT_GATE_MS : LONGEST_PAUSE_MS;
        poll(NULL, 0, (int)MIN_OF(SHORTEST_PAUSE_MS + (clock_ms() - began) / 16, longest));
    }
}

static DIR *open_dir(const char *kind, char path[LIMIT_PATH])
{
    struct paths dirs;
    paths_forget_foreign_home();
    if (paths_make_local(&dirs, NULL) || !text_format(path, LIMIT_PATH, "%s/%s", dirs.local, kind))
        return NULL;
    mkdir(path, 0700);
    return opendir(path);
}

static void acquire(const char *kind, bool waits, char slot[LIMIT_PATH])
{
    char path[LIMIT_PATH], name[NAME_SIZE];
    DIR *dir = identify(getpid(), name) ? open_dir(kind, path) : NULL;
    if (!dir)
        return;
    int gate = waits ? openat(dirfd(dir), GATE, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (gate >= 0)
        wait_until_free(dir, gate);
    else
        count_slots(dir);
    if (!mknodat(dirfd(dir), name, S_IFREG | 0600, 0))
        text_format(slot, LIMIT_PATH, "%s/%s", path, name);
    if (gate >= 0)
        close(gate);
    closedir(dir);
}

void job_slot_acquire(bool waits)
{
    acquire("turns", waits, own_slot);
}

static bool is_held(const char *variable)
{
    const char *slot = getenv(variable);
    return slot && !access(slot, F_OK);
}

bool job_slot_is_in_driver(void)
{
    return is_held(ENV_BUILD_DRIVER_SLOT);
}

const char *job_slot_acquire_for_driver(void)
{
    static char slot[LIMIT_PATH];
    acquire("drivers", !is_held(ENV_BUILD_JOB_SLOT), slot);
    if (!slot[0])
        return NULL;
    setenv(ENV_BUILD_DRIVER_SLOT, slot, 1);
    return slot;
}

void job_slot_acquire_for_recipe(void)
{
    job_slot_acquire(true);
    if (own_slot[0])
        setenv(ENV_BUILD_JOB_SLOT, own_slot, 1);
}

void job_slot_borrow(void)
{
    const char *slot = getenv(ENV_BUILD_JOB_SLOT);
    if (slot)
        unlink(slot);
}

bool job_slot_is_owed(void)
{
    const char *slot = getenv(ENV_BUILD_JOB_SLOT);
    return slot && strtol(path_name(slot), NULL, 10) != getpid();
}

void job_slot_give_back(void)
{
    const char *slot = getenv(ENV_BUILD_JOB_SLOT);
    if (!slot || !job_slot_is_owed() || !access(slot, F_OK))
        return;
    if (!own_slot[0])
        job_slot_acquire(true);
    rename(own_slot, slot);
}

void job_slot_start_server(void)
{
    char path[NAME_SIZE];
    int ends[2];
    if (getenv(ENV_BUILD_JOB_SERVER) || pipe2(ends, O_CLOEXEC))
        return;
    for (unsigned i = 1; i < MIN_OF(sysinfo_cpus(), LIMIT_SLOTS) && write(ends[1], "|", 1) == 1;
         i++)
        continue;
    text_format(path, sizeof path, "/proc/%d/fd/%d", getpid(), ends[0]);
    setenv(ENV_BUILD_JOB_SERVER, path, 1);
}

void job_slot_use_server(void)
{
    char flags[2 * NAME_SIZE];
    struct stat status;
    const char *path = getenv(ENV_BUILD_JOB_SERVER);
    if (!path || !getenv("CARGO_MAKEFLAGS") || stat(path, &status) || !S_ISFIFO(status.st_mode))
        return;
    int reader = open(path, O_RDWR), writer = open(path, O_RDWR);
    text_format(flags, sizeof flags, "-j --jobserver-fds=%d,%d --jobserver-auth=%d,%d", reader,
                writer, reader, writer);
    if (reader >= 0 && writer >= 0)
        setenv("CARGO_MAKEFLAGS", flags, 1);
}
