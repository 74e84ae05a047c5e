/* execve. The kernel opens a program's loader and a script's interpreter without a trap. */
#include "toolchain/sandbox/sys.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/word_list.h"
#include "toolchain/fs/elf.h"
#include "toolchain/sandbox/materialize.h"

/* The kernel's own bounds. */
#define SCRIPT_HEAD 256
#define MOST_INTERPRETERS 6

static void read_script_line(int fd, char out[LIMIT_PATH])
{
    char head[SCRIPT_HEAD + 1] = {0};
    if (pread(fd, head, SCRIPT_HEAD, 0) < 2 || !text_starts_with(head, "#!"))
        return;
    char *name = head + 2 + strspn(head + 2, " \t");
    name[strcspn(name, " \t\n")] = '\0';
    text_copy(out, LIMIT_PATH, name);
}

/* Writes what the kernel will open next, or "". Returns whether this is a binary. */
static bool read_interpreter(struct sandbox *sandbox, struct input_entry *program,
                             char out[LIMIT_PATH])
{
    bool is_own = changes_is_dirty(sandbox, program);
    if (program->interpreter && !is_own)
        return text_copy(out, LIMIT_PATH, program->interpreter);
    int fd = materialize_open(sandbox, program, O_RDONLY | O_NONBLOCK);
    bool is_binary = fd >= 0 && elf_is_program(fd);
    if (!is_binary || !elf_interpreter(fd, out))
        out[0] = '\0';
    if (is_binary && !is_own)
        program->interpreter = mem_copy_text(out);
    if (!is_binary)
        read_script_line(fd, out);
    file_close(fd);
    return is_binary;
}

static bool is_compiler_part(const char *name)
{
    return strstr(name, "gcc") || strstr(name, "g++") || word_is_in(name, "cc1* f951 clang* as") ||
           strstr(name, "gfortran") || text_ends_with(name, "-as") ||
           text_ends_with(name, "objcopy");
}

static bool is_compiler_proper(const char *name)
{
    return word_is_in(name, "cc1* lto1 f951 gnat1 go1 d21 rustc clang") ||
           (text_starts_with(name, "clang-") && strspn(name + strlen("clang-"), "0123456789"));
}

static int check_program(struct sandbox *sandbox, const struct input_entry *program)
{
    const struct task *task = &sandbox->run.task;
    if (!task->is_generic && changes_is_dirty(sandbox, program))
        return run_fall_back(sandbox, "it runs %s, which it wrote", program->path);
    if (task->is_generic && task->processor_differs && is_compiler_proper(program->name))
        return run_fall_back(sandbox, "it runs the compiler %s, and the peer has another processor",
                             program->name);
    if (task->is_generic && !changes_is_dirty(sandbox, program) &&
        (program->fact.attrs.special_bits ||
         (program->fact.attrs.has_attributes && !program->fact.attrs.uid) ||
         !(program->fact.attrs.denied & X_OK) != !!(program->fact.mode & S_IXUSR)))
        return run_fall_back(sandbox, "it runs %s, which has special rights", program->path);
    sandbox->is_tainted |= !is_compiler_part(program->name);
    return 0;
}

int sys_exec(struct sandbox *sandbox, struct trap *trap, struct path_arg *path)
{
    struct resolution found;
    access_log_note_exec(&sandbox->run.accesses);
    if (rustc_quirks_check_macros(sandbox))
        return -1;
    for (int depth = 0; depth < MOST_INTERPRETERS && (!depth || path->text[0]); depth++) {
        if (sys_path_resolve(sandbox, trap, path, USE_READ, &found))
            return -1;
        if (found.error || found.kind != FACT_FILE)
            return 0;
        if (check_program(sandbox, found.entry))
            return -1;
        if (read_interpreter(sandbox, found.entry, path->text))
            return path->text[0] ? sys_path_resolve(sandbox, trap, path, USE_READ, &found) : 0;
        /* A script may read any variable, and only a compiler's variables are sent. */
        if (!sandbox->run.task.is_generic)
            return run_fall_back(sandbox, "it runs the script %s", found.entry->path);
    }
    return 0;
}
