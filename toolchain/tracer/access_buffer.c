/* The tracer's side of preload/access_hooks.c. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/fs/elf.h"
#include "toolchain/tracer/state.h"

#define ENTRY_STEP_NS 100000
#define ENTRY_STEPS 2000

__asm__(".pushsection .rodata\n"
        ".globl access_hooks_so, access_hooks_so_end\n"
        ".hidden access_hooks_so, access_hooks_so_end\n"
        "access_hooks_so: .incbin \"" ACCESS_HOOKS_SO "\"\n"
        "access_hooks_so_end:\n"
        ".popsection");
extern const uint8_t access_hooks_so[], access_hooks_so_end[];

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

/* The library would hide another one's functions, show up in the loader's reports, or count
 * against a limit. */
static bool would_be_noticed(void)
{
    for (char **variable = environ; *variable; variable++)
        if (text_starts_with(*variable, "LD_") &&
            !text_starts_with(*variable, "LD_LIBRARY_PATH=") &&
            !text_starts_with(*variable, "LD_RUN_PATH="))
            return true;
    return !access("/etc/ld.so.preload", F_OK) || is_limited(RLIMIT_FSIZE) || is_limited(RLIMIT_AS);
}

/* A security policy may forbid it, and the loader would then complain. */
static bool can_be_loaded(const char *library)
{
    int fd = open(library, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    close(fd);
    return code != MAP_FAILED && !munmap(code, 1);
}

/* The command reaches the file through this process, and so inherits no descriptor for it. */
void access_buffer_open(struct tracer *tracer)
{
    size_t size = (uintptr_t)access_hooks_so_end - (uintptr_t)access_hooks_so;
    if (!ACCESS_HOOKS_IS_POSSIBLE || size > ACCESS_BUFFER_OFFSET || would_be_noticed())
        return;
    int fd = tracer->library_fd = memfd_create("mesh-accesses", MFD_CLOEXEC);
    text_format(tracer->library, sizeof tracer->library, "/proc/%d/fd/%d", getpid(), fd);
    if (fd < 0 || file_write_fd(fd, span_of(access_hooks_so, size), NULL) ||
        ftruncate(fd, ACCESS_BUFFER_OFFSET + sizeof(struct access_buffer)) ||
        !can_be_loaded(tracer->library))
        return;
    void *buffer = mmap(NULL, sizeof(struct access_buffer), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        ACCESS_BUFFER_OFFSET);
    tracer->buffer = buffer == MAP_FAILED ? NULL : buffer;
}

/* Sanitizers insist on being the first library. */
static bool needs_only_plain_libraries(int fd)
{
    struct strings names = {0};
    bool has_libc = false, has_sanitizer = false;
    elf_libraries(fd, &names);
    for (size_t i = 0; i < names.count; i++) {
        has_libc |= !strcmp(names.items[i], "libc.so.6");
        has_sanitizer |= strstr(names.items[i], "san.so") || strstr(names.items[i], "clang_rt");
    }
    strings_free(&names);
    return has_libc && !has_sanitizer;
}

bool access_buffer_suits(const struct tracer *tracer, const char *program)
{
    char loader[LIMIT_PATH];
    struct stat status;
    if (!tracer->buffer || stat(program, &status) || !S_ISREG(status.st_mode))
        return false;
    int fd = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool suits = elf_is_native(fd) && elf_interpreter(fd, loader) &&
                 text_starts_with(path_name(loader), "ld-linux") && needs_only_plain_libraries(fd);
    close(fd);
    return suits;
}

bool access_buffer_answer(const struct tracer *tracer, struct trap *trap)
{
    const struct seccomp_data *call = &trap->call.data;
    char program[LIMIT_PATH];
    if (call->nr != SYS_faccessat || (int)call->args[2] != ACCESS_HOOKS_ASK)
        return false;
    if (trap_read_text(trap, call->args[1], program) && access_buffer_suits(tracer, program))
        trap_return(trap, 0);
    return true;
}

/* Entries count in order, so one that another process is still writing is waited for. */
static size_t await_size(const struct buffered_access *entry)
{
    for (int step = 0; !entry->size && step < ENTRY_STEPS; step++)
        nanosleep(&(struct timespec){0, ENTRY_STEP_NS}, NULL);
    return entry->size;
}

void access_buffer_drain(struct tracer *tracer)
{
    const struct access_buffer *buffer = tracer->buffer;
    uint64_t end = buffer ? buffer->used : 0;
    if (end > sizeof buffer->entries)
        mark_uncacheable(tracer->accesses, "it used too many paths");
    while (tracer->buffer_read < end && !tracer->accesses->uncacheable[0]) {
        const struct buffered_access *entry = (const void *)&buffer->entries[tracer->buffer_read];
        size_t left = end - tracer->buffer_read;
        size_t size = left > sizeof *entry ? await_size(entry) : 0;
        if (size <= sizeof *entry || size > left || size % _Alignof(struct buffered_access) ||
            !memchr(entry->path, '\0', MIN_OF(size - sizeof *entry, LIMIT_PATH))) {
            mark_uncacheable(tracer->accesses, "the record of its paths is incomplete");
            return;
        }
        record_access_buffered(tracer, entry->path, entry->uses, &entry->seen);
        tracer->buffer_read += size;
    }
}
