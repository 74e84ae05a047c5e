/* The settings from one source: a file, or the flags. */
#pragma once

#include "node/config/config_keys.h"

#define LAYER_FILE_VERSION 1

struct layer_entry {
    const struct setting *setting;
    char *value; /* one that settings_set takes */
    unsigned line;
};

/* Zero it to start. */
struct layer {
    VEC(struct layer_entry) entries;
    struct strings templates; /* "NAME.VERB=COMMAND", of each key explore.NAME.VERB */
};

/* Fails as settings_set does. */
int layer_add(struct layer *layer, const struct setting *setting, const char *value, unsigned line,
              struct err *err);
/* The last entry for the setting, or NULL. */
const struct layer_entry *layer_find(const struct layer *layer, const struct setting *setting);
void layer_apply(const struct layer *layer, const struct setting *setting, struct settings *to);
/* Leaves it empty and usable. */
void layer_free(struct layer *layer);

/* Both replace the layer, or fail with "PATH:LINE: cause" and leave it as it was. */
int layer_parse(struct layer *layer, struct span bytes, const char *path, bool may_set_rules,
                struct err *err);
/* A file that does not exist is an empty one. */
int layer_read(struct layer *layer, const char *path, bool may_set_rules, struct err *err);
