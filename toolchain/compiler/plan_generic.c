/* The plan for a command that is not a compile, of which only the words are known. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "crypto/hash.h"
#include "toolchain/action/makeflags.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/compiler/preloads.h"
#include "toolchain/policy/project_root.h"
#include "toolchain/policy/realpath.h"
#include "toolchain/policy/secret_patterns.h"
#include "toolchain/policy/shell_words.h"

/* Each costs a look at the disk. Past these a word names nothing, so the command may run locally.
 */
#define MOST_NAMES 2048
#define MOST_SEARCHED 128
/* Meson's default. Whoever chose less means the time to count. */
#define SHORTEST_REMOTE_TIMEOUT_MS 30000

struct generic_planner {
    const struct task *task;
    struct plan *plan;
    const char *project;  /* NULL if there is none */
    struct hashmap known; /* words */
    size_t searched;
};

/* All that is served of a prefix that also holds settings, such as ~/.local or ~/.cargo. */
static const char *const prefix_parts[] = {"bin", "lib", "lib64", "libexec"};

static bool has_child(const char *dir, const char *name)
{
    char *path = path_join(dir, name);
    bool found = !access(path, F_OK);
    free(path);
    return found;
}

static void serve_prefix(const struct generic_planner *planner, const char *program)
{
    struct access_policy *policy = planner->plan->policy;
    char *dir = path_parent(program), *prefix = path_parent(dir);
    bool is_shim = !strcmp(path_name(dir), "shims");
    bool is_installed = is_shim || !strcmp(path_name(dir), "bin");
    bool is_virtual = is_installed && has_child(prefix, "pyvenv.cfg");
    /* The project's own bin/ does not make a toolchain of it. */
    bool is_toolchain =
        is_virtual || !planner->project ||
        !(path_is_within(prefix, planner->project) || path_is_within(planner->project, prefix));
    bool is_dotted = path_name(prefix)[0] == '.';
    if (is_installed && !access_is_broad(policy, prefix) && (!is_dotted || is_shim || is_virtual)) {
        access_allow(policy, prefix, ALLOW_ALL, is_toolchain);
    } else if (is_installed && is_dotted) {
        for (size_t i = 0; i < COUNT_OF(prefix_parts); i++) {
            char *part = path_join(prefix, prefix_parts[i]);
            access_allow(policy, part, ALLOW_ALL, is_toolchain);
            free(part);
        }
    }
    free(prefix);
    free(dir);
}

/* A virtual environment's interpreter is a symlink, and both of its ends count. */
static void serve_program(const struct generic_planner *planner, const char *path)
{
    char *symlink_path = realpath_nofollow(planner->task->cwd, path);
    char *real = realpath_of(planner->task->cwd, path);
    access_allow(planner->plan->policy, real, ALLOW_ALL, false);
    serve_prefix(planner, symlink_path);
    if (strcmp(symlink_path, real) != 0)
        serve_prefix(planner, real);
    free(real);
    free(symlink_path);
}

