#include "toolchain/cache/access_log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/word_list.h"
#include "toolchain/compiler/rustc.h"

#define MOST_VARIABLES 1024
#define LONG_LOG 4096

static bool is_time_zone(const char *path, const char *zone)
{
    /* No zone has a dot in its name, unlike the sources of a library for them. */
    if (!strcmp(path, "/etc/localtime") ||
        (strstr(path, "/zoneinfo/") && !strchr(path_name(path), '.')))
        return true;
    /* The C library tries a file even for a TZ such as "UTC0". */
    if (!zone)
        return false;
    zone += zone[0] == ':';
    return text_ends_with(path, *zone ? zone : "/Universal");
}

/* As it starts, rustc looks up some that only shape its messages or its use of the machine. */
static void note_variable(struct access_log *accesses, const char *name)
{
    static const char for_setup[] =
        "TERM* COLORTERM NO_COLOR CLICOLOR* CARGO_MAKEFLAGS MAKEFLAGS MFLAGS";
    if (accesses->phase == RUSTC_EMITTING || strings_contain(&accesses->variables, name) ||
        (accesses->phase == RUSTC_STARTING && word_is_in(name, for_setup)))
        return;
    if (accesses->variables.count < MOST_VARIABLES)
        strings_add(&accesses->variables, name);
    else
        accesses->reads_environment = true;
}

static void tie_to_origin(struct access_log *accesses, const char *why)
{
    if (accesses->phase != RUSTC_EXPANDING)
        return;
    accesses->origin_only = why;
    mark_uncacheable(accesses, "%s", why);
}

/* Returns whether the path is one of macro_hooks.h's marks. */
static bool note_rustc_open(struct access_log *accesses, const char *path)
{
    bool is_expanding = accesses->phase == RUSTC_EXPANDING;
    if (text_starts_with(path, ACCESS_MARK_VARIABLE)) {
        note_variable(accesses, path + strlen(ACCESS_MARK_VARIABLE));
    } else if (!strcmp(path, ACCESS_MARK_ENVIRONMENT)) {
        accesses->reads_environment |= is_expanding;
    } else if (!strcmp(path, ACCESS_MARK_IDENTITY)) {
        tie_to_origin(accesses, "a macro asks for the host's name or the user");
    } else if (!strcmp(path, ACCESS_MARK_CLOCK)) {
        if (is_expanding)
            mark_uncacheable(accesses, "a macro reads the clock");
    } else {
        /* Only rustc tells of variables. */
        if (accesses->variables.count && !accesses->phase && text_ends_with(path, ".rs"))
            accesses->phase = RUSTC_EXPANDING;
        return false;
    }
    return true;
}

void access_log_note_create(struct access_log *accesses, const char *path)
{
    if (accesses->phase == RUSTC_EXPANDING &&
        (text_ends_with(path, ".d") || text_ends_with(path, ".rmeta") ||
         text_ends_with(path, ".rcgu.o")))
        accesses->phase = RUSTC_EMITTING;
}

void access_log_note_exec(struct access_log *accesses)
{
    tie_to_origin(accesses, "a macro starts a program");
}

void access_log_note_status(struct access_log *accesses, const char *path)
{
    /* rust-embed puts a file's times into the crate, even that of its birth. */
    if (rustc_is_data_file(path))
        tie_to_origin(accesses, "a macro asks for the status of a data file");
}

bool access_log_note_open(struct access_log *accesses, const char *path, const char *zone)
{
    if (note_rustc_open(accesses, path))
        return true;
    if (!strcmp(path, ACCESS_MARK_UTC))
        return accesses->spelled_utc = true;
    if (!strcmp(path, ACCESS_MARK_LOCAL_TIME))
        return accesses->spelled_local_time = true;
    accesses->read_time_zone |= is_time_zone(path, zone);
    return false;
}

bool access_log_may_show_mtime(const struct access_log *accesses)
{
    return accesses->read_time_zone && (accesses->spelled_local_time || !accesses->spelled_utc);
}

bool access_is_tuning_file(const char *path)
{
    return !strcmp(path, "/proc/sys/vm/overcommit_memory") ||
           text_starts_with(path, "/sys/kernel/mm/transparent_hugepage/");
}

bool access_is_rustc_tuning_file(const char *path)
{
    return word_is_in(path,
                      "/proc/self/maps /proc/self/statm /proc/self/cgroup /proc/self/mountinfo "
                      "/sys/fs/cgroup* /sys/devices/system/cpu/*");
}

