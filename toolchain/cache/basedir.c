#include "toolchain/cache/basedir.h"

#include <elf.h>
#include <endian.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/cache/portable_options.h"
#include "toolchain/cache/relocate.h"

/* The linker puts this at the program's own header. */
extern const ElfW(Ehdr) __ehdr_start; /* NOLINT(*-reserved-identifier,cert-dcl*) */

/* PATH and HOME only say where to look, for the assembler and for terminfo. */
static const char never_keyed[] = "PATH PWD HOME ";
static const char for_display_alone[] = "TERM* COLORTERM COLUMNS NO_COLOR GCC_COLORS GCC_URLS ";

/* The compiler searches these unasked, and a map of any start of them would rename its headers. */
static const char *const system_dirs[] = {"/usr/include/", "/usr/local/include/", "/usr/lib/",
                                          "/usr/lib64/", "/usr/bin/"};

static bool variable_is_in(const char *list, const char *entry)
{
    return harmless_list_has(list, entry, strcspn(entry, "="));
}

bool footing_is_keyed(const char *entry)
{
    return !variable_is_in(never_keyed, entry) && !variable_is_in(for_display_alone, entry);
}

/* Whether ".." takes a path above the directory that it starts from. */
static bool climbs_out(const char *path)
{
    for (size_t depth = 0, length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && text_starts_with(path, "..")) {
            if (!depth--)
                return true;
        } else if (length != 1 || *path != '.') {
            depth++;
        }
    }
    return false;
}

/* What follows the root in a path that lies inside it and names it once; else NULL. */
static const char *past_root(const char *path, const char *root)
{
    if (!text_starts_with(path, root))
        return NULL;
    const char *rest = path + strlen(root);
    return (!*rest || *rest == '/') && !climbs_out(rest) && !strstr(rest, root) ? rest : NULL;
}

bool footing_root_is_plain(const struct footing *footing)
{
    return relocate_can_spell(footing->terms->root);
}

static void judge_text(struct footing *footing, const char *text)
{
    footing->is_tied |= strstr(text, footing->terms->root) != NULL;
}

bool footing_judge_path(struct footing *footing, const char *path)
{
    if (footing->has_map && past_root(path, footing->terms->root) &&
        footing_root_is_plain(footing)) {
        footing->names_root = true;
        return true;
    }
    judge_text(footing, path);
    return false;
}

/* gcc and clang split a map at different equals signs, so there must be one only. */
static char *mapped_dir(const struct word *word)
{
    const char *equals = strchr(word->value, '=');
    if (!equals || strchr(equals + 1, '='))
        return NULL;
    return mem_copy_bytes(word->value, (size_t)(equals - word->value));
}

static bool is_root_map(const struct word *word, const char *root)
{
    if (word->kind != WORD_MAP || strcmp(word->name, "-ffile-prefix-map=") != 0)
        return false;
    char *old = mapped_dir(word);
    bool is_root = old && !strcmp(old, root);
    free(old);
    return is_root;
}

static void judge_map(struct footing *footing, const struct word *word)
{
    const char *root = footing->terms->root;
    char *old = mapped_dir(word);
    if (old && footing->has_map && past_root(old, root))
        judge_text(footing, word->value + strlen(old));
    else if (old && !text_starts_with(root, old))
        judge_text(footing, word->value);
    else
        footing->is_tied = true;
    free(old);
}

/* gcc respells a system header's path as the real one if that is shorter, which depends on the
 * root's length unless both spellings hold the root or neither does. */
static void judge_system_dir(struct footing *footing, const char *dir)
{
    footing->is_tied |= footing->terms->family != COMPILER_CLANG && dir[0] != '/';
}

