/* Which links may run remotely, and what they may read. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/action/makeflags.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/realpath.h"

/* Without LTO, less than this is linked before a peer could have fetched it. */
#define SMALL_LINK (1 * MIB)
/* A generated command must not hold up the node with -L times -l look-ups. */
#define MOST_LIBRARY_TRIES 4096

bool gcc_links_file(const char *path)
{
    return !word_is_in(language_suffix(path),
                       ".go .d .di .dd .ads .adb .mod .rs .cob .cbl .cu .hip .cl");
}

/* Takes `path`. False if it is no regular file. */
static bool add_input(struct link_plan *link, char *path)
{
    struct stat status;
    bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
    if (is_file) {
        link->bytes += (uint64_t)status.st_size;
        strings_add(&link->inputs, path);
    }
    free(path);
    return is_file;
}

static bool add_library(struct link_plan *link, const char *cwd, const char *dir, const char *name,
                        bool is_static)
{
    char *place = path_join(cwd, dir);
    bool is_found = name[0] == ':'
                        ? add_input(link, mem_format("%s/%s", place, name + 1))
                        : (!is_static && add_input(link, mem_format("%s/lib%s.so", place, name))) ||
                              add_input(link, mem_format("%s/lib%s.a", place, name));
    free(place);
    return is_found;
}

/* Only a guess, for weighing and prefetching: the linker does its own search. */
static void add_libraries(struct link_plan *link, const char *cwd,
                          const struct gcc_command *command)
{
    const struct gcc_linking *linking = &command->linking;
    bool is_static = strings_contain(&command->words[DIALECT_DRIVER], "-static");
    size_t tries = 0;
    for (size_t i = 0; i < linking->libraries.count; i++)
        for (size_t j = 0; j < linking->dirs.count && tries++ < MOST_LIBRARY_TRIES; j++)
            if (add_library(link, cwd, linking->dirs.items[j], linking->libraries.items[i],
                            is_static))
                break;
}

/* Returns whether it has sources too. */
static bool add_inputs(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    bool has_sources = false;
    for (size_t i = 0; i < command->operands.count; i++) {
        const struct cc_operand *operand = &command->operands.items[i];
        if (operand->language->role != LANGUAGE_FOREIGN)
            has_sources = true;
        else if (!add_input(&plan->link, path_join(cwd, operand->path)))
            plan_run_locally(plan, PLACE_LOCAL, "links %s, which is missing or not a regular file",
                             operand->path);
    }
    for (size_t i = 0; i < command->linking.files.count; i++)
        add_input(&plan->link, path_join(cwd, command->linking.files.items[i]));
    add_libraries(&plan->link, cwd, command);
    return has_sources;
}

static void obey_setting(const char *value, struct plan *plan)
{
    if (!value || !*value || !strcmp(value, "auto"))
        return;
    if (!strcmp(value, "remote"))
        plan->link.is_forced = true;
    else if (!strcmp(value, "local") || !strcmp(value, "home"))
        plan_run_locally(plan, PLACE_LOCAL, "links, and MESH_LINK=%s", value);
    else
        plan_run_locally(plan, PLACE_LOCAL, "links, and MESH_LINK=%s is not auto, remote or local",
                         value);
}

void gcc_judge_link(const struct task *task, const struct gcc_command *command, struct plan *plan)
{
    struct link_plan *link = &plan->link;
    obey_setting(strings_value(&task->env, "MESH_LINK"), plan);
    if (command->flags & CC_TEMPS)
        plan_run_locally(plan, PLACE_LOCAL, "links, and keeps temporary files");
    if (plan->placement != PLACE_ANYWHERE)
        return;
    link->uses_lto = command->flags & CC_LTO;
    bool has_sources = add_inputs(task->cwd, command, plan);
    if (!link->is_forced && !link->uses_lto && !has_sources && link->bytes < SMALL_LINK)
        plan_run_locally(plan, PLACE_LOCAL, "links, which is quicker here");
}

void gcc_judge_linker(const struct task *task, const struct compiler *compiler,
                      struct gcc_command *command, struct plan *plan)
{
    char *server = makeflags_job_server(strings_value(&task->env, "MAKEFLAGS"));
    const char *jobs = command->linking.lto_jobs;
    const char *linker = command->linking.linker;
    if (linker && strchr(linker, '/'))
        command->flags |= CC_OTHER_CODE;
    else if (linker)
        text_copy(plan->link.linker, sizeof plan->link.linker, linker);
    /* Objects made with -flto bring LTO to a link that does not ask for it. */
    plan->link.seeks_jobserver = compiler->family == COMPILER_GCC && server;
    free(server);
    if (plan->link.seeks_jobserver && plan->link.uses_lto && !plan->link.is_forced &&
        (!jobs || !strcmp(jobs, "jobserver")))
        plan_run_locally(plan, PLACE_LOCAL,
                         "links with make's jobserver; -flto=auto could run remotely");
}

/* Thin archives and scripts name the files around them. A link has thousands of inputs in a few
 * directories, so each directory is looked at once. */
static void serve_surroundings(struct project_cache *projects, const struct task *task,
                               const char *file, struct hashmap *done, struct access_policy *policy)
{
    char *dir = path_parent(file);
    if (dir[1] && !hashmap_put(done, span_of_text(dir), done)) {
        char *root = project_root(projects, policy, task, dir);
        if (root)
            access_allow(policy, root, ALLOW_INPUTS, false);
        if (!root || !path_is_within(dir, root) || strstr(dir + strlen(root), "/."))
            access_allow(policy, dir, ALLOW_LIBRARIES, false);
        free(root);
    }
    free(dir);
}

static void serve_dirs(const char *cwd, const struct strings *dirs, enum rule_kind kind,
                       struct access_policy *policy)
{
    for (size_t i = 0; i < dirs->count; i++) {
        char *real = realpath_of(cwd, dirs->items[i]);
        if (real[1] && !access_is_broad(policy, real))
            access_allow(policy, real, kind, false);
        else if (real[1] && !access_is_system_path(real))
            access_allow(policy, real, ALLOW_LIBRARIES, false);
        free(real);
    }
}

void gcc_plan_link(struct project_cache *projects, const struct task *task,
                   const struct gcc_command *command, struct plan *plan)
{
    struct access_policy *policy = plan->policy;
    struct hashmap done = {0};
    for (size_t i = 0; i < plan->link.inputs.count; i++) {
        char *real = realpath_of(task->cwd, plan->link.inputs.items[i]);
        if (!access_is_system_path(real) || path_is_within(real, plan->root))
            serve_surroundings(projects, task, real, &done, policy);
        if (!language_is_for_linker(real) || access_is_system_path(real) ||
            path_name(real)[0] == '.' || !strchr(real + 1, '/'))
            access_allow(policy, real, ALLOW_ALL, false);
        strings_adopt(&policy->inputs, real);
    }
    hashmap_free(&done, NULL);
    serve_dirs(task->cwd, &command->linking.dirs, ALLOW_INPUTS, policy);
    serve_dirs(task->cwd, &command->linking.run_paths, ALLOW_LIBRARIES, policy);
}