static bool belongs_to_machine(const char *path)
{
    return (path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm")) ||
           path_is_within(path, "/proc") || path_is_within(path, "/sys");
}

static bool is_harmless(const char *path)
{
    return !strcmp(path, "/dev") || !strcmp(path, "/dev/null") || !strcmp(path, "/dev/null.gch") ||
           !strcmp(path, "/dev/urandom") || text_starts_with(path, "/dev/mesh-") ||
           !strcmp(path, "/proc/self/exe") || !strcmp(path, "/proc/self/fd") ||
           access_is_tuning_file(path);
}

struct path_access *access_log_find(const struct access_log *accesses, const char *path)
{
    return hashmap_get(&accesses->by_path, span_of_text(path));
}

struct path_access *access_log_add(struct access_log *accesses, const char *path, unsigned uses)
{
    struct path_access *used = access_log_find(accesses, path);
    if (used) {
        used->uses |= used->uses & ACCESS_WRITE ? 0 : uses;
        return used;
    }
    if (path[0] == '/' && belongs_to_machine(path)) {
        bool names_own_file = uses == ACCESS_LSTAT && text_starts_with(path, "/proc/self/fd/");
        bool checks_pwd = uses == ACCESS_STAT && !strcmp(path, PATH_OWN_CWD);
        bool tunes_rustc = accesses->is_rustc && access_is_rustc_tuning_file(path);
        if (!names_own_file && !checks_pwd && !tunes_rustc && !is_harmless(path))
            mark_uncacheable(accesses, "it uses %s, which differs from run to run", path);
        return NULL;
    }
    if (accesses->paths.count == LIMIT_OBSERVATIONS)
        mark_uncacheable(accesses, "it used more than %d paths", LIMIT_OBSERVATIONS);
    if (!path[0] || accesses->paths.count == LIMIT_OBSERVATIONS)
        return NULL;
    size_t size = strlen(path) + 1;
    used = mem_new(sizeof *used + size);
    used->uses = uses;
    memcpy(used->path, path, size);
    VEC_PUSH(accesses->paths, used);
    hashmap_put(&accesses->by_path, span_of_text(path), used);
    return used;
}

bool access_log_find_missing_dir(const struct access_log *accesses, const char *path,
                                 bool (*is_missing)(void *context, const char *dir), void *context,
                                 char dir[LIMIT_PATH])
{
    bool is_found = false;
    if (accesses->paths.count < LONG_LOG || !text_copy(dir, LIMIT_PATH, path))
        return false;
    for (char *slash; (slash = strrchr(dir, '/')) && slash != dir; is_found = true) {
        *slash = '\0';
        if (!is_missing(context, dir)) {
            *slash = '/';
            break;
        }
    }
    return is_found;
}

void mark_uncacheable(struct access_log *accesses, const char *format, ...)
{
    if (accesses->uncacheable[0])
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(accesses->uncacheable, sizeof accesses->uncacheable, format, args);
    va_end(args);
}

void access_log_free(struct access_log *accesses)
{
    hashmap_free(&accesses->by_path, free);
    free(accesses->paths.items);
    strings_free(&accesses->variables);
    *accesses = (struct access_log){0};
}

SCHEMA(access_log, FIELD("uncacheable", uncacheable), FIELD("left", left_its_dir),
       FIELD("zone", read_time_zone), FIELD("utc", spelled_utc),
       FIELD("local_time", spelled_local_time),
       FIELD("variables", variables, .max = MOST_VARIABLES, .is_optional = true),
       FIELD("environment", reads_environment, .is_optional = true));
/* Each path is an array: its text, its uses, and perhaps the four numbers of its stamp. */
RECORD(access_log_paths, (const wire_value *, paths));

void access_log_write(const struct access_log *accesses, struct wire_out *map)
{
    WIRE_WRITE(map, access_log, accesses);
    struct wire_out paths = wire_put_array(map, WIRE_KEY(access_log_paths, paths));
    for (size_t i = 0; i < accesses->paths.count; i++) {
        const struct path_access *used = accesses->paths.items[i];
        struct wire_out fields = wire_put_array(&paths, NULL);
        wire_put_text(&fields, NULL, used->path);
        wire_put_uint(&fields, NULL, used->uses);
        if (!used->has_stamp)
            continue;
        wire_put_uint(&fields, NULL, (uint64_t)used->stamp.error);
        wire_put_uint(&fields, NULL, used->stamp.device);
        wire_put_uint(&fields, NULL, used->stamp.inode);
        wire_put_uint(&fields, NULL, (uint64_t)used->stamp.ctime_ns);
    }
}

int access_log_read(struct access_log *accesses, const wire_value *map, struct err *err)
{
    const wire_value *paths = WIRE_READ(access_log_paths, map).paths;
    WIRE_READ_INTO(access_log, map, accesses);
    if (!paths)
        return err_set(err, "the access log has no paths");
    for (size_t i = 0; i < wire_count(paths); i++) {
        const wire_value *fields = wire_at(paths, i);
        char path[LIMIT_PATH];
        if (!span_to_text(wire_as_bytes(wire_at(fields, 0)), path, sizeof path) || !path[0])
            return err_set(err, "the access log has a malformed path");
        struct path_access *used =
            access_log_add(accesses, path, (uint8_t)wire_as_uint(wire_at(fields, 1)));
        if (!used)
            continue;
        used->has_stamp = wire_count(fields) > 2;
        used->stamp = (struct file_stamp){
            (int)wire_as_uint(wire_at(fields, 2)), wire_as_uint(wire_at(fields, 3)),
            wire_as_uint(wire_at(fields, 4)), (int64_t)wire_as_uint(wire_at(fields, 5))};
    }
    return 0;
}
