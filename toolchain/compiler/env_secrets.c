#include "toolchain/compiler/env_secrets.h"

#include <stdlib.h>
#include <string.h>

#include "toolchain/action/makeflags.h"
#include "toolchain/policy/secret_patterns.h"
#include "toolchain/policy/shell_words.h"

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

/* `sent` gets NAME=VALUE, and may be NULL; `withheld` gets names. */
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

void env_secrets_filter(const struct task *task, struct plan *plan)
{
    divide(&task->env, &plan->env, &plan->withheld);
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
