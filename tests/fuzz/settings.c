/* Settings files, and values as people write them. */
#include "node/cluster/peer_names.h"
#include "node/config/config_parse.h"
#include "node/config/units.h"
#include "tests/fuzz/fuzz.h"

static void show(const struct settings *settings, const struct setting *setting)
{
    free(settings_show(settings, setting));
}

static bool run_file(struct span input, struct buf *again)
{
    struct config_layer layer = {0};
    struct settings settings;
    struct err err;
    int status = config_parse(&layer, input, "/etc/mesh.conf", true, &err);
    assert(!status || (!layer.entries.count && text_starts_with(err.text, "/etc/mesh.conf")));
    settings_init(&settings);
    for (const struct setting *setting = settings_table; !status && setting->key; setting++) {
        config_layer_apply(&layer, setting, &settings);
        if (config_layer_find(&layer, setting))
            show(&settings, setting);
    }
    settings_free(&settings);
    config_layer_free(&layer);
    return !status;
}

static bool run_hours(struct span input, struct buf *again)
{
    struct hours hours = {0}, reread = {0};
    char *text = fuzz_text(input);
    int status = hours_add(&hours, text, NULL);
    if (!status) {
        struct buf shown = {0};
        hours_show(&hours, &shown);
        assert(!hours_add(&reread, buf_text(&shown), NULL));
        assert(!memcmp(&hours, &reread, sizeof hours));
        buf_free(&shown);
    }
    free(text);
    return !status;
}

static bool run_units(struct span input, struct buf *again)
{
    char *text = fuzz_text(input), shown[UNITS_TEXT_SIZE];
    uint32_t value, reread;
    bool is_duration = !units_parse_seconds(text, 0, UINT32_MAX, &value, NULL);
    if (is_duration) {
        assert(
            !units_parse_seconds(units_show_seconds(value, shown), 0, UINT32_MAX, &reread, NULL));
        assert(reread == value);
    }
    bool is_size = !units_parse_mb(text, 0, UINT32_MAX, &value, NULL);
    if (is_size) {
        assert(!units_parse_mb(units_show_mb(value, shown), 0, UINT32_MAX, &reread, NULL));
        assert(reread == value);
    }
    free(text);
    return is_duration || is_size;
}

/* As with --interface lo, so no name is looked up. */
static bool run_peer(struct span input, struct buf *again)
{
    struct address_list found = {0};
    char *text = fuzz_text(input);
    int status = peer_name_resolve(text, &fuzz_address.port, 1, true, &found, NULL);
    for (size_t i = 0; i < found.all.count; i++)
        assert(found.all.items[i].ip[12] == 127 && found.all.items[i].port);
    free(found.all.items);
    free(text);
    return !status;
}

const struct parser fuzz_settings[] = {
    {"file", run_file,
     .sample = "\xef\xbb\xbf# a room\r\nslots = 4\npolicy = away-only\nidle-after = 5m\n"
               "memory-reserve = 1G\nprivate = yes\nkey-file = /etc/key\npeer = pc1:6374\n"
               "name = \"pc 2\"\nhours = sat-sun\nmax-priority = idle\n"},
    {"hours", run_hours, .sample = "mon-fri 18:00-08:00; sat,sun"},
    {"duration", run_units, .sample = "1.5 hours"},
    {"size", run_units, .sample = "1.5 GiB"},
    {"peer", run_peer, .sample = "127.0.0.1:6374"},
    {0},
};
