/* Guesses the longest compiles of a parallel build, which would hold up its end if they started
 * only when it reaches them. A dry run would take as long as reaching them does. The guess is that
 * the largest sources beside one that is being compiled get the same command. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/word_list.h"
#include "node/predict/sources.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/policy/language.h"

#define MOST_FILES 20000
#define LARGEST_BUILD_FILE (64 * MIB)
/* An outlier is this many times the usual size, and this fraction of a core's share of them all.
 * The same fraction of the cores may be spent on guesses. */
#define OUTLIER_FACTOR 4

struct sibling {
    char *stem;
    uint64_t size;
};

struct siblings {
    VEC(struct sibling) files; /* largest first */
    uint64_t total_size;
};

static int compare_sizes(const void *left, const void *right)
{
    const struct sibling *a = left, *b = right;
    return (a->size < b->size) - (a->size > b->size);
}

static struct siblings list_siblings(const char *source)
{
    struct siblings siblings = {0};
    char *parent = path_parent(source);
    DIR *dir = opendir(parent);
    free(parent);
    if (!dir)
        return siblings;
    for (const struct dirent *entry; siblings.files.count < MOST_FILES && (entry = readdir(dir));) {
        struct stat status;
        if (entry->d_name[0] == '.' ||
            strcmp(language_suffix(entry->d_name), language_suffix(source)) != 0 ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode))
            continue;
        VEC_PUSH(siblings.files, ((struct sibling){language_without_suffix(entry->d_name),
                                                   (uint64_t)status.st_size}));
        siblings.total_size += (uint64_t)status.st_size;
    }
    closedir(dir);
    if (siblings.files.count)
        qsort(siblings.files.items, siblings.files.count, sizeof(struct sibling), compare_sizes);
    return siblings;
}

/* For free(). NULL if the stem is there in another way than as a file's, as in a macro that Kbuild
 * derives from it, since the sibling's word cannot be told then. */
static char *replace_stem(const char *word, const char *from, const char *to)
{
    const char *name = path_name(word), *at = NULL;
    size_t length = strlen(from);
    for (const char *found = name; (found = strstr(found, from)); found++)
        if ((found == name || !isalnum((unsigned char)found[-1])) &&
            !isalnum((unsigned char)found[length]))
            at = found;
    if (!at)
        return mem_copy_text(word);
    return at[length] == '.' ? mem_format("%.*s%s%s", (int)(at - word), word, to, at + length)
                             : NULL;
}

static void send_like(const struct invocation *trigger, const char *from, const char *to, int fd)
{
    struct invocation guess = {trigger->cwd, trigger->program, .assignments = trigger->assignments};
    strings_add(&guess.argv, trigger->argv.items[0]);
    for (char *word; guess.argv.count < trigger->argv.count &&
                     (word = replace_stem(trigger->argv.items[guess.argv.count], from, to));)
        strings_adopt(&guess.argv, word);
    if (guess.argv.count == trigger->argv.count && staleness_of(&guess) == STALENESS_UNBUILT)
        invocation_send(&guess, fd);
    strings_free(&guess.argv);
}

static bool is_build_file(const char *name)
{
    return word_is_in(name, "Makefile* makefile* GNUmakefile Kbuild CMakeLists.txt") ||
           word_is_in(language_suffix(name), ".mk .mak .make .ninja");
}

static bool build_files_mention_mesh(const char *path)
{
    DIR *dir = opendir(path);
    bool is_found = false;
    for (const struct dirent *entry; dir && !is_found && (entry = readdir(dir));) {
        if (!is_build_file(entry->d_name))
            continue;
        struct buf text = {0};
        char *file = path_join(path, entry->d_name);
        is_found =
            file_read(file, LARGEST_BUILD_FILE, &text, NULL) || span_holds(buf_span(&text), "MESH");
        buf_free(&text);
        free(file);
    }
    if (dir)
        closedir(dir);
    return is_found;
}

/* A rule may keep one source off the mesh, with MESH=off or MESH_CACHE=private. */
static bool may_set_variables(const char *cwd, const char *source)
{
    char *dir = mem_copy_text(source);
    bool may_set = build_files_mention_mesh(cwd);
    for (char *slash; !may_set && (slash = strrchr(dir, '/')) && slash != dir;) {
        *slash = '\0';
        may_set = build_files_mention_mesh(dir);
    }
    free(dir);
    return may_set;
}

static bool is_outlier(const struct siblings *siblings, size_t rank, uint32_t cores)
{
    const struct sibling *files = siblings->files.items;
    return siblings->files.count > cores && rank < cores / OUTLIER_FACTOR &&
           files[rank].size > OUTLIER_FACTOR * files[siblings->files.count / 2].size &&
           files[rank].size * cores * OUTLIER_FACTOR > siblings->total_size;
}

void siblings_predict(const struct invocation *trigger, uint32_t cores, int fd)
{
    const char *source = command_source(trigger->argv.items);
    if (!source)
        return;
    char *path = path_join(trigger->cwd, source),
         *stem = language_without_suffix(path_name(source));
    struct siblings siblings = list_siblings(path);
    bool may_guess = is_outlier(&siblings, 0, cores) && !may_set_variables(trigger->cwd, path);
    for (size_t i = 0; may_guess && is_outlier(&siblings, i, cores); i++)
        send_like(trigger, stem, siblings.files.items[i].stem, fd);
    for (size_t i = 0; i < siblings.files.count; i++)
        free(siblings.files.items[i].stem);
    free(siblings.files.items);
    free(stem);
    free(path);
}
