#include "node/config/overrides.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/schema.h"
#include "node/config/config_keys.h"

#define FILE_NAME "choices"
#define VERSION 1

/* The file. `saved` is a date, and `pauses` an array of saved_pause. */
RECORD(saved_overrides, (uint64_t, v), (uint64_t, saved), (struct span, policy),
       (struct span, replaced), (uint32_t, chooser), (const wire_value *, pauses));
RECORD(saved_pause, (uint32_t, user), (uint32_t, seconds));

bool overrides_pause(struct overrides *overrides, uid_t user, uint32_t seconds)
{
    size_t at = 0;
    while (at < overrides->pause_count && overrides->pauses[at].user != user)
        at++;
    if (at == LIMIT_PAUSES)
        return false;
    overrides->pauses[at] =
        (struct pause){user, seconds ? (int64_t)clock_boot_ms() + (int64_t)seconds * 1000 : 0};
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
        if (overrides->pauses[i].ends_ms &&
            overrides->pauses[i].ends_ms <= (int64_t)clock_boot_ms())
            overrides_end_pause(overrides, i);
}

/* A pause that has run out but is not yet ended is still a timed one. */
static uint32_t seconds_left(const struct pause *pause)
{
    int64_t left_ms = pause->ends_ms - (int64_t)clock_boot_ms();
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

static int read_fields(struct overrides *overrides, const wire_value *map, struct err *err)
{
    struct saved_overrides file = WIRE_READ(saved_overrides, map);
    if (file.v > VERSION)
        return err_set(err, "a newer release of mesh wrote it");
    if (file.v != VERSION || !file.pauses || file.pauses->type != MSGPACK_OBJECT_ARRAY)
        return err_set(err, "it is damaged");
    /* Only the date carries over a reboot. A clock that was set back must not lengthen a pause. */
    uint64_t now = (uint64_t)time(NULL), passed = now > file.saved ? now - file.saved : 0;
    for (size_t i = 0; i < wire_count(file.pauses); i++) {
        struct saved_pause pause = WIRE_READ(saved_pause, wire_at(file.pauses, i));
        if (!pause.seconds || passed < pause.seconds)
            overrides_pause(overrides, pause.user,
                            pause.seconds ? pause.seconds - (uint32_t)passed : 0);
    }
    char policy[16];
    span_to_text(file.policy, policy, sizeof policy);
    span_to_text(file.replaced, overrides->replaced, sizeof overrides->replaced);
    overrides->chooser = file.chooser;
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
    WIRE_PUT(&out, saved_overrides, .v = VERSION, .saved = (uint64_t)time(NULL),
             .policy = span_of_text(overrides->has_policy ? policy_name(overrides->policy) : ""),
             .replaced = span_of_text(overrides->replaced), .chooser = overrides->chooser);
    struct wire_out pauses = wire_put_array(&out, WIRE_KEY(saved_overrides, pauses));
    for (size_t i = 0; i < overrides->pause_count; i++) {
        const struct pause *pause = &overrides->pauses[i];
        struct wire_out map = wire_put_map(&pauses, NULL);
        WIRE_PUT(&map, saved_pause, .user = pause->user, .seconds = seconds_left(pause));
    }
    char *path = path_join(dir, FILE_NAME);
    int status = file_replace(path, buf_span(&bytes), 0600, err);
    free(path);
    buf_free(&bytes);
    return status;
}
