/* What a compile may write. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/realpath.h"

/* Side files whose suffixes only a compiler uses, so that their exact place need not be known. */
static const struct {
    enum cc_flag flag;
    const char *suffixes;
} side_files[] = {
    {CC_SPLIT_DWARF, ".dwo"},
    {CC_COVERAGE, ".gcno .gcda"}, /* gcc removes stale counts */
    {CC_STACK_USAGE, ".su"},
    {CC_CALL_GRAPH, ".ci"},
    {CC_DUMPS, ".gkd"},
    {CC_OPTIMISATION_RECORD, ".opt.yaml .opt.bitstream .opt-record.json.gz"},
    {CC_DIAGNOSTICS_FILE, ".sarif .gcc.json"},
};

/* Such as ".005t.original" or ".015t.cfg.dot". */
static bool is_dump(const char *suffix)
{
    if (suffix[0] != '.' || strspn(suffix + 1, "0123456789") != 3)
        return false;
    const char *kind = suffix + 4;
    if (!kind[0] || !strchr("tirl", kind[0]) || kind[1] != '.')
        return false;
    const char *pass = kind + 2, *end = pass + strcspn(pass, "./");
    return end > pass && (!*end || !strcmp(end, ".dot"));
}

static bool asks_for_side_files(unsigned flags)
{
    for (size_t i = 0; i < COUNT_OF(side_files); i++)
        if (flags & side_files[i].flag)
            return true;
    return false;
}

static bool is_side_suffix(unsigned flags, const char *suffix)
{
    for (size_t i = 0; i < COUNT_OF(side_files); i++)
        if ((flags & side_files[i].flag) && word_is_in(suffix, side_files[i].suffixes))
            return true;
    return (flags & CC_DUMPS) && is_dump(suffix);
}

struct output_planner {
    const char *cwd;
    const struct gcc_command *command;
    const struct compiler *compiler;
    struct plan *plan;
};

/* The names that one source's files derive from. None has a suffix. */
struct output_stems {
    char *source;    /* in the working directory */
    char *object;    /* beside the object */
    char *auxiliary; /* where gcc 11 and later put side files */
};

/* `name` in the directory of `sibling`. */
static char *beside(const char *sibling, const char *name)
{
    return mem_format("%.*s%s", (int)(path_name(sibling) - sibling), sibling, name);
}

static bool temps_go_to(const struct gcc_command *command, const char *place)
{
    return command->temps_place && !strcmp(command->temps_place, place);
}

static char *auxiliary_stem(const struct gcc_command *command, const struct output_stems *stems)
{
    char *base = mem_copy_text(command->dump_base ? command->dump_base : path_name(stems->object));
    if (command->dump_base && command->dump_suffix && text_ends_with(base, command->dump_suffix))
        base[strlen(base) - strlen(command->dump_suffix)] = '\0';
    if (command->dump_base && command->operands.count > 1) {
        char *numbered = mem_format("%s-%s", base, stems->source);
        free(base);
        base = numbered;
    }
    if (strchr(base, '/') || (!command->dump_dir && temps_go_to(command, "cwd")))
        return base;
    char *stem = command->dump_dir ? mem_format("%s%s", command->dump_dir, base)
                                   : beside(stems->object, base);
    free(base);
    return stem;
}

/* gcc writes through a symlink and clang replaces it, so both ends may change. */
static void allow(struct output_planner *planner, const char *path)
{
    struct plan *plan = planner->plan;
    if (plan->placement == PLACE_PROBE && !strcmp(path, "/dev/null"))
        return;
    char *symlink_path = realpath_nofollow(planner->cwd, path);
    char *target = realpath_of(planner->cwd, path);
    enum file_kind kind = realpath_kind(planner->cwd, target);
    if (!strcmp(path, "-"))
        plan_run_locally(plan, PLACE_LOCAL, "writes to standard output");
    else if (kind == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "writes to the stream %s", path);
    else if (kind == FILE_OTHER)
        plan_run_locally(plan, PLACE_LOCAL, "output %s is not a regular file", path);
    else if (strings_contain(&plan->policy->inputs, target))
        plan_run_locally(plan, PLACE_LOCAL, "output %s is an input too", path);
    strings_adopt(&plan->policy->outputs, symlink_path);
    strings_adopt(&plan->policy->outputs, target);
}

static void add_output(struct output_planner *planner, const char *stem, const char *suffix)
{
    char *path = mem_format("%s%s", stem, suffix);
    allow(planner, path);
    strings_adopt(&planner->plan->outputs, path_join(planner->cwd, path));
    free(path);
}

/* `suffixes` are each followed by a space. */
static void allow_suffixes(struct output_planner *planner, const char *stem, const char *suffixes)
{
    for (const char *end; (end = strchr(suffixes, ' ')); suffixes = end + 1) {
        char *path = mem_format("%s%.*s", stem, (int)(end - suffixes), suffixes);
        allow(planner, path);
        free(path);
    }
}

/* A kept .s or .i looks like a source, so only the very place the compiler uses is allowed. */
static void allow_temps(struct output_planner *planner, const struct cc_operand *source,
                        const struct output_stems *stems)
{
    char *stem;
    if (planner->compiler->names_temps_after_output)
        stem = mem_copy_text(stems->auxiliary);
    else if (!temps_go_to(planner->command, "obj"))
        stem = mem_copy_text(stems->source);
    else if (planner->compiler->family == COMPILER_CLANG)
        stem = beside(stems->object, stems->source);
    else
        stem = mem_copy_text(stems->object);
    allow_suffixes(planner, stem, source->language->temps);
    if (planner->compiler->family == COMPILER_CLANG)
        allow_suffixes(planner, stem, ".bc .tmp.bc ");
    free(stem);
}

