/* What a task did: its output and the changes it made to files. */
#pragma once

#include "base/wire.h"
#include "toolchain/fs/fortran_module.h"

/* The numbers are on the wire. */
enum change_kind {
    CHANGE_CREATE,    /* a file where there was nothing */
    CHANGE_OVERWRITE, /* in place: the inode, its mode and its other names stay */
    CHANGE_REPLACE,   /* a new file in place of a file or symlink */
    CHANGE_UNLINK,
    CHANGE_APPEND, /* creates the file if need be */
    CHANGE_MAKE_DIR,
    CHANGE_REMOVE_DIR, /* all that it holds is removed by other changes */
    CHANGE_SYMLINK,    /* a symlink where there was nothing; the content is its target */
    CHANGE_STATUS,     /* only the mode or the time */
    CHANGE_MOVE,       /* of a file, symlink or directory, to where there is nothing */
    CHANGE_KIND_COUNT,
};

/* A change's modification time. Times are set in the order of the changes. The numbers are on the
 * wire. */
enum change_time {
    TIME_UNSET, /* whatever making the change leaves */
    TIME_NOW,
    TIME_AS_BEFORE, /* that of the latest change with TIME_NOW */
    TIME_GIVEN,
    TIME_COUNT,
};

/* The file that a change is meant for. Its inode is 0 if any will do. */
struct precondition {
    uint64_t inode, size;
    int64_t mtime_ns;
};

/* As it is sent in a change's `holes`, whose tasks share the origin's architecture. */
struct hole {
    uint64_t offset, size;
};

/* A removal, and the start of a move, name a path as it was before the task. All else names one as
 * it is afterwards. */
struct change {
    enum change_kind kind;
    char *path; /* clean, with no symlink before its last component */
    uint32_t mode;
    struct span content; /* compressed */
    bool sets_mode;      /* exactly, whatever the umask */
    enum change_time time;
    int64_t mtime_ns; /* for TIME_GIVEN */
    char *from;       /* for CHANGE_MOVE */
    struct span holes;
    struct precondition found;
    bool is_optional; /* it is left out if it is outside the access policy, or another task has done
                         the same */
    bool is_module;   /* gfortran's, which leaves an old file alone if it has the same checksum */
};

/* Owns its paths; the spans borrow from the message that it was read from. */
struct result {
    uint32_t exit_status;
    struct span out, errors; /* compressed; empty if there was none */
    VEC(struct change) changes;

    /* For generic tasks. */
    uint32_t signal;     /* that ended it, or 0 */
    int64_t input_taken; /* from a pipe, or by how much it has moved the offset of a file */
    struct output_end {
        bool repeats;        /* the output starts over, rather than following what was streamed */
        int64_t offset_step; /* from the output's end to where a file's offset was left */
    } out_end, errors_end;
};

void result_write(const struct result *result, struct wire_out *message);
/* Of its output and contents: nearly all that result_write adds to a message, if that is much. */
size_t result_packed_size(const struct result *result);
int result_read(struct result *result, const wire_value *message, struct err *err);
/* The same from the bytes of a message, which it borrows. It is zeros after a failure. */
int result_parse(struct result *result, struct span bytes, struct err *err);
void change_free(struct change *change);
void result_free(struct result *result);

/* The words with which a failed compile blames a signal or a shortage; else NULL. Only a guess, to
 * decide where to try next: no failure of a compile on a peer is ever reported. */
const char *crash_sign(const struct result *result);
const char *crash_sign_in(struct span messages);
/* Whether a compiler's failure, going by its English messages, comes of its inputs alone. */
bool result_blames_inputs(const struct result *result);
/* Whether one compressed block, or any of a result's, holds `text` or is too large to search. */
bool result_block_may_hold(struct span block, const char *text);
bool result_may_hold(const struct result *result, const char *text);

/* Whether it only writes a file's content, as a compiler does. */
bool change_is_plain(const struct change *change);

/* How the disk compares with a change that is a module. Any other differs. */
enum module_likeness change_compare_module(const struct change *change);

/* Writes the output to descriptors 1 and 2, then makes the changes, with signals held off so that
 * no file is left half written. If it fails, run the command plainly: it has printed nothing,
 * unless a write that looked possible was refused. A path may have three changes: its removal,
 * what takes its place, and if that was moved there a change in place. */
#define RESULT_IN_PART (-2)  /* a failure after which something may remain, or has been printed */
#define RESULT_CONFLICT (-3) /* a failure because a path is no longer as the task found it */
int result_apply(const struct result *result, struct err *err);
