#include "toolchain/compiler/plan_outputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/compiler/plan_reason.h"
#include "toolchain/compiler/side_files.h"
#include "toolchain/policy/access_rules.h"
#include "toolchain/policy/realpath.h"

struct writer {
    const char *cwd;
    const struct gcc_command *command;
    const struct compiler *compiler;
    struct plan *plan;
};

/* The names that one source's files derive from. None has a suffix. */
struct stems {
    char *source;    /* in the working directory */
    char *object;    /* beside the object */
    char *auxiliary; /* where gcc 11 and later put side files */
};

static char *without_suffix(const char *path)
{
    return mem_copy_bytes(path, (size_t)(language_suffix(path) - path));
}

/* `name` in the directory of `sibling`. */
static char *beside(const char *sibling, const char *name)
{
    return mem_format("%.*s%s", (int)(path_name(sibling) - sibling), sibling, name);
}

static bool temps_go_to(const struct gcc_command *command, const char *place)
{
    return command->temps_place && !strcmp(command->temps_place, place);
}

static char *auxiliary_stem(const struct gcc_command *command, const struct stems *stems)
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

/* gcc writes through a link and clang replaces it, so both ends may change. */
static void allow(struct writer *writer, const char *path)
{
    struct plan *plan = writer->plan;
    char *link = realpath_nofollow(writer->cwd, path), *target = realpath_of(writer->cwd, path);
    enum file_kind kind = realpath_kind(writer->cwd, target);
    if (!strcmp(path, "-"))
        plan_run_locally(plan, PLACE_LOCAL, "writes to standard output");
    else if (kind == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "writes to the stream %s", path);
    else if (kind == FILE_OTHER)
        plan_run_locally(plan, PLACE_LOCAL, "output %s is not a regular file", path);
    else if (strings_contain(&plan->policy->inputs, target))
        plan_run_locally(plan, PLACE_LOCAL, "output %s is an input too", path);
    strings_adopt(&plan->policy->outputs, link);
    strings_adopt(&plan->policy->outputs, target);
}

static void add_output(struct writer *writer, const char *stem, const char *suffix)
{
    char *path = mem_format("%s%s", stem, suffix);
    allow(writer, path);
    strings_adopt(&writer->plan->outputs, path_join(writer->cwd, path));
    free(path);
}

/* `suffixes` are each followed by a space. */
static void allow_suffixes(struct writer *writer, const char *stem, const char *suffixes)
{
    for (const char *end; (end = strchr(suffixes, ' ')); suffixes = end + 1) {
        char *path = mem_format("%s%.*s", stem, (int)(end - suffixes), suffixes);
        allow(writer, path);
        free(path);
    }
}

/* A kept .s or .i looks like a source, so only the very place the compiler uses is allowed. */
static void allow_temps(struct writer *writer, const struct cc_operand *source,
                        const struct stems *stems)
{
    char *stem;
    if (writer->compiler->names_temps_after_output)
        stem = mem_copy_text(stems->auxiliary);
    else if (!temps_go_to(writer->command, "obj"))
        stem = mem_copy_text(stems->source);
    else if (writer->compiler->family == COMPILER_CLANG)
        stem = beside(stems->object, stems->source);
    else
        stem = mem_copy_text(stems->object);
    allow_suffixes(writer, stem, source->language->temps);
    if (writer->compiler->family == COMPILER_CLANG)
        allow_suffixes(writer, stem, ".bc .tmp.bc ");
    free(stem);
}

static void add_side_stem(struct writer *writer, const char *stem, const char *suffix)
{
    char *path = mem_format("%s%s", stem, suffix);
    strings_adopt(&writer->plan->policy->side_stems, realpath_nofollow(writer->cwd, path));
    free(path);
}

static void allow_side_files(struct writer *writer, const struct cc_operand *source,
                             const struct stems *stems)
{
    const struct gcc_command *command = writer->command;
    const char *candidates[] = {stems->auxiliary, stems->object, stems->source};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        add_side_stem(writer, candidates[i], "");
        add_side_stem(writer, candidates[i], language_suffix(source->path));
    }
    if (command->dump_suffix)
        add_side_stem(writer, stems->auxiliary, command->dump_suffix);
    /* Before version 11, gcc names dumps after the source but puts them beside the object. */
    char *old_dumps = beside(stems->object, path_name(source->path));
    add_side_stem(writer, old_dumps, "");
    free(old_dumps);
}

