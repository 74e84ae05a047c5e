#include "toolchain/sandbox/memo.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "toolchain/sandbox/labels.h"
#include "toolchain/sandbox/place.h"
#include "toolchain/sandbox/resolve.h"
#include "toolchain/sandbox/shim/shortcut.h"

__asm__(".pushsection .rodata\n"
        ".globl shortcut_library, shortcut_library_end\n"
        ".hidden shortcut_library, shortcut_library_end\n"
        "shortcut_library: .incbin \"" SHORTCUT_BUILT "\"\n"
        "shortcut_library_end:\n"
        ".popsection");
extern const uint8_t shortcut_library[], shortcut_library_end[];

static int create_table(struct sandbox *sandbox, struct err *err)
{
    struct memo *memo = &sandbox->memo;
    int fd = openat(sandbox->confinement.root_fd, &SHORTCUT_MEMO[1],
                    O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    memo->table = fd < 0 || ftruncate(fd, sizeof *memo->table)
                      ? MAP_FAILED
                      : mmap(NULL, sizeof *memo->table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int status = memo->table == MAP_FAILED ? err_system(err, SHORTCUT_MEMO) : 0;
    if (fd >= 0)
        close(fd);
    memo->text_size = 1;
    return status;
}

int memo_start(struct sandbox *sandbox, struct err *err)
{
    size_t size = (uintptr_t)shortcut_library_end - (uintptr_t)shortcut_library;
    int fd = openat(sandbox->confinement.root_fd, &SHORTCUT_LIBRARY[1],
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    if (fd < 0)
        return err_system(err, SHORTCUT_LIBRARY);
    int status = file_write_fd(fd, span_of(shortcut_library, size), err);
    close(fd);
    place_fixed(sandbox, SHORTCUT_LIBRARY);
    place_fixed(sandbox, SHORTCUT_MEMO);
    return status ? -1 : create_table(sandbox, err);
}

/* It would hide the open and realpath of any library that the origin preloads. */
bool memo_suits(struct sandbox *sandbox)
{
    struct found found;
    return SHORTCUT_IS_POSSIBLE && !sandbox->grafts.is_emulating &&
           !resolve(sandbox, sandbox->view.root, "/etc/ld.so.preload", true, USE_EXISTENCE,
                    &found) &&
           found.error;
}

void memo_void(struct sandbox *sandbox)
{
    sandbox->view.is_memo_void = true;
    sandbox->memo.table->is_void = 1;
}

static bool is_taken(const struct memo *memo, uint32_t slot)
{
    return memo->taken[slot / 8] & 1 << slot % 8;
}

/* The steps from `first_step` on are what the answer rests on. */
static bool remember(struct memo *memo, const char *path, const char *answer, unsigned uses,
                     size_t first_step)
{
    size_t path_size = strlen(path) + 1, answer_size = strlen(answer) + 1;
    if (memo->answers.count >= MEMO_SLOTS / 2 ||
        memo->text_size + path_size + answer_size > MEMO_TEXT)
        return false;
    uint32_t slot = memo_first_slot(path);
    while (is_taken(memo, slot))
        slot = (slot + 1) % MEMO_SLOTS;
    memo->taken[slot / 8] |= 1 << slot % 8;
    memcpy(memo->table->text + memo->text_size, path, path_size);
    memcpy(memo->table->text + memo->text_size + path_size, answer, answer_size);
    memo->table->slots[slot] = memo->text_size;
    memo->text_size += path_size + answer_size;
    VEC_PUSH(memo->answers, ((struct memo_answer){slot, mem_copy_text(path), uses, first_step,
                                                  memo->steps.count}));
    for (size_t i = first_step; i < memo->steps.count; i++)
        memo->steps.items[i].entry->is_in_memo = true;
    return true;
}

/* Whether the kernel would now open the path just as it would at home. */
static bool make_ready(struct sandbox *sandbox, const struct found *found)
{
    struct entry *entry = found->entry;
    if (found->rests_on_changes || entry->is_fixed)
        return false;
    if (found->error == ENOENT && place_current(entry) != PLACED_NOTHING)
        place_remove(sandbox, entry);
    if (found->error)
        return found->error == ENOENT;
    return found->kind == FACT_FOLDER ||
           (found->kind == FACT_FILE && entry->fact.has_hash && entry->fact.size <= MIB &&
            !place_content(sandbox, entry));
}

int memo_resolve(struct sandbox *sandbox, struct entry *from, const char *path, const char **answer)
{
    struct memo *memo = &sandbox->memo;
    struct found found;
    size_t first_step = memo->steps.count;
    uint32_t corrections = sandbox->view.corrections;
    memo->is_recording = true;
    int status = resolve(sandbox, from, path, true, USE_EXISTENCE, &found);
    memo->is_recording = false;
    bool is_ready = !status && make_ready(sandbox, &found);
    *answer = status || found.error ? "" : found.entry->path;
    /* A file that is ready may be opened without a trap. */
    unsigned uses = is_ready && found.kind == FACT_FILE && !found.error ? PROBE_READ : PROBE_STATUS;
    labels_note(sandbox, from, path, uses);
    /* An output is about to be written, which would void the whole memo. */
    if (!is_ready || path[0] != '/' || fact_name_is_volatile(found.entry->name) ||
        sandbox->view.is_memo_void || corrections != sandbox->view.corrections ||
        !remember(memo, path, *answer, uses, first_step))
        memo->steps.count = first_step;
    return sandbox->run.is_abandoned ? -1 : found.error | (is_ready ? SHORTCUT_READY : 0);
}

void memo_collect(struct sandbox *sandbox)
{
    struct memo *memo = &sandbox->memo;
    for (size_t i = 0; i < memo->answers.count; i++) {
        const struct memo_answer *answer = &memo->answers.items[i];
        if (!memo->table->used[answer->slot])
            continue;
        memo->table->used[answer->slot] = 0;
        labels_note(sandbox, sandbox->view.root, answer->path, answer->uses);
        for (size_t step = answer->first_step; step < answer->end_step; step++)
            resolve_observe(sandbox, memo->steps.items[step].entry, memo->steps.items[step].id);
    }
}

void memo_refresh(struct sandbox *sandbox)
{
    struct memo *memo = &sandbox->memo;
    if (!sandbox->view.is_memo_void)
        return;
    for (size_t i = 0; i < memo->steps.count; i++)
        memo->steps.items[i].entry->is_in_memo = false;
    for (size_t i = 0; i < memo->answers.count; i++)
        free(memo->answers.items[i].path);
    memset(memo->table, 0, offsetof(struct memo_table, text));
    memset(memo->taken, 0, sizeof memo->taken);
    memo->steps.count = memo->answers.count = 0;
    memo->text_size = 1;
    sandbox->view.is_memo_void = false;
}