void footing_judge_word(struct footing *footing, const struct word *word)
{
    if (word->kind == WORD_UNKNOWN) {
        footing->is_tied = true;
    } else if (word->kind == WORD_MAP) {
        judge_map(footing, word);
    } else if (word_is_path(word)) {
        bool is_inside = footing_judge_path(footing, word->value);
        /* The object names its .dwo file, unmapped. */
        if (word->kind == WORD_OBJECT && is_inside)
            footing->is_tied |= words_have(&footing->words, WORD_DEBUG, "-gsplit-dwarf");
    } else {
        judge_text(footing, word->name);
        judge_text(footing, word->value);
    }
    if (word->kind == WORD_SYSROOT || !strcmp(word->name, "-isystem") ||
        !strcmp(word->name, "-idirafter"))
        judge_system_dir(footing, word->value);
}

static void judge_variable(struct footing *footing, const char *entry)
{
    const char *value = strchr(entry, '=');
    footing->is_tied |= !value || !harmless_variable(entry);
    judge_text(footing, entry);
    if (!value || !value[1] ||
        !memmem(entry, (size_t)(value - entry), "INCLUDE", strlen("INCLUDE")))
        return;
    for (; value; value = strchr(value + 1, ':'))
        judge_system_dir(footing, value + 1);
}

/* PWD, if the result may name the working directory and PWD may be another name for it. A directory
 * above it, as `make -C` leaves behind, cannot be one. */
static const char *telling_pwd(const struct footing *footing)
{
    const struct words *words = &footing->words;
    const char *pwd = strings_value(&footing->task->env, "PWD");
    if (!pwd || pwd[0] != '/' || (path_is_clean(pwd) && path_is_within(footing->task->cwd, pwd)))
        return NULL;
    bool may_show = words->has_assembly || words_have(words, WORD_DEBUG, NULL) ||
                    words_have(words, WORD_UNKNOWN, NULL);
    for (size_t i = 0; i < footing->task->env.count; i++) {
        const char *entry = footing->task->env.items[i];
        may_show |= footing_is_keyed(entry) && !harmless_variable(entry);
    }
    return may_show ? pwd : NULL;
}

static void judge_dirs(struct footing *footing)
{
    const char *root = footing->terms->root, *cwd = footing->task->cwd;
    if (!path_is_within(cwd, root))
        judge_text(footing, cwd);
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        footing->is_tied |=
            text_starts_with(system_dirs[i], root) || text_starts_with(root, system_dirs[i]);
    footing->is_tied |= telling_pwd(footing) != NULL;
}

/* In a dependency file one target with a space in it looks like two, but is never broken. */
static bool has_unclear_targets(const struct footing *footing)
{
    bool has_space = false, has_root = false;
    for (size_t i = 0; i < footing->words.list.count; i++) {
        const struct word *word = &footing->words.list.items[i];
        if (word->kind == WORD_TARGET) {
            has_space |= strpbrk(word->value, " \t\n") != NULL;
            has_root |= strstr(word->value, footing->terms->root) != NULL;
        }
    }
    return has_space && has_root;
}

void footing_start(struct footing *footing, const struct task *task, const struct terms *terms)
{
    *footing = (struct footing){.task = task, .terms = terms};
    struct words *words = &footing->words;
    words_read(words, &task->argv);
    for (size_t i = 0; i < words->list.count; i++)
        footing->has_map |= is_root_map(&words->list.items[i], terms->root);
    /* clang's assembler and older gcc's ignore the map. */
    if (words_have(words, WORD_DEBUG, NULL) && (!footing->has_map || words->has_assembly))
        footing->is_tied = true;
    footing->is_tied |= terms->family == COMPILER_UNKNOWN || has_unclear_targets(footing);
    judge_dirs(footing);
    footing_judge_path(footing, task->program);
    if (task->argv.count)
        footing_judge_path(footing, task->argv.items[0]);
    for (size_t i = 0; i < task->env.count; i++)
        if (footing_is_keyed(task->env.items[i]))
            judge_variable(footing, task->env.items[i]);
}

void footing_free(struct footing *footing)
{
    words_free(&footing->words);
}