static void add_side_stem(struct output_planner *planner, const char *stem, const char *suffix)
{
    char *path = mem_format("%s%s", stem, suffix);
    strings_adopt(&planner->plan->policy->side_stems, realpath_nofollow(planner->cwd, path));
    free(path);
}

static void allow_side_files(struct output_planner *planner, const struct cc_operand *source,
                             const struct output_stems *stems)
{
    const struct gcc_command *command = planner->command;
    const char *candidates[] = {stems->auxiliary, stems->object, stems->source};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        add_side_stem(planner, candidates[i], "");
        add_side_stem(planner, candidates[i], language_suffix(source->path));
    }
    if (command->dump_suffix)
        add_side_stem(planner, stems->auxiliary, command->dump_suffix);
    /* Before version 11, gcc names dumps after the source but puts them beside the object. */
    char *old_dumps = beside(stems->object, path_name(source->path));
    add_side_stem(planner, old_dumps, "");
    free(old_dumps);
}

/* -fprofile-use reads counts from beside the object, which may lie outside the project. */
static void serve_counts(struct output_planner *planner, const char *stem)
{
    char *path = mem_format("%s.gcda", stem), *real = realpath_nofollow(planner->cwd, path);
    access_allow(planner->plan->policy, real, ALLOW_ALL, false);
    free(real);
    free(path);
}

static const char *object_suffix(unsigned flags)
{
    if (flags & CC_BITCODE)
        return flags & CC_ASSEMBLY ? ".ll" : ".bc";
    return flags & CC_ASSEMBLY ? ".s" : ".o";
}

/* Newer releases of clang have their own suffix. */
static void add_precompiled(struct output_planner *planner, const char *header)
{
    add_output(planner, header, ".gch");
    if (planner->compiler->family == COMPILER_CLANG)
        add_output(planner, header, ".pch");
}

/* What a source becomes when there is no -o. */
static void add_default_output(struct output_planner *planner, const struct cc_operand *source,
                               const struct output_stems *stems)
{
    unsigned flags = planner->command->flags;
    bool is_header = language_is_header(source->language);
    if (planner->compiler->family == COMPILER_CLANG &&
        ((flags & CC_PRECOMPILED) || source->language->role == LANGUAGE_SEARCHED_HEADER))
        add_output(planner, stems->source, ".pcm");
    else if (is_header && !(flags & CC_GCC_MODULES))
        add_precompiled(planner, source->path);
    else if (!is_header)
        add_output(planner, stems->source, object_suffix(flags));
}

/* From version 11, gcc names the side files of a source that it links OUTPUT-SOURCE. */
static void prefix_for_link(const struct gcc_command *command, struct output_stems *stems)
{
    if (command->dump_base || command->dump_dir ||
        (command->operands.count == 1 && command->object &&
         !strcmp(path_name(command->object), stems->source)))
        return;
    free(stems->auxiliary);
    stems->auxiliary = mem_format("%s-%s", command->object ? command->object : "a", stems->source);
}

static void plan_source(struct output_planner *planner, const struct cc_operand *source)
{
    const struct gcc_command *command = planner->command;
    struct output_stems stems = {.source = language_without_suffix(path_name(source->path))};
    stems.object =
        command->object ? language_without_suffix(command->object) : mem_copy_text(stems.source);
    stems.auxiliary = auxiliary_stem(command, &stems);

    if (command->product == PRODUCT_LINK)
        prefix_for_link(command, &stems);
    else if (!command->object && command->product != PRODUCT_SCAN)
        add_default_output(planner, source, &stems);
    if ((command->flags & CC_MODULE_OUTPUT) && !command->scanned_compiler)
        add_output(planner, command->module_output ? command->module_output : stems.object,
                   command->module_output ? "" : ".pcm");
    if ((command->flags & CC_DEPENDENCIES) && !command->dependencies) {
        bool follows_dumps = !command->object && planner->compiler->names_temps_after_output;
        add_output(planner, follows_dumps ? stems.auxiliary : stems.object, ".d");
    }
    if (command->flags & CC_TEMPS)
        allow_temps(planner, source, &stems);
    if (command->flags & CC_MODULE_SCAN)
        allow_suffixes(planner, stems.auxiliary, ".ddi ");
    if (command->flags & CC_TIME_TRACE)
        allow_suffixes(planner, stems.object, ".json ");
    if (command->flags & CC_PROFILE)
        serve_counts(planner, stems.auxiliary);
    if (asks_for_side_files(command->flags))
        allow_side_files(planner, source, &stems);
    free(stems.auxiliary);
    free(stems.object);
    free(stems.source);
}

void gcc_plan_one_output(const char *cwd, const char *path, struct plan *plan)
{
    add_output(&(struct output_planner){.cwd = cwd, .plan = plan}, path, "");
}

void gcc_plan_outputs(const char *cwd, const struct gcc_command *command,
                      const struct compiler *compiler, struct plan *plan)
{
    struct output_planner planner = {cwd, command, compiler, plan};
    plan->policy->is_side_suffix = is_side_suffix;
    plan->policy->side_flags = command->flags;
    if (command->object && !command->scanned_compiler)
        add_output(&planner, command->object, "");
    else if (command->product == PRODUCT_LINK)
        add_output(&planner, "a.out", "");
    for (size_t i = 0; i < command->operands.count; i++)
        if (command->operands.items[i].language->role != LANGUAGE_FOREIGN)
            plan_source(&planner, &command->operands.items[i]);
    if (command->dependencies)
        add_output(&planner, command->dependencies, "");
    for (size_t i = 0; i < command->other_outputs.count; i++)
        add_output(&planner, command->other_outputs.items[i], "");
}
