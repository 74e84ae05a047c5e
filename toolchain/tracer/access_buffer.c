#include "toolchain/tracer/access_buffer.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/fs/elf.h"
#include "toolchain/tracer/record_access.h"

#define ENTRY_STEP_NS 100000
#define ENTRY_STEPS 2000

__asm__(".pushsection .rodata\n"
        ".globl journal_library, journal_library_end\n"
        ".hidden journal_library, journal_library_end\n"
        "journal_library: .incbin \"" JOURNAL_BUILT "\"\n"
        "journal_library_end:\n"
        ".popsection");
extern const uint8_t journal_library[], journal_library_end[];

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
void preload_open(struct witness *witness)
{
    size_t size = (uintptr_t)journal_library_end - (uintptr_t)journal_library;
    if (!JOURNAL_IS_POSSIBLE || size > JOURNAL_OFFSET || would_be_noticed())
        return;
    int fd = witness->library_fd = memfd_create("mesh-journal", MFD_CLOEXEC);
    text_format(witness->library, sizeof witness->library, "/proc/%d/fd/%d", getpid(), fd);
    if (fd < 0 || file_write_fd(fd, span_of(journal_library, size), NULL) ||
        ftruncate(fd, JOURNAL_OFFSET + sizeof(struct journal)) || !can_be_loaded(witness->library))
        return;
    void *journal =
        mmap(NULL, sizeof(struct journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd, JOURNAL_OFFSET);
    witness->journal = journal == MAP_FAILED ? NULL : journal;
}

void preload_close(struct witness *witness)
{
    if (witness->journal)
        munmap(witness->journal, sizeof *witness->journal);
    if (witness->library_fd >= 0)
        close(witness->library_fd);
}

bool preload_is_native(int fd)
{
    ElfW(Ehdr) theirs, ours;
    memcpy(&ours, journal_library, sizeof ours);
    return pread(fd, &theirs, sizeof theirs, 0) == sizeof theirs &&
           !memcmp(theirs.e_ident, ours.e_ident, EI_VERSION) && theirs.e_machine == ours.e_machine;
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

bool preload_suits(const struct witness *witness, const char *program)
{
    char loader[LIMIT_PATH];
    struct stat status;
    if (!witness->journal || stat(program, &status) || !S_ISREG(status.st_mode))
        return false;
    int fd = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool suits = preload_is_native(fd) && elf_interpreter(fd, loader) &&
                 text_starts_with(path_name(loader), "ld-linux") && needs_only_plain_libraries(fd);
    close(fd);
    return suits;
}

bool preload_answer(const struct witness *witness, struct trap *trap)
{
    const struct seccomp_data *call = &trap->call.data;
    char program[LIMIT_PATH];
    if (call->nr != SYS_faccessat || (int)call->args[2] != JOURNAL_ASK)
        return false;
    if (trap_read_text(trap, call->args[1], program) && preload_suits(witness, program))
        trap_return(trap, 0);
    return true;
}

/* Entries count in order, so one that another process is still writing is waited for. */
static size_t await_size(const struct journal_entry *entry)
{
    for (int step = 0; !entry->size && step < ENTRY_STEPS; step++)
        nanosleep(&(struct timespec){0, ENTRY_STEP_NS}, NULL);
    return entry->size;
}

void preload_drain(struct witness *witness)
{
    const struct journal *journal = witness->journal;
    uint64_t end = journal ? journal->used : 0;
    if (end > sizeof journal->entries)
        trace_spoil(witness->trace, "it used too many paths");
    while (witness->journal_read < end && !witness->trace->flaw[0]) {
        const struct journal_entry *entry = (const void *)&journal->entries[witness->journal_read];
        size_t room = end - witness->journal_read;
        size_t size = room > sizeof *entry ? await_size(entry) : 0;
        if (size <= sizeof *entry || size > room || size % _Alignof(struct journal_entry) ||
            !memchr(entry->path, '\0', MIN_OF(size - sizeof *entry, LIMIT_PATH))) {
            trace_spoil(witness->trace, "the record of its paths is incomplete");
            return;
        }
        probes_adopt(witness, entry->path, entry->uses, &entry->seen);
        witness->journal_read += size;
    }
}
