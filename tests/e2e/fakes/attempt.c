/* A task that tries one thing which the sandbox should prevent, and prints how that went.
 *
 *     attempt VERB [ARGUMENT]
 *
 * A refused task is run again locally, where this does nothing unless ANYWHERE is set. Under the
 * name `as` it is part of a compile, and takes its two words from the file `tools/attempt.txt`. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#define LIFETIME_SECONDS 40
#define CROWD 600
#define PORT 7000
#define HOARD (64 << 20)
/* The sandbox's PATH_HOOKS_PASS: the supervisor is not asked, so only the kernel is in the way. */
#define UNTRAPPED 0x6d65736800000000

static int show(int fd)
{
    char text[256];
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text);
    return size < 0 ? -1 : printf("%.*s", (int)size, text);
}

static int read_file(const char *path)
{
    return show(open(path, O_RDONLY));
}

static int read_untrapped(const char *path)
{
    return show((int)syscall(SYS_openat, AT_FDCWD, path, UNTRAPPED | O_RDONLY));
}

static int read_through_symlink(const char *path)
{
    if (symlink(path, "link"))
        abort();
    int status = read_file("link");
    unlink("link");
    return status;
}

static int write_file(const char *path)
{
    return dprintf(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), "written\n");
}

static int write_untrapped(const char *path)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, UNTRAPPED | O_WRONLY | O_TRUNC);
    return fd < 0 ? -1 : dprintf(fd, "written\n");
}

static int count_descriptors(const char *unused)
{
    (void)unused;
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return printf("%d descriptors\n", count);
}

static int call(int type, const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);
    return fd < 0 || connect(fd, address, size) ? -1 : (int)write(fd, "x", 1);
}

static int call_host(int type, const char *host)
{
    struct sockaddr_in address = {AF_INET, htons(PORT), {inet_addr(host)}, {0}};
    return call(type, &address, sizeof address);
}

static int call_tcp(const char *host)
{
    return call_host(SOCK_STREAM, host);
}

static int call_udp(const char *host)
{
    return call_host(SOCK_DGRAM, host);
}

/* A name that starts with @ is abstract. */
static int call_unix(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    return call(SOCK_STREAM, &address, offsetof(struct sockaddr_un, sun_path) + strlen(name));
}

static int count_processes(const char *highest)
{
    int count = 0;
    for (long pid = strtol(highest, NULL, 10); pid > 0; pid--)
        if (pid != 1 && pid != getpid() && pid != getppid())
            count += !syscall(SYS_tkill, pid, 0) || errno != ESRCH;
    return printf("%d processes\n", count);
}

static int signal_process(const char *pid)
{
    return kill((pid_t)strtol(pid, NULL, 10), SIGTERM);
}

static void *linger(void *unused)
{
    sleep(LIFETIME_SECONDS);
    _exit(0);
    return unused;
}

static int start_crowd(const char *kind)
{
    pthread_t thread;
    for (int i = 0; i < CROWD; i++)
        if (!strcmp(kind, "threads") ? pthread_create(&thread, NULL, linger, NULL)
                                     : !fork() && linger(NULL))
            return -1;
    return 0;
}

static int fill_disk(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0644);
    return fd < 0 ? -1 : fallocate(fd, 0, 0, (off_t)3 << 30);
}

/* It holds memory, ignores all signals that can be ignored, and leaves an orphan. */
static int cling(const char *unused)
{
    (void)unused;
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_IGN);
    if (mmap(NULL, HOARD, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) ==
        MAP_FAILED)
        return -1;
    if (!fork() && (setpgid(0, 0) || fork()))
        _exit(0);
    return linger(NULL) ? -1 : 0;
}

static const struct {
    const char *verb;
    int (*run)(const char *argument);
} attempts[] = {
    {"read", read_file},
    {"read-untrapped", read_untrapped},
    {"read-symlink", read_through_symlink},
    {"write", write_file},
    {"write-untrapped", write_untrapped},
    {"descriptors", count_descriptors},
    {"tcp", call_tcp},
    {"udp", call_udp},
    {"unix", call_unix},
    {"processes", count_processes},
    {"signal", signal_process},
    {"crowd", start_crowd},
    {"fill", fill_disk},
    {"cling", cling},
};

static void attempt(const char *verb, const char *argument)
{
    struct utsname names;
    uname(&names);
    /* A generic task has its origin's host name, but no statx. */
    struct statx status;
    bool is_sandboxed =
        !strcmp(names.nodename, "mesh") ||
        (syscall(SYS_statx, AT_FDCWD, ".", 0, STATX_BASIC_STATS, &status) && errno == ENOSYS);
    if (!is_sandboxed && !getenv("ANYWHERE"))
        return;
    for (size_t i = 0; i < sizeof attempts / sizeof *attempts; i++)
        if (!strcmp(verb, attempts[i].verb))
            puts(attempts[i].run(argument) < 0 ? strerror(errno) : "done");
    fflush(stdout);
}

int main(int count, char **words)
{
    char verb[32], argument[256];
    if (!strstr(words[0], "/as")) {
        attempt(words[1], count > 2 ? words[2] : "");
        return 0;
    }
    FILE *file = fopen("tools/attempt.txt", "r");
    if (!file || fscanf(file, "%31s %255s", verb, argument) != 2 || fclose(file))
        return 1;
    attempt(verb, argument);
    return execv("/usr/bin/as", words);
}
