/* The cache key of a rustc command. The variables that rustc and its macros read are not here but
 * in the manifest, since only a run shows which they are. */
#include <stdlib.h>
#include <string.h>

#include "base/word_list.h"
#include "toolchain/cache/basedir.h"
#include "toolchain/cache/path_maps.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/fs/elf.h"

/* The package, and what code generation, the loader and a linker read, which no trace shows. */
static const char keyed_variables[] =
    "CARGO_PKG_* CARGO_CRATE_NAME RUSTC_* SOURCE_DATE_EPOCH SDKROOT LIBRARY_PATH LPATH LD_RUN_PATH "
    "LDEMULATION GNUTARGET GCC_EXEC_PREFIX COMPILER_PATH COLLECT_* CCC_* LLD_* MOLD_* "
    "ELF_PACKAGE_METADATA POSIXLY_CORRECT";

static void hash_path(const struct strings *maps, const char *path, struct hasher *hasher)
{
    const char *rest;
    key_hash_number(hasher, (uint64_t)path_maps_find(maps, path, &rest));
    hasher_add_field(hasher, span_of_text(rest));
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void hash_variables(const struct task *task, const struct strings *maps,
                           struct hasher *hasher)
{
    struct strings chosen = {0};
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i];
        if (word_part_is_in(entry, strcspn(entry, "="), keyed_variables) &&
            !text_starts_with(entry, "RUSTC_WRAPPER="))
            strings_add(&chosen, entry);
    }
    if (chosen.count)
        qsort((void *)chosen.items, chosen.count, sizeof *chosen.items, compare_entries);
    key_hash_number(hasher, chosen.count);
    for (size_t i = 0; i < chosen.count; i++)
        hasher_add_field(hasher, span_of_text(chosen.items[i]));
    strings_free(&chosen);

    const char *libraries = strings_value(&task->env, "LD_LIBRARY_PATH");
    char *copy = libraries ? mem_copy_text(libraries) : NULL;
    for (char *rest = copy; rest;)
        hash_path(maps, strsep(&rest, ":"), hasher);
    free(copy);
}

static void hash_arg(const struct strings *maps, const struct rustc_arg *arg, struct hasher *hasher)
{
    const char *equals = strrchr(arg->value, '=');
    hasher_add_field(hasher, span_of_text(arg->name ? arg->name : "?"));
    if (maps->count && equals && rustc_arg_is(arg, "--remap-path-prefix")) {
        hasher_add_field(hasher, span_of_text(equals));
    } else if (arg->path) {
        hasher_add_field(hasher, span_of(arg->value, (size_t)(arg->path - arg->value)));
        hash_path(maps, arg->path, hasher);
    } else {
        hasher_add_field(hasher, span_of_text(arg->value));
    }
}

struct cache_key cache_key_rustc(const struct task *task, const struct cache_params *params)
{
    struct strings maps = {0};
    struct hasher hasher;
    struct rustc_arg arg;
    path_maps_of(task, &maps);
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh rustc recipe 1"));
    key_hash_number(&hasher, elf_own_target().machine);
    key_hash_number(&hasher, params->processor);
    key_hash_number(&hasher, params->clock_is_fixed);
    hasher_add(&hasher, span_of(&params->sources, sizeof params->sources));
    key_hash_number(&hasher, maps.count);
    hash_path(&maps, task->cwd, &hasher);
    hash_path(&maps, task->program, &hasher);
    for (size_t at = 0; rustc_next_arg(task->argv.items, &at, &arg);)
        if (!rustc_arg_is(&arg, "--diagnostic-width")) /* see cache_key_hash_display */
            hash_arg(&maps, &arg, &hasher);
    hasher_add_field(&hasher, span_of_text("variables"));
    hash_variables(task, &maps, &hasher);
    strings_free(&maps);
    return (struct cache_key){.key = hasher_finish(&hasher)};
}