static bool is_program(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

/* What is in the system's directories is served anyway. */
static void serve_from_path(struct generic_planner *planner, const char *name)
{
    const char *list = strings_value(&planner->task->env, "PATH");
    bool is_found = planner->searched++ >= MOST_SEARCHED;
    while (!is_found && list && *(list += strspn(list, ":"))) {
        int length = (int)strcspn(list, ":");
        char *path = mem_format("%.*s/%s", length, list, name);
        is_found = path[0] == '/' && !access_is_system_path(path) && is_program(path);
        if (is_found)
            serve_program(planner, path);
        free(path);
        list += length;
    }
}

/* The path that a shell would make of the word, for free(). */
static char *spell_out(const struct task *task, const char *word)
{
    static const char *const home_marks[] = {"~/", "$HOME/", "${HOME}/"};
    const char *home = strings_value(&task->env, "HOME");
    for (size_t i = 0; home && i < COUNT_OF(home_marks); i++)
        if (text_starts_with(word, home_marks[i]))
            return mem_format("%s/%s", home, word + strlen(home_marks[i]));
    if (word[0] == '-' && word[1] && (word[2] == '/' || word[2] == '.'))
        word += 2;
    return mem_copy_text(word);
}

/* A pattern names its directory. */
static void cut_pattern(char *path)
{
    char *mark = strpbrk(path, "*?");
    while (mark && mark > path && mark[-1] != '/')
        mark--;
    if (mark)
        *mark = '\0';
}

static void serve_named(struct generic_planner *planner, const char *path)
{
    struct access_policy *policy = planner->plan->policy;
    const char *cwd = planner->task->cwd;
    char *real = realpath_of(cwd, path), *place = realpath_nofollow(cwd, path);
    struct stat status;
    bool exists = !stat(real, &status);
    if (!access_is_broad(policy, real)) {
        if (exists)
            access_allow(policy, real, ALLOW_ALL, false);
        const char *ends[] = {real, place};
        for (size_t i = 0; i < COUNT_OF(ends); i++)
            if (path_is_within(ends[i], planner->plan->root) && planner->plan->root[1] &&
                !access_may_change(policy, ends[i]))
                strings_add(&policy->writable, ends[i]);
    }
    if (exists && S_ISREG(status.st_mode))
        strings_add(&planner->plan->inputs, real);
    if (exists && S_ISREG(status.st_mode) && (status.st_mode & 0111))
        serve_program(planner, path);
    /* Whoever is at its other end may hold the core that this command would wait for. */
    if (exists && S_ISFIFO(status.st_mode) && !path_is_within(real, "/proc"))
        plan_run_locally(planner->plan, PLACE_LOCAL_NOW, "uses the pipe %s", path);
    free(place);
    free(real);
}

static void take_word(struct generic_planner *planner, const char *word)
{
    if (planner->known.count >= MOST_NAMES || strlen(word) >= LIMIT_PATH ||
        hashmap_put(&planner->known, span_of_text(word), planner))
        return;
    char *path = spell_out(planner->task, word);
    cut_pattern(path);
    if (path[0])
        serve_named(planner, path);
    if (path[0] && path[0] != '-' && !strchr(path, '/'))
        serve_from_path(planner, path);
    free(path);
}

static void take_words(struct generic_planner *planner, const char *text)
{
    struct strings words = {0};
    shell_words_split(text, &words);
    for (size_t i = 0; i < words.count; i++)
        take_word(planner, words.items[i]);
    strings_free(&words);
}

/* A path with spaces in it, as a script quotes it. */
static void take_quoted(struct generic_planner *planner, const char *text)
{
    for (const char *end; (text = strpbrk(text, "'\"")) && (end = strchr(text + 1, *text));
         text = end + 1) {
        char *quoted = mem_copy_bytes(text + 1, (size_t)(end - text - 1));
        take_word(planner, quoted);
        free(quoted);
    }
}

static void serve_interpreter(struct generic_planner *planner, const char *script)
{
    char head[256] = {0};
    struct strings words = {0};
    int fd = open(script, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return;
    if (read(fd, head, sizeof head - 1) > 0 && text_starts_with(head, "#!")) {
        *strchrnul(head, '\n') = '\0';
        shell_words_split(head + 2, &words);
    }
    close(fd);
    for (size_t i = 0; i < words.count; i++)
        if (!strchr(words.items[i], '/'))
            serve_from_path(planner, words.items[i]);
        else if (words.items[i][0] == '/' && is_program(words.items[i]))
            serve_program(planner, words.items[i]);
    strings_free(&words);
}

/* A shorter value, such as "true", is in many commands by chance. */
#define SHORTEST_RECOGNISED 8

/* A peer has neither make's job server nor this PC's cores. */
static char *as_for_peer(const char *name, const char *value)
{
    bool is_for_make = !strcmp(name, "MAKEFLAGS") || !strcmp(name, "MFLAGS");
    char *kept = is_for_make ? makeflags_without_jobs(value) : mem_copy_text(value);
    char *entry = mem_format("%s=%s", name, kept);
    free(kept);
    return entry;
}

/* All variables are sent but those that look like secrets, unless MESH_PASS names them. `sent` gets
 * NAME=VALUE, and may be NULL; `withheld` gets names. */
static void divide(const struct strings *env, struct strings *sent, struct strings *withheld)
{
    const char *list = strings_value(env, "MESH_PASS");
    struct strings passed = {0};
    shell_words_split(list ? list : "", &passed);
    for (size_t i = 0; i < env->count; i++) {
        const char *start = env->items[i], *equals = strchr(start, '=');
        if (!equals || text_starts_with(start, "MESH_BUILD_"))
            continue;
        char *name = mem_copy_bytes(start, (size_t)(equals - start));
        char *entry = as_for_peer(name, equals + 1);
        if (!strings_contain(&passed, name) && secret_in_variable(entry))
            strings_add(withheld, name);
        else if (sent)
            strings_add(sent, entry);
        free(entry);
        free(name);
    }
    strings_free(&passed);
}

static bool is_used(const struct task *task, const char *name)
{
    const char *value = strings_value(&task->env, name);
    for (size_t i = 0; i < task->argv.count; i++) {
        const char *word = task->argv.items[i];
        if (shell_words_mention(span_of_text(word), name) ||
            (value && strlen(value) >= SHORTEST_RECOGNISED && strstr(word, value)))
            return true;
    }
    return false;
}

void plan_judge_secrets(const struct task *task, struct plan *plan)
{
    for (size_t i = 0; i < plan->withheld.count; i++)
        if (is_used(task, plan->withheld.items[i]))
            plan_run_locally(plan, PLACE_LOCAL,
                             "it uses $%s, which looks like a secret and is not in MESH_PASS",
                             plan->withheld.items[i]);
}

void env_secrets_withheld(const struct strings *env, struct strings *names)
{
    divide(env, NULL, names);
}

static void judge_loader(const struct task *task, struct plan *plan)
{
    static const char *const variables[] = {"LD_AUDIT", "LD_DEBUG", "LD_PROFILE"};
    enum preloads preloads = preloads_judge(&task->env, task->cwd);
    if (preloads == PRELOADS_FAKE_ROOT)
        plan_run_locally(plan, PLACE_LOCAL, "it runs under fakeroot, which only this PC can ask");
    else if (preloads == PRELOADS_UNKNOWN)
        plan_run_locally(plan, PLACE_LOCAL, "LD_PRELOAD is set");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = strings_value(&task->env, variables[i]);
        if (value && *value)
            plan_run_locally(plan, PLACE_LOCAL, "%s is set", variables[i]);
    }
    struct strings dirs = {0};
    const char *list = strings_value(&task->env, "LD_LIBRARY_PATH");
    shell_words_split(list ? list : "", &dirs);
    for (size_t i = 0; i < MIN_OF(dirs.count, MOST_SEARCHED); i++) {
        char *real = realpath_of(task->cwd, dirs.items[i]);
        access_allow(plan->policy, real, ALLOW_TOOLS, false);
        free(real);
    }
    strings_free(&dirs);
}

static char *generic_name_of(const struct task *task)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(task->cwd));
    for (size_t i = 0; i < task->argv.count; i++)
        hasher_add_field(&hasher, span_of_text(task->argv.items[i]));
    struct hash hash = hasher_finish(&hasher);
    uint64_t number;
    memcpy(&number, &hash, sizeof number);
    return mem_format("%016jx/%s", (uintmax_t)number, path_name(task->program));
}

