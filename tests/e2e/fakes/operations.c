/* Runs a program of random_programs.py, and writes each call's result or errno to a trace.
 *
 *     operations PROGRAM TRACE
 *
 * A line is a name and its arguments. Descriptors are held in numbered slots, of which the first
 * three start as the standard streams. A path that starts with @ is absolute, from the first
 * working directory. Nothing is traced that could differ between two plain runs. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SLOTS 10
#define MOST_LINES 256
#define MOST_WORDS 8
#define TRACE_FD 100
#define SHOWN_BYTES 16
#define RECENT 1600000000 /* a later time comes from the clock */
#define STATUS_BROKEN 99

static int slots[SLOTS] = {0, 1, 2, -1, -1, -1, -1, -1, -1, -1};
static char *lines[MOST_LINES];
static int line_count, current;
static char *words[MOST_WORDS];
static char top[PATH_MAX];
static char data[16384];
static char detail[1024];
static volatile sig_atomic_t caught[NSIG];

static _Noreturn void die(const char *what)
{
    perror(what);
    _exit(STATUS_BROKEN);
}

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
    size_t used = strlen(detail);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail + used, sizeof detail - used, format, arguments);
    va_end(arguments);
}

static long note_bytes(const char *bytes, long size)
{
    unsigned hash = 0;
    note(" ");
    for (long i = 0; i < size; i++) {
        hash = hash * 31 + (unsigned char)bytes[i];
        if (i < SHOWN_BYTES)
            note("%c", bytes[i] > ' ' && bytes[i] <= '~' ? bytes[i] : '.');
    }
    if (size > 0)
        note(" hash=%x", hash);
    return size;
}

/* Arguments */

static const char *word(int index)
{
    if (!words[index])
        die("an argument is missing");
    return words[index];
}

static long number(int index)
{
    return strtol(word(index), NULL, 0);
}

static int integer(int index)
{
    return (int)number(index);
}

static int *slot(int index)
{
    return &slots[(unsigned)integer(index) % SLOTS];
}

static int fd(int index)
{
    return strcmp(word(index), "cwd") ? *slot(index) : AT_FDCWD;
}

static const char *path(int index)
{
    static char absolute[MOST_WORDS][2 * PATH_MAX];
    if (word(index)[0] != '@')
        return word(index);
    snprintf(absolute[index], sizeof absolute[index], "%s/%s", top, word(index) + 1);
    return absolute[index];
}

/* Each line writes other bytes, so that a file shows which write reached it. */
static const char *letters(void)
{
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)('A' + (current + i / 3) % 26);
    return data;
}

static struct timespec *times(int index)
{
    static struct timespec both[2];
    both[0] = both[1] = (struct timespec){number(index), number(index + 1)};
    return both;
}

/* Files and descriptors */

static long keep(int descriptor)
{
    if (descriptor >= 0)
        *slot(1) = descriptor;
    return descriptor;
}

static long close_slot(void)
{
    int descriptor = fd(1);
    *slot(1) = -1;
    return close(descriptor);
}

static long make_pipe(void)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK))
        return -1;
    *slot(1) = ends[0];
    *slot(2) = ends[1];
    return ends[0];
}

static long note_status(int result, const struct stat *status)
{
    if (result)
        return result;
    note(" mode=%o owner=%u:%u links=%lu", status->st_mode, status->st_uid, status->st_gid,
         (unsigned long)status->st_nlink);
    if (!S_ISDIR(status->st_mode))
        note(" size=%ld blocks=%ld", (long)status->st_size, (long)status->st_blocks);
    if (!S_ISCHR(status->st_mode) && status->st_mtime < RECENT)
        note(" mtime=%ld.%09ld", (long)status->st_mtime, status->st_mtim.tv_nsec);
    return 0;
}

