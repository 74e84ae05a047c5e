#include "toolchain/command/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "toolchain/command/mentions.h"
#include "toolchain/command/verdict.h"

/* A shorter value, such as "true", is in many commands by chance. */
#define SHORTEST_RECOGNISED 8
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Looked for in "_NAME_". */
static const char *const secret_parts[] = {
    "TOKEN",  "SECRET",     "PASSW",   "PASSPHRASE", "PASS_",   "_PWD_",
    "KEY",    "CREDENTIAL", "_CREDS_", "AUTH",       "PRIVATE", "COOKIE",
    "BEARER", "WEBHOOK",    "_PAT_",   "_DSN_",      "_JWT_",   "_SESSION_",
};

/* These hold one of those parts, and programs read them without any script saying so. */
static const char *const innocent_parts[] = {"_AUTHOR_",  "KEYBOARD", "KEYMAP",
                                             "TOKENIZER", "BYPASS",   "_XDG_SESSION_"};

static const char *const secret_starts[] = {"ghp_",  "gho_",  "ghs_",     "github_pat_", "glpat-",
                                            "xoxb-", "xoxp-", "sk_live_", "Bearer "};

static bool is_secret_name(const char *text, size_t length)
{
    char *name = mem_format("_%.*s_", (int)length, text);
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (size_t i = 0; i < COUNT_OF(innocent_parts); i++)
        for (char *at; (at = strstr(name, innocent_parts[i]));)
            memset(at, '_', strlen(innocent_parts[i]));
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(secret_parts); i++)
        found = strstr(name, secret_parts[i]) && strcmp(name, "_PWD_") != 0;
    free(name);
    return found;
}

/* user:password@, with or without a scheme before it. A list of paths has slashes in between. */
static bool holds_login(const char *value)
{
    for (const char *at = value; (at = strchr(at, ':')); at++) {
        size_t length = strcspn(at + 1, "@/: \t\n");
        if (length && at[1 + length] == '@')
            return true;
    }
    return false;
}

/* Such as MAKEFLAGS after `make TOKEN=x`, or a connection string. */
static bool holds_secret_setting(const char *value)
{
    for (const char *at = value; *(at += strcspn(at, NAME_LETTERS));) {
        size_t length = strspn(at, NAME_LETTERS);
        if (at[length] == '=' && is_secret_name(at, length))
            return true;
        at += length;
    }
    return false;
}

static bool is_secret_value(const char *value)
{
    for (size_t i = 0; i < COUNT_OF(secret_starts); i++)
        if (text_starts_with(value, secret_starts[i]))
            return true;
    return strstr(value, "-----BEGIN ") || holds_login(value) || holds_secret_setting(value);
}

bool secrets_include(const char *entry)
{
    size_t length = strcspn(entry, "=");
    return entry[length] && entry[length + 1] &&
           (is_secret_name(entry, length) || is_secret_value(entry + length + 1));
}

/* A peer has neither make's job server nor this PC's cores. */
static char *without_jobs(const char *entry)
{
    const char *at = strchr(entry, '=') + 1;
    struct buf kept = {0};
    buf_append(&kept, entry, (size_t)(at - entry));
    while (*at && !text_starts_with(at, " -- ")) {
        const char *word = at + (*at == ' '), *end = strchrnul(word, ' ');
        if (!text_starts_with(word, "-j") && !text_starts_with(word, "--jobserver-"))
            buf_append(&kept, at, (size_t)(end - at));
        at = end;
    }
    buf_printf(&kept, "%s", at);
    return buf_take_text(&kept);
}

static void withhold(const struct task *task, const char *entry, struct plan *plan)
{
    const char *value = strchr(entry, '=') + 1;
    char *name = mem_copy_bytes(entry, (size_t)(value - 1 - entry));
    for (size_t i = 0; i < task->argv.count; i++) {
        const char *word = task->argv.items[i];
        if (mentions_name(span_of_text(word), name) ||
            (strlen(value) >= SHORTEST_RECOGNISED && strstr(word, value)))
            verdict_set(plan, PLACE_HOME, "it uses $%s, which looks like a secret", name);
    }
    strings_adopt(&plan->withheld, name);
}

void secrets_sort(const struct task *task, struct plan *plan)
{
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i];
        if (!strchr(entry, '=') || text_starts_with(entry, "MESH_BUILD_"))
            continue;
        bool is_for_make =
            text_starts_with(entry, "MAKEFLAGS=") || text_starts_with(entry, "MFLAGS=");
        char *kept = is_for_make ? without_jobs(entry) : mem_copy_text(entry);
        if (secrets_include(kept))
            withhold(task, kept, plan);
        else
            strings_add(&plan->env, kept);
        free(kept);
    }
}