void plan_generic(struct project_cache *projects, const struct task *task, struct plan *plan)
{
    struct access_policy *policy = plan->policy = project_new_policy(projects, task);
    char *project = project_root(projects, policy, task, task->cwd);
    struct generic_planner planner = {.task = task, .plan = plan, .project = project};
    plan->reads_any_variable = plan->writes_freely = true;
    plan->name = generic_name_of(task);
    plan->root = project ? project : mem_copy_text(task->cwd);
    access_mark_own(policy, plan->root);
    access_mark_own(policy, task->cwd);
    divide(&task->env, &plan->env, &plan->withheld);
    plan_judge_secrets(task, plan);
    judge_loader(task, plan);
    if (task->timeout_ms && task->timeout_ms < SHORTEST_REMOTE_TIMEOUT_MS)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "it is a test with a time-out under %d s",
                         SHORTEST_REMOTE_TIMEOUT_MS / 1000);
    if (project) {
        access_allow(policy, project, ALLOW_ALL, false);
        strings_add(&policy->writable, project);
    }
    if (task->cwd[1])
        access_allow(policy, task->cwd,
                     access_is_broad(policy, task->cwd) ? ALLOW_SOURCES : ALLOW_ALL, false);
    strings_adopt(&plan->sources, realpath_of(task->cwd, task->program));
    serve_program(&planner, task->program);
    serve_interpreter(&planner, plan->sources.items[0]);
    for (size_t i = 1; i < task->argv.count; i++) {
        take_word(&planner, task->argv.items[i]);
        take_words(&planner, task->argv.items[i]);
        take_quoted(&planner, task->argv.items[i]);
    }
    hashmap_free(&planner.known, NULL);
}
