/* The settings from one source: a file, or the flags. */
#pragma once

#include "node/config/config_keys.h"

#define CONFIG_FILE_VERSION 1

struct config_entry {
    const struct setting *setting;
    char *value; /* one that settings_set takes */
    unsigned line;
};

/* Zero it to start. */
struct config_layer {
    VEC(struct config_entry) entries;
    struct strings templates; /* "NAME.VERB=COMMAND", of each key explore.NAME.VERB */
};

/* Fails as settings_set does. */
int config_layer_add(struct config_layer *layer, const struct setting *setting, const char *value,
                     unsigned line, struct err *err);
/* The last entry for the setting, or NULL. */
const struct config_entry *config_layer_find(const struct config_layer *layer,
                                             const struct setting *setting);
void config_layer_apply(const struct config_layer *layer, const struct setting *setting,
                        struct settings *to);
/* Leaves it empty and usable. */
void config_layer_free(struct config_layer *layer);

/* Both replace the layer, or fail with "PATH:LINE: cause" and leave it as it was. */
int config_parse(struct config_layer *layer, struct span bytes, const char *path,
                 bool may_set_rules, struct err *err);
/* A file that does not exist is an empty one. */
int config_parse_file(struct config_layer *layer, const char *path, bool may_set_rules,
                      struct err *err);
