/* Recognises the tests of configure scripts. They are tiny and run one at a time, so a peer would
 * only slow them down, but the cache can answer them. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/realpath.h"

/* The first match counts. A source's path can reach the result, through __FILE__, so nothing is
 * gained by storing one whose path is drawn at random. */
static const struct {
    const char *mark;
    enum plan_placement placement;
} probe_paths[] = {
    {"/CMakeScratch/", PLACE_LOCAL},     {"/CMakeTmp/", PLACE_LOCAL},
    {"/meson-private/tmp", PLACE_LOCAL}, {"/ffconf.", PLACE_LOCAL},
    {"/conftest.", PLACE_PROBE},         {"/conftst", PLACE_PROBE},
    {"/CompilerIdC", PLACE_PROBE},       {"/CompilerIdFortran/", PLACE_PROBE},
    {"/meson-private/", PLACE_PROBE},    {"/config-temp/", PLACE_PROBE},
    {"/.conf_check_", PLACE_PROBE},      {"/.sconf_temp/", PLACE_PROBE},
};

bool gcc_is_empty_source(const char *path)
{
    return !strcmp(path, "/dev/null");
}

static enum plan_placement placement_of(const char *cwd, const char *source)
{
    char *path = path_join(cwd, source);
    enum plan_placement placement = gcc_is_empty_source(source) ? PLACE_PROBE : PLACE_ANYWHERE;
    for (size_t i = 0; placement == PLACE_ANYWHERE && i < COUNT_OF(probe_paths); i++)
        if (strstr(path, probe_paths[i].mark))
            placement = probe_paths[i].placement;
    free(path);
    return placement;
}

bool gcc_judge_probe(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    bool links = command->product == PRODUCT_LINK;
    for (size_t i = 0; i < command->operands.count; i++) {
        const struct cc_operand *operand = &command->operands.items[i];
        bool counts = operand->language->role != LANGUAGE_FOREIGN || (links && !i);
        enum plan_placement placement = counts ? placement_of(cwd, operand->path) : PLACE_ANYWHERE;
        if (placement == PLACE_ANYWHERE)
            continue;
        /* A link with LTO runs make, which reads variables that no key holds. */
        if (links && command->flags & CC_LTO)
            placement = PLACE_LOCAL;
        if (links)
            plan_run_locally(plan, placement, "links a configure test");
        else
            plan_run_locally(plan, placement, "%s is a configure test", operand->path);
        return true;
    }
    return false;
}

char *gcc_scratch_dir(const char *cwd, const struct gcc_command *command)
{
    const struct strings *words = &command->words[DIALECT_DRIVER];
    if (!command->object || command->operands.count != 1 ||
        !gcc_is_empty_source(command->operands.items[0].path))
        return NULL;
    /* These put the output's name into debug information, which may be compressed. */
    for (size_t i = 0; i < words->count; i++)
        if (word_is_in(words->items[i], "-grecord* -gsplit-dwarf*"))
            return NULL;
    char *output = realpath_nofollow(cwd, command->object), *dir = path_parent(output);
    free(output);
    if (text_starts_with(path_name(dir), ".tmp_"))
        return dir;
    free(dir);
    return NULL;
}