bool footing_may_name_lambdas(const struct footing *footing)
{
    return footing->terms->family == COMPILER_CLANG && footing->words.has_cxx &&
           footing->names_root;
}

bool footing_sanitizer_names_root(const struct footing *footing)
{
    return footing->names_root && words_have(&footing->words, WORD_SANITIZER, NULL);
}

void footing_hash_number(struct hasher *hasher, uint64_t number)
{
    uint64_t bytes = htole64(number);
    hasher_add(hasher, span_of(&bytes, sizeof bytes));
}

/* In a portable key, a path that begins with the root has been judged to lie inside it. */
static void hash_path(const struct footing *footing, const char *path, struct hasher *hasher)
{
    bool is_cut = !footing->is_tied && text_starts_with(path, footing->terms->root);
    footing_hash_number(hasher, is_cut);
    hasher_add_field(hasher, span_of_text(path + (is_cut ? strlen(footing->terms->root) : 0)));
}

void footing_hash_value(const struct footing *footing, const struct word *word,
                        struct hasher *hasher)
{
    if (word_is_path(word) || word->kind == WORD_MAP)
        hash_path(footing, word->value, hasher);
    else
        hasher_add_field(hasher, span_of_text(word->value));
}

/* By name alone: of two that share one, the first counts, so they keep their order. */
static int compare_variables(const void *left, const void *right)
{
    char *const *a = *(char *const *const *)left, *const *b = *(char *const *const *)right;
    size_t a_length = strcspn(*a, "="), b_length = strcspn(*b, "=");
    int order = memcmp(*a, *b, MIN_OF(a_length, b_length));
    if (order)
        return order;
    if (a_length != b_length)
        return a_length < b_length ? -1 : 1;
    return (a > b) - (a < b);
}

void footing_hash_variables(const struct task *task, bool for_display, struct hasher *hasher)
{
    VEC(char **) chosen = {0};
    for (size_t i = 0; i < task->env.count; i++) {
        char **entry = &task->env.items[i];
        if (for_display ? variable_is_in(for_display_alone, *entry) : footing_is_keyed(*entry))
            VEC_PUSH(chosen, entry);
    }
    if (chosen.count)
        qsort((void *)chosen.items, chosen.count, sizeof *chosen.items, compare_variables);
    footing_hash_number(hasher, chosen.count);
    for (size_t i = 0; i < chosen.count; i++)
        hasher_add_field(hasher, span_of_text(*chosen.items[i]));
    free((void *)chosen.items);
}

void footing_hash_start(const struct footing *footing, const char *tag, struct hasher *hasher)
{
    const struct task *task = footing->task;
    const struct terms *terms = footing->terms;
    const char *pwd = telling_pwd(footing);
    hasher_start(hasher);
    hasher_add_field(hasher, span_of_text(tag));
    footing_hash_number(hasher, __ehdr_start.e_machine);
    footing_hash_number(hasher, __ehdr_start.e_ident[EI_CLASS]);
    footing_hash_number(hasher, __ehdr_start.e_ident[EI_DATA]);
    footing_hash_number(hasher, terms->family);
    footing_hash_number(hasher, terms->clock_is_fixed);
    footing_hash_number(hasher, terms->processor);
    hasher_add(hasher, span_of(&terms->sources, sizeof terms->sources));
    hasher_add_field(hasher, span_of_text(footing->is_tied ? terms->root : ""));
    hash_path(footing, task->cwd, hasher);
    hasher_add_field(hasher, span_of_text(pwd ? pwd : ""));
    hash_path(footing, task->program, hasher);
    hash_path(footing, task->argv.count ? task->argv.items[0] : "", hasher);
    footing_hash_variables(task, false, hasher);
}

struct recipe footing_finish(const struct footing *footing, struct hasher *hasher)
{
    return (struct recipe){.key = hasher_finish(hasher),
                           .is_portable = !footing->is_tied,
                           .maps_root = !footing->is_tied && footing->has_map};
}
