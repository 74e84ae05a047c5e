#include "node/cli/up_flags.h"

#include <string.h>

#include "node/config/suggest.h"

static int refuse_flag(const char *argument, struct err *err)
{
    char flag[64];
    text_format(flag, sizeof flag, "%.*s", (int)strcspn(argument, "="), argument);
    struct suggestion suggestion = {.typed = flag + strspn(flag, "-")};
    for (const struct setting *setting = settings_table; setting->key; setting++)
        if (!(setting->traits & SETTING_RULE))
            suggest_candidate(&suggestion, setting->key);
    suggest_candidate(&suggestion, "check");
    suggest_candidate(&suggestion, "system");
    suggest_candidate(&suggestion, "guest");
    if (suggestion.closest)
        return err_set(err, "unknown flag '%s'; did you mean --%s?", flag, suggestion.closest);
    return err_set(err, "unknown flag '%s'; see `mesh help up`", flag);
}

/* Returns how many arguments it used, or -1. `next` is NULL at the end. */
static int parse_flag(struct config_layer *flags, const char *argument, const char *next,
                      struct err *err)
{
    size_t length = strcspn(argument, "=");
    const struct setting *setting =
        text_starts_with(argument, "--") ? settings_find(span_of(argument + 2, length - 2)) : NULL;
    if (!setting)
        return refuse_flag(argument, err);
    if (setting->traits & SETTING_RULE)
        return err_set(err, "%s is no flag: the administrator sets it in " CONFIG_ADMIN_PATH,
                       setting->key);
    bool takes_next = setting->value_name && !argument[length];
    if (takes_next && (!next || text_starts_with(next, "--")))
        return err_set(err, "--%s needs a value: --%s %s", setting->key, setting->key,
                       setting->value_name);
    const char *value = argument[length] ? argument + length + 1 : "yes";
    if (config_layer_add(flags, setting, takes_next ? next : value, 0, err))
        return err_wrap(err, "--%s", setting->key);
    return takes_next ? 2 : 1;
}

static int take_join_code(struct config *config, const char *argument, struct err *err)
{
    if (config->join_code)
        return err_set(err, "there is more than one join code, or a flag lacks its dashes; "
                            "see `mesh help up`");
    config->join_code = mem_copy_text(argument);
    return 1;
}

static int take_role(struct config *config, enum config_role role, struct err *err)
{
    if (config->role != CONFIG_FOR_USER && config->role != role)
        return err_set(err, "give --system or --guest, not both");
    config->role = role;
    return 1;
}

int up_flags_parse(struct config *config, bool *only_checks, int argc, char **argv, struct err *err)
{
    struct config_layer *flags = &config->sources[CONFIG_FLAGS].layer;
    *only_checks = false;
    for (int i = 1, used = 1; i < argc; i += used, used = 1) {
        if (!strcmp(argv[i], "--check"))
            *only_checks = true;
        else if (!strcmp(argv[i], "--system"))
            used = take_role(config, CONFIG_FOR_SYSTEM, err);
        else if (!strcmp(argv[i], "--guest"))
            used = take_role(config, CONFIG_FOR_GUEST, err);
        else if (argv[i][0] == '-')
            used = parse_flag(flags, argv[i], i + 1 < argc ? argv[i + 1] : NULL, err);
        else
            used = take_join_code(config, argv[i], err);
        if (used < 0)
            return -1;
    }
    if (config->role == CONFIG_FOR_GUEST &&
        (config->join_code || config_layer_find(flags, settings_find(span_of_text("key-file")))))
        return err_set(err, "--guest borrows through this PC's service, and takes no code or key; "
                            "a guest's code needs only `mesh up CODE`");
    return 0;
}