/* -fprofile-use reads counts from beside the object, which may lie outside the project. */
static void serve_counts(struct writer *writer, const char *stem)
{
    char *path = mem_format("%s.gcda", stem), *real = realpath_nofollow(writer->cwd, path);
    access_allow(writer->plan->policy, real, ALLOW_ALL, false);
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
static void add_precompiled(struct writer *writer, const char *header)
{
    add_output(writer, header, ".gch");
    if (writer->compiler->family == COMPILER_CLANG)
        add_output(writer, header, ".pch");
}

/* What a source becomes when there is no -o. */
static void add_default_output(struct writer *writer, const struct cc_operand *source,
                               const struct stems *stems)
{
    unsigned flags = writer->command->flags;
    bool is_header = language_is_header(source->language);
    if (writer->compiler->family == COMPILER_CLANG &&
        ((flags & CC_PRECOMPILED) || source->language->role == LANGUAGE_SEARCHED_HEADER))
        add_output(writer, stems->source, ".pcm");
    else if (is_header && !(flags & CC_GCC_MODULES))
        add_precompiled(writer, source->path);
    else if (!is_header)
        add_output(writer, stems->source, object_suffix(flags));
}

/* From version 11, gcc names the side files of a source that it links OUTPUT-SOURCE. */
static void prefix_for_link(const struct gcc_command *command, struct stems *stems)
{
    if (command->dump_base || command->dump_dir ||
        (command->operands.count == 1 && command->object &&
         !strcmp(path_name(command->object), stems->source)))
        return;
    free(stems->auxiliary);
    stems->auxiliary = mem_format("%s-%s", command->object ? command->object : "a", stems->source);
}

static void plan_source(struct writer *writer, const struct cc_operand *source)
{
    const struct gcc_command *command = writer->command;
    struct stems stems = {.source = without_suffix(path_name(source->path))};
    stems.object = command->object ? without_suffix(command->object) : mem_copy_text(stems.source);
    stems.auxiliary = auxiliary_stem(command, &stems);

    if (command->product == PRODUCT_LINK)
        prefix_for_link(command, &stems);
    else if (!command->object && command->product != PRODUCT_SCAN)
        add_default_output(writer, source, &stems);
    if ((command->flags & CC_MODULE_OUTPUT) && !command->scanned_compiler)
        add_output(writer, command->module_output ? command->module_output : stems.object,
                   command->module_output ? "" : ".pcm");
    if ((command->flags & CC_DEPENDENCIES) && !command->dependencies) {
        bool follows_dumps = !command->object && writer->compiler->names_temps_after_output;
        add_output(writer, follows_dumps ? stems.auxiliary : stems.object, ".d");
    }
    if (command->flags & CC_TEMPS)
        allow_temps(writer, source, &stems);
    if (command->flags & CC_MODULE_SCAN)
        allow_suffixes(writer, stems.auxiliary, ".ddi ");
    if (command->flags & CC_TIME_TRACE)
        allow_suffixes(writer, stems.object, ".json ");
    if (command->flags & CC_PROFILE)
        serve_counts(writer, stems.auxiliary);
    if (side_files_wished(command->flags))
        allow_side_files(writer, source, &stems);
    free(stems.auxiliary);
    free(stems.object);
    free(stems.source);
}

void outputs_plan(const char *cwd, const struct gcc_command *command,
                  const struct compiler *compiler, struct plan *plan)
{
    struct writer writer = {cwd, command, compiler, plan};
    plan->policy->flags = command->flags;
    if (command->object && !command->scanned_compiler)
        add_output(&writer, command->object, "");
    else if (command->product == PRODUCT_LINK)
        add_output(&writer, "a.out", "");
    for (size_t i = 0; i < command->operands.count; i++)
        if (command->operands.items[i].language->role != LANGUAGE_FOREIGN)
            plan_source(&writer, &command->operands.items[i]);
    if (command->dependencies)
        add_output(&writer, command->dependencies, "");
    for (size_t i = 0; i < command->other_outputs.count; i++)
        add_output(&writer, command->other_outputs.items[i], "");
}
