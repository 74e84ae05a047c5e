#include "node/cli/up_flags.h"

#include <string.h>

#include "node/cli/spelling.h"

static int refuse_flag(const char *argument, struct err *err)
{
    char flag[64];
    text_format(flag, sizeof flag, "%.*s", (int)strcspn(argument, "="), argument);
    struct spelling spelling = {.typed = flag + strspn(flag, "-")};
    for (const struct setting *setting = settings_table; setting->key; setting++)
        spelling_offer(&spelling, setting->key);
    if (spelling.closest)
        return err_set(err, "unknown flag '%s'; did you mean --%s?", flag, spelling.closest);
    return err_set(err, "unknown flag '%s'; see `mesh help up`", flag);
}

/* Returns how many arguments it used, or -1. `next` is NULL at the end. */
static int parse_flag(struct settings *settings, const char *argument, const char *next,
                      struct err *err)
{
    size_t length = strcspn(argument, "=");
    const struct setting *setting =
        text_starts_with(argument, "--") ? settings_find(span_of(argument + 2, length - 2)) : NULL;
    if (!setting)
        return refuse_flag(argument, err);
    bool takes_next = setting->value_name && !argument[length];
    if (takes_next && (!next || text_starts_with(next, "--")))
        return err_set(err, "--%s needs a value: --%s %s", setting->key, setting->key,
                       setting->value_name);
    const char *value = argument[length] ? argument + length + 1 : "yes";
    if (setting->set(settings, takes_next ? next : value, err))
        return err_wrap(err, "--%s", setting->key);
    return takes_next ? 2 : 1;
}

static int take_join_code(struct settings *settings, const char *argument, struct err *err)
{
    if (settings->join_code)
        return err_set(err, "there is more than one join code, or a flag lacks its dashes; "
                            "see `mesh help up`");
    settings->join_code = mem_copy_text(argument);
    return 1;
}

int up_flags_parse(struct settings *settings, int argc, char **argv, struct err *err)
{
    for (int i = 1, used; i < argc; i += used) {
        used = argv[i][0] == '-'
                   ? parse_flag(settings, argv[i], i + 1 < argc ? argv[i + 1] : NULL, err)
                   : take_join_code(settings, argv[i], err);
        if (used < 0)
            return -1;
    }
    if (settings->join_code && settings->key_file)
        return err_set(err, "a join code and --key-file each name a mesh; give only one");
    return 0;
}
