#include "node/host/settings.h"

#include <limits.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "node/host/probe.h"

#define DEFAULT_IDLE_AFTER_SECONDS 300
#define MOST_IDLE_AFTER_SECONDS (7 * 24 * 3600)

static const char *const policy_names[] = {
    [LENDING_SHARED] = "shared",
    [LENDING_AWAY_ONLY] = "away-only",
    [LENDING_DEDICATED] = "dedicated",
};

static int parse_number(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                        struct err *err)
{
    unsigned long long number = strtoull(text, NULL, 10);
    if (!text[0] || text[strspn(text, "0123456789")] || number < least || number > most)
        return err_set(err, "'%s' is not a whole number from %u to %u", text, least, most);
    *out = (uint32_t)number;
    return 0;
}

static int parse_switch(const char *text, bool *out, struct err *err)
{
    if (strcasecmp(text, "yes") != 0 && strcasecmp(text, "no") != 0)
        return err_set(err, "'%s' is neither yes nor no", text);
    *out = !strcasecmp(text, "yes");
    return 0;
}

static int replace(char **field, const char *text)
{
    free(*field);
    *field = mem_copy_text(text);
    return 0;
}

static int set_foreground(struct settings *settings, const char *value, struct err *err)
{
    return parse_switch(value, &settings->in_foreground, err);
}

static int set_private(struct settings *settings, const char *value, struct err *err)
{
    return parse_switch(value, &settings->is_private, err);
}

static int set_slots(struct settings *settings, const char *value, struct err *err)
{
    return parse_number(value, 0, LIMIT_SLOTS, &settings->slots, err);
}

static int set_idle_after(struct settings *settings, const char *value, struct err *err)
{
    return parse_number(value, 0, MOST_IDLE_AFTER_SECONDS, &settings->idle_after_seconds, err);
}

static int set_port(struct settings *settings, const char *value, struct err *err)
{
    uint32_t port = 0;
    if (parse_number(value, 1, UINT16_MAX, &port, err))
        return -1;
    settings->port = (uint16_t)port;
    return 0;
}

static int set_policy(struct settings *settings, const char *value, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(policy_names); i++) {
        if (!strcasecmp(value, policy_names[i])) {
            settings->policy = (enum lending_policy)i;
            return 0;
        }
    }
    return err_set(err, "'%s' is not one of shared, away-only and dedicated", value);
}

/* The node reads it after leaving its working directory and the descriptors that it inherited. */
static int set_key_file(struct settings *settings, const char *value, struct err *err)
{
    struct stat about;
    char real[PATH_MAX];
    if (access(value, R_OK) || stat(value, &about))
        return err_system(err, "cannot read '%s'", value);
    if (!S_ISREG(about.st_mode))
        return err_set(err, "'%s' is not a regular file", value);
    if (!realpath(value, real))
        return err_system(err, "cannot read '%s'", value);
    return replace(&settings->key_file, real);
}

static int set_interface(struct settings *settings, const char *value, struct err *err)
{
    if (!if_nametoindex(value))
        return err_set(err, "this PC has no network interface '%s'", value);
    return replace(&settings->interface, value);
}

static int add_peer(struct settings *settings, const char *value, struct err *err)
{
    if (!value[0] || strpbrk(value, " \t\r\n/,"))
        return err_set(err, "'%s' is not HOST or HOST:PORT", value);
    strings_add(&settings->peers, value);
    return 0;
}

static int set_name(struct settings *settings, const char *value, struct err *err)
{
    char name[LIMIT_NAME];
    text_copy(name, sizeof name, value);
    text_make_printable(name);
    if (!value[0] || strcmp(name, value) != 0)
        return err_set(err, "a name is 1 to %d bytes of printable text", LIMIT_NAME - 1);
    return replace(&settings->name, value);
}

const struct setting settings_table[] = {
    {"foreground", NULL, "stay attached, and log to stderr", set_foreground},
    {"slots", "N", "cores to put to work (default: all; 0 lends none)", set_slots},
    {"policy", "P", "shared (default), away-only or dedicated", set_policy},
    {"idle-after", "SECONDS", "time without input until the owner is away (default: 300)",
     set_idle_after},
    {"private", NULL, "neither open a door nor walk through one", set_private},
    {"key-file", "FILE", "use the key in FILE, from `mesh keygen`", set_key_file},
    {"peer", "ADDRESS", "also contact HOST[:PORT]; may be repeated", add_peer},
    {"port", "N", "UDP and TCP port (default: 6374, or a free one)", set_port},
    {"interface", "NAME", "use only this interface; lo stays on this PC", set_interface},
    {"name", "NAME", "what other nodes call this one (default: the host name)", set_name},
    {0},
};

void settings_init(struct settings *settings)
{
    uint32_t cpus = probe_cpus();
    *settings = (struct settings){
        .slots = MIN_OF(cpus, LIMIT_SLOTS),
        .idle_after_seconds = DEFAULT_IDLE_AFTER_SECONDS,
        .policy = LENDING_SHARED,
    };
}

void settings_free(struct settings *settings)
{
    free(settings->join_code);
    free(settings->key_file);
    free(settings->interface);
    free(settings->name);
    strings_free(&settings->peers);
}

const struct setting *settings_find(struct span key)
{
    for (const struct setting *setting = settings_table; setting->key; setting++)
        if (span_equal(key, span_of_text(setting->key)))
            return setting;
    return NULL;
}

const char *settings_policy_name(enum lending_policy policy)
{
    return policy_names[policy];
}
