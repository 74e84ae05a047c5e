#include "node/config/overrides.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "node/config/config_keys.h"

#define FILE_NAME "choices"
#define VERSION 1

static int64_t boot_ms(void)
{
    return clock_read_ns(CLOCK_BOOTTIME) / 1000000;
}

bool overrides_pause(struct overrides *overrides, uid_t user, uint32_t seconds)
{
    size_t at = 0;
    while (at < overrides->pause_count && overrides->pauses[at].user != user)
        at++;
    if (at == LIMIT_PAUSES)
        return false;
    overrides->pauses[at] = (struct pause){user, seconds ? boot_ms() + (int64_t)seconds * 1000 : 0};
    overrides->pause_count = MAX_OF(overrides->pause_count, at + 1);
    return true;
}

void overrides_end_pause(struct overrides *overrides, size_t index)
{
    overrides->pauses[index] = overrides->pauses[--overrides->pause_count];
}

void overrides_end_expired_pauses(struct overrides *overrides)
{
    for (size_t i = overrides->pause_count; i-- > 0;)
        if (overrides->pauses[i].ends_ms && overrides->pauses[i].ends_ms <= boot_ms())
            overrides_end_pause(overrides, i);
}

/* A pause that has run out but is not yet ended is still a timed one. */
static uint32_t seconds_left(const struct pause *pause)
{
    int64_t left_ms = pause->ends_ms - boot_ms();
    return pause->ends_ms ? (uint32_t)((MAX_OF(left_ms, 1) + 999) / 1000) : 0;
}

uint32_t overrides_pause_seconds(const struct overrides *overrides)
{
    uint32_t longest = 0;
    if (overrides->is_unreadable)
        return 0;
    for (size_t i = 0; i < overrides->pause_count; i++) {
        uint32_t seconds = seconds_left(&overrides->pauses[i]);
        if (!seconds)
            return 0;
        longest = MAX_OF(longest, seconds);
    }
    return longest;
}

/* Only the date carries over a reboot. A clock that was set back must not lengthen a pause. */
static void read_pauses(struct overrides *overrides, const wire_value *map)
{
    const wire_value *pauses = wire_get(map, "pauses");
    uint64_t now = (uint64_t)time(NULL), saved = wire_uint(map, "saved");
    uint64_t passed = now > saved ? now - saved : 0;
    for (size_t i = 0; i < wire_count(pauses); i++) {
        const wire_value *pause = wire_at(pauses, i);
        uint32_t seconds = wire_u32(pause, "seconds");
        if (!seconds || passed < seconds)
            overrides_pause(overrides, wire_u32(pause, "user"),
                            seconds ? seconds - (uint32_t)passed : 0);
    }
}

static int read_fields(struct overrides *overrides, const wire_value *map, struct err *err)
{
    char policy[16];
    const wire_value *pauses = wire_get(map, "pauses");
    if (wire_uint(map, "v") > VERSION)
        return err_set(err, "a newer release of mesh wrote it");
    if (wire_uint(map, "v") != VERSION || !pauses || pauses->type != MSGPACK_OBJECT_ARRAY)
        return err_set(err, "it is damaged");
    read_pauses(overrides, map);
    overrides->chooser = wire_u32(map, "chooser");
    wire_text(map, "policy", policy, sizeof policy);
    wire_text(map, "replaced", overrides->replaced, sizeof overrides->replaced);
    overrides->has_policy = policy[0];
    if (overrides->has_policy && settings_parse_policy(policy, &overrides->policy, NULL))
        return err_set(err, "it names an unknown policy");
    return 0;
}

static int parse(struct overrides *overrides, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    if (wire_parse(&doc, bytes, err))
        return -1;
    int status = read_fields(overrides, &doc.root, err);
    wire_doc_free(&doc);
    return status;
}

int overrides_load(struct overrides *overrides, const char *dir, struct err *err)
{
    struct buf bytes = {0};
    char *path = path_join(dir, FILE_NAME);
    *overrides = (struct overrides){0};
    int status = file_read(path, LIMIT_SETTINGS_FILE, &bytes, err);
    if (status && err->number == ENOENT)
        status = 0;
    else if (!status && parse(overrides, buf_span(&bytes), err))
        status = err_wrap(err, "%s", path);
    if (status)
        *overrides = (struct overrides){.is_unreadable = true};
    buf_free(&bytes);
    free(path);
    return status;
}

int overrides_save(const struct overrides *overrides, const char *dir, struct err *err)
{
    if (overrides->is_unreadable)
        return err_set(err, "the stored pause cannot be read, and is kept until `mesh resume`");
    struct buf bytes = {0};
    struct wire_out out = wire_begin(&bytes);
    wire_put_uint(&out, "v", VERSION);
    wire_put_uint(&out, "saved", (uint64_t)time(NULL));
    wire_put_text(&out, "policy", overrides->has_policy ? policy_name(overrides->policy) : "");
    wire_put_text(&out, "replaced", overrides->replaced);
    wire_put_uint(&out, "chooser", overrides->chooser);
    struct wire_out pauses = wire_put_array(&out, "pauses");
    for (size_t i = 0; i < overrides->pause_count; i++) {
        struct wire_out pause = wire_put_map(&pauses, NULL);
        wire_put_uint(&pause, "user", overrides->pauses[i].user);
        wire_put_uint(&pause, "seconds", seconds_left(&overrides->pauses[i]));
    }
    char *path = path_join(dir, FILE_NAME);
    int status = file_replace(path, buf_span(&bytes), 0600, err);
    free(path);
    buf_free(&bytes);
    return status;
}
