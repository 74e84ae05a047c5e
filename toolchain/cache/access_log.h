/* The paths that one run of a command used, as it spelled them. A result is cached by these rather
 * than by where they led, so that the same spellings can be tried from another directory. */
#pragma once

#include "base/hashmap.h"
#include "base/limits.h"
#include "base/wire.h"

/* What was done with a path. The numbers are stored, and travel. */
enum probe_use {
    PROBE_STATUS = 1,  /* stat, access or realpath */
    PROBE_LINK = 2,    /* the same without following a last link: lstat, readlink */
    PROBE_READ = 4,    /* opened for reading, or run */
    PROBE_LIST = 8,    /* a directory's names were read */
    PROBE_WRITE = 16,  /* created, truncated, unlinked, or either end of a rename */
    PROBE_SCRATCH = 32 /* created with O_EXCL, as temporary files are */
};

/* What a path led to when it was first used. Only a run at home has these: a sandbox's files
 * cannot change under it. */
struct stamp {
    int error;
    uint64_t device, inode;
    int64_t ctime_ns;
};

struct probe {
    unsigned uses; /* once it has PROBE_WRITE it gains no others: the rest is the run's own doing */
    bool has_stamp;
    struct stamp stamp; /* with a last link followed, unless the only use is PROBE_LINK */
    char path[];        /* absolute, or relative to the task's working directory */
};

/* Zero it to start. */
struct trace {
    VEC(struct probe *) probes; /* in order of first use */
    struct table by_path;
    bool left_its_dir;   /* some paths were made absolute, being relative to another directory */
    bool read_time_zone; /* see trace_note_opening */
    bool spelled_utc, spelled_local_time; /* as far as a preloaded library has told */
    char flaw[LIMIT_REASON];              /* why the run cannot be cached; or empty */
};

/* NULL for a path that says nothing about the result, such as /dev/null; and for one in /dev, /proc
 * or /sys that does, which is a flaw. */
struct probe *trace_note(struct trace *trace, const char *path, unsigned uses);
struct probe *trace_find(const struct trace *trace, const char *path);
/* The first flaw stands. */
void trace_spoil(struct trace *trace, const char *format, ...) PRINTF_LIKE(2, 3);
void trace_free(struct trace *trace);

/* See calendar_shim.h. */
#define TRACE_SIGN_OF_UTC "/dev/mesh-utc"
#define TRACE_SIGN_OF_LOCAL_TIME "/dev/mesh-local-time"

/* gcc and clang load the time zone only to expand a time macro, however its name was put together.
 * `zone` is the value of TZ, or NULL. Returns whether the path is only a sign. */
bool trace_note_opening(struct trace *trace, const char *path, const char *zone);
/* With a fixed clock: whether one of the time macros may have been __TIMESTAMP__. */
bool trace_may_show_file_time(const struct trace *trace);
/* The C library reads these to tune itself, and does without. */
bool trace_is_tuning_file(const char *path);

void trace_write(const struct trace *trace, struct wire_out *map);
/* `trace` is zeroed. Free it even after a failure. */
int trace_read(struct trace *trace, const wire_value *map, struct err *err);
