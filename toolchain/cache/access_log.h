/* The paths that one run of a command used, as it spelled them. A result is cached by these rather
 * than by where they led, so that the same spellings can be tried from another directory. */
#pragma once

#include "base/hashmap.h"
#include "base/limits.h"
#include "base/str.h"
#include "base/wire.h"

/* What was done with a path. The numbers are stored and sent. */
enum access_kind {
    ACCESS_STAT = 1,   /* stat, access or realpath */
    ACCESS_LSTAT = 2,  /* the same without following a last symlink: lstat, readlink */
    ACCESS_READ = 4,   /* opened for reading, or run */
    ACCESS_LIST = 8,   /* a directory's names were read */
    ACCESS_WRITE = 16, /* created, truncated, unlinked, or either end of a rename */
    ACCESS_TEMP = 32   /* created with O_EXCL, as temporary files are */
};

/* What a path led to when it was first used. Only a local run has these: a sandbox's files cannot
 * change under it. */
struct file_stamp {
    int error;
    uint64_t device, inode;
    int64_t ctime_ns;
};

struct path_access {
    unsigned uses; /* after ACCESS_WRITE it gains none: the rest is the run's own doing */
    bool has_stamp;
    struct file_stamp stamp; /* with a last symlink followed, unless the only use is ACCESS_LSTAT */
    char path[];             /* absolute, or relative to the task's working directory */
};

/* How far rustc has got. Macros run only in the second. */
enum rustc_phase {
    RUSTC_STARTING,
    RUSTC_EXPANDING,
    RUSTC_EMITTING,
};

/* Zero it to start. */
struct access_log {
    VEC(struct path_access *) paths; /* in order of first use */
    struct hashmap by_path;
    bool left_its_dir;   /* some paths were made absolute, being relative to another directory */
    bool read_time_zone; /* see access_log_note_open */
    bool spelled_utc, spelled_local_time; /* as far as a preloaded library has told */
    char uncacheable[LIMIT_REASON];       /* why the run cannot be cached; or empty */

    /* For rustc: see preload/macro_hooks.h. */
    bool is_rustc; /* set by the tracer */
    enum rustc_phase phase;
    struct strings variables; /* the names that it looked up, set or not */
    bool reads_environment;   /* all of it */
    const char *origin_only;  /* what a macro did that a sandbox would answer otherwise; or NULL */
};

/* NULL for a path that says nothing about the result, such as /dev/null; and for one in /dev, /proc
 * or /sys that does, which makes the run uncacheable. */
struct path_access *access_log_add(struct access_log *accesses, const char *path, unsigned uses);
struct path_access *access_log_find(const struct access_log *accesses, const char *path);
/* With hundreds of include directories, most paths are misses below a directory that is missing
 * too, and which can stand for them all. Once the log is long, this copies the topmost such
 * directory of the missing `path` to `dir`. False if the path itself is to be logged. */
bool access_log_find_missing_dir(const struct access_log *accesses, const char *path,
                                 bool (*is_missing)(void *context, const char *dir), void *context,
                                 char dir[LIMIT_PATH]);
/* The first reason stands. */
void mark_uncacheable(struct access_log *accesses, const char *format, ...) PRINTF_LIKE(2, 3);
void access_log_free(struct access_log *accesses);

/* See preload/time_hooks.h. */
#define ACCESS_MARK_UTC "/dev/mesh-utc"
#define ACCESS_MARK_LOCAL_TIME "/dev/mesh-local-time"
/* See preload/macro_hooks.h. A name follows the first. */
#define ACCESS_MARK_VARIABLE "/dev/mesh-variable/"
#define ACCESS_MARK_ENVIRONMENT "/dev/mesh-environment"
#define ACCESS_MARK_CLOCK "/dev/mesh-clock"
#define ACCESS_MARK_IDENTITY "/dev/mesh-identity"
#define ACCESS_LONGEST_VARIABLE 200

/* gcc and clang load the time zone only to expand a time macro, however its name was put together.
 * `zone` is the value of TZ, or NULL. Returns whether the path is only a sign. */
bool access_log_note_open(struct access_log *accesses, const char *path, const char *zone);
/* For every file that is created, every program that is started, and every regular file that is
 * stat'ed by its path. */
void access_log_note_create(struct access_log *accesses, const char *path);
void access_log_note_exec(struct access_log *accesses);
void access_log_note_status(struct access_log *accesses, const char *path);
/* With a fixed clock: whether one of the time macros may have been __TIMESTAMP__. */
bool access_log_may_show_mtime(const struct access_log *accesses);
/* The C library reads these to tune itself, and does without. */
bool access_is_tuning_file(const char *path);
/* rustc reads these to size its stack and its threads, and does without. */
bool access_is_rustc_tuning_file(const char *path);

void access_log_write(const struct access_log *accesses, struct wire_out *map);
/* `accesses` is zeroed. Free it even after a failure. */
int access_log_read(struct access_log *accesses, const wire_value *map, struct err *err);