static long is_same_file(void)
{
    struct stat opened, named;
    if (fstat(fd(1), &opened) || stat(path(2), &named))
        return -1;
    return opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static long list(void)
{
    struct dirent **entries;
    int count = scandirat(fd(1), path(2), &entries, NULL, alphasort);
    if (count < 0)
        return -1;
    for (int i = 0; i < count; i++) {
        note(" %s:%d", entries[i]->d_name, entries[i]->d_type);
        free(entries[i]);
    }
    free((void *)entries);
    return count;
}

static long note_cwd(void)
{
    if (!getcwd(data, sizeof data))
        return -1;
    note(" %s", data);
    return 0;
}

/* Sparse files are left alone: on tmpfs even reading a mapped hole fills it. */
static long map(void)
{
    struct stat status;
    if (fstat(fd(1), &status))
        return -1;
    if (!S_ISREG(status.st_mode) || !status.st_size || status.st_blocks * 512 < status.st_size)
        return 0;
    char *bytes = mmap(NULL, status.st_size, integer(2), integer(3), fd(1), 0);
    if (bytes == MAP_FAILED)
        return -1;
    if (integer(2) & PROT_WRITE)
        bytes[status.st_size / 2] = letters()[0];
    note_bytes(bytes, status.st_size);
    munmap(bytes, status.st_size);
    return status.st_size;
}

/* Processes */

static void count_signal(int signal_number)
{
    caught[signal_number]++;
}

/* Without SA_RESTART, as in dash. */
static int handle(int signal_number, void (*handler)(int))
{
    return sigaction(signal_number, &(struct sigaction){.sa_handler = handler}, NULL);
}

static long note_signal(void)
{
    struct sigaction action;
    sigset_t mask;
    if (sigaction(integer(1), NULL, &action) || sigprocmask(SIG_BLOCK, NULL, &mask))
        return -1;
    note(" ignored=%d blocked=%d", action.sa_handler == SIG_IGN, sigismember(&mask, integer(1)));
    return caught[integer(1) % NSIG];
}

static long limit(bool is_set)
{
    struct rlimit values;
    if (getrlimit(integer(1), &values))
        return -1;
    note(" soft=%ld hard=%ld", (long)values.rlim_cur, (long)values.rlim_max);
    if (!is_set)
        return 0;
    values.rlim_cur = number(2);
    return setrlimit(integer(1), &values);
}

static long await(pid_t child)
{
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return -1;
    return status;
}

static void run(int first, int end);

/* The child runs the next lines while its parent waits, so their order is fixed. */
static long fork_lines(void)
{
    int count = integer(1);
    pid_t child = fork();
    if (!child) {
        run(current + 1, current + 1 + count);
        _exit(0);
    }
    return child < 0 ? -1 : await(child);
}

/* A second signal ends a child that survives the first. Linux settles the status when the first
 * fatal one is sent, unless it is blocked. */
static long kill_child(void)
{
    pid_t child = fork();
    if (!child)
        for (;;)
            pause();
    if (child < 0 || kill(child, integer(1)) || kill(child, SIGKILL))
        return -1;
    return await(child);
}

/* Signals arrive during the next lines, none of which blocks in a plain run. */
static long interrupt(void)
{
    atomic_bool *is_ready =
        mmap(NULL, sizeof *is_ready, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is_ready == MAP_FAILED || handle(SIGURG, count_signal) || handle(SIGCHLD, count_signal))
        return -1;
    pid_t parent = getpid(), child = fork();
    if (!child) {
        /* It must not keep a pipe open. */
        for (int descriptor = 0; descriptor <= TRACE_FD; descriptor++)
            close(descriptor);
        *is_ready = true;
        for (int i = 0; i < integer(1); i++) {
            usleep(50);
            kill(parent, SIGURG);
        }
        _exit(0);
    }
    while (child > 0 && !*is_ready)
        usleep(50);
    return child < 0 ? -1 : 0;
}

static void reap_children(void)
{
    while (wait(NULL) > 0 || errno == EINTR)
        ;
}

static _Noreturn long end(void)
{
    reap_children();
    _exit(integer(1));
}

static long signal_self(void)
{
    reap_children();
    return kill(getpid(), integer(1));
}

#define OPERATION(name, call)                                                                      \
    if (!strcmp(word(0), name))                                                                    \
    return call

static long perform(void)
{
    struct stat status = {0};
    OPERATION("open", keep(open(path(2), integer(3), integer(4))));
    OPERATION("openat", keep(openat(fd(2), path(3), integer(4), integer(5))));
    OPERATION("close", close_slot());
    OPERATION("dup", keep(dup(fd(2))));
    OPERATION("dup2", dup2(fd(2), fd(1)));
    OPERATION("pipe", make_pipe());
    OPERATION("fcntl", fcntl(fd(1), integer(2), integer(3)));
    OPERATION("isatty", isatty(fd(1)) ? 1 : -1);
    OPERATION("read", note_bytes(data, read(fd(1), data, number(2))));
    OPERATION("pread", note_bytes(data, pread(fd(1), data, number(2), number(3))));
    OPERATION("write", write(fd(1), letters(), number(2)));
    OPERATION("pwrite", pwrite(fd(1), letters(), number(2), number(3)));
    OPERATION("lseek", lseek(fd(1), number(2), integer(3)));
    OPERATION("ftruncate", ftruncate(fd(1), number(2)));
    OPERATION("truncate", truncate(path(1), number(2)));
    OPERATION("fsync", fsync(fd(1)));
    OPERATION("mmap", map());

    OPERATION("stat", note_status(stat(path(1), &status), &status));
    OPERATION("lstat", note_status(lstat(path(1), &status), &status));
    OPERATION("fstat", note_status(fstat(fd(1), &status), &status));
    OPERATION("fstatat", note_status(fstatat(fd(1), path(2), &status, integer(3)), &status));
    OPERATION("same", is_same_file());
    OPERATION("access", access(path(1), integer(2)));
    OPERATION("faccessat", faccessat(fd(1), path(2), integer(3), integer(4)));
    OPERATION("readlink", note_bytes(data, readlink(path(1), data, number(2))));
    OPERATION("readlinkat", note_bytes(data, readlinkat(fd(1), path(2), data, number(3))));
    OPERATION("list", list());

    OPERATION("rename", rename(path(1), path(2)));
    OPERATION("renameat", renameat2(fd(1), path(2), fd(3), path(4), integer(5)));
    OPERATION("unlink", unlink(path(1)));
    OPERATION("unlinkat", unlinkat(fd(1), path(2), integer(3)));
    OPERATION("rmdir", rmdir(path(1)));
    OPERATION("mkdir", mkdir(path(1), integer(2)));
    OPERATION("mkdirat", mkdirat(fd(1), path(2), integer(3)));
    OPERATION("symlink", symlink(path(1), path(2)));
    OPERATION("symlinkat", symlinkat(path(1), fd(2), path(3)));
    OPERATION("link", link(path(1), path(2)));
    OPERATION("chmod", chmod(path(1), integer(2)));
    OPERATION("fchmod", fchmod(fd(1), integer(2)));
    OPERATION("fchmodat", fchmodat(fd(1), path(2), integer(3), 0));
    OPERATION("utimensat", utimensat(fd(1), path(2), times(3), integer(5)));
    OPERATION("futimens", futimens(fd(1), times(2)));
    OPERATION("setxattr", setxattr(path(1), word(2), letters(), 4, 0));
    OPERATION("getxattr", note_bytes(data, getxattr(path(1), word(2), data, sizeof data)));
    OPERATION("removexattr", removexattr(path(1), word(2)));
    OPERATION("flock", flock(fd(1), LOCK_SH | LOCK_NB));

    OPERATION("chdir", chdir(path(1)));
    OPERATION("fchdir", fchdir(fd(1)));
    OPERATION("getcwd", note_cwd());
    OPERATION("umask", umask(integer(1)));
    OPERATION("getrlimit", limit(false));
    OPERATION("setrlimit", limit(true));
    OPERATION("handle", handle(integer(1), count_signal));
    OPERATION("ignore", handle(integer(1), SIG_IGN));
    OPERATION("signal", note_signal());
    OPERATION("raise", signal_self());
    OPERATION("fork", fork_lines());
    OPERATION("kill", kill_child());
    OPERATION("interrupt", interrupt());
    OPERATION("exit", end());
    die(word(0));
}

static void run(int first, int end)
{
    for (current = first; current < end && current < line_count; current++) {
        char *rest = lines[current];
        for (int i = 0; i < MOST_WORDS; i++)
            words[i] = strsep(&rest, " ");
        detail[0] = '\0';
        long result = perform();
        int error = result < 0 ? errno : 0;
        int size = snprintf(data, sizeof data, "%d %s = %ld errno=%d%s\n", current + 1, word(0),
                            result, error, detail);
        if (write(TRACE_FD, data, size) != size)
            die("the trace");
        if (!strcmp(word(0), "fork"))
            current += integer(1);
    }
    reap_children();
}

int main(int count, char **arguments)
{
    static char program[MOST_LINES * 80];
    int file = count == 3 ? open(arguments[1], O_RDONLY) : -1;
    if (file < 0 || read(file, program, sizeof program - 1) < 0 || close(file))
        die("the program");
    file = open(arguments[2], O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (file < 0 || dup2(file, TRACE_FD) < 0 || close(file))
        die("the trace");
    /* By default SIGXFSZ would dump core. */
    if (!getcwd(top, sizeof top) || handle(SIGXFSZ, count_signal))
        die("starting");
    for (char *rest = program; rest && line_count < MOST_LINES;)
        lines[line_count++] = strsep(&rest, "\n");
    run(0, line_count);
    return 0;
}
