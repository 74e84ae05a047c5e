/* Seals what is stored. A PC that keeps an entry can read nothing in it: the manifest opens to one
 * who has the command and its sources, and the result to one who has every input. */
#pragma once

#include "toolchain/cache/manifest.h"
#include "toolchain/cache/local_storage.h"
#include "toolchain/action/result.h"

/* What it takes to file a result. Zero it to start. */
struct label {
    struct hash key; /* the recipe's */
    struct hash unlock;
    struct buf manifest; /* as manifest_write gives it */
};

/* As draw_up_manifest. Free the label even after a failure. */
int label_make(const struct subject *subject, const struct trace *trace,
               const struct trace *preprocessing, const struct outcome *outcome,
               struct label *label, struct err *err);
void label_write(const struct label *label, struct wire_out *array);
bool label_read(struct label *label, const wire_value *map);
void label_free(struct label *label);

/* The names under which a recipe and a result are filed, which give away neither. */
struct hash parcel_key(const struct hash *recipe_key);
struct hash parcel_id(const struct hash *unlock);

/* Fills in `entry`, which borrows from `bytes`. `outcome` is a message for outcome_read, from a run
 * in `root`. False if it is too large, or the disk too full. */
bool parcel_seal(const struct label *label, const char *root, struct span outcome,
                 struct buf *bytes, struct cached *entry);

/* manifest_check, on a sealed manifest. */
bool parcel_check(struct span sealed_manifest, const struct subject *subject,
                  struct reading *reading);
/* Appends a message for outcome_read, as the task in `terms` would have left it. Each output is to
 * be made as `kinds` says. */
int parcel_open(struct span sealed, const struct reading *reading, const struct terms *terms,
                const enum change_kind *kinds, struct buf *outcome, struct err *err);
