#include "node/host/choices.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "node/host/settings.h"

#define FILE_NAME "choices"
#define VERSION 1

static int64_t boot_ms(void)
{
    return clock_read_ns(CLOCK_BOOTTIME) / 1000000;
}

void choices_pause(struct choices *choices, uint32_t seconds)
{
    choices->is_paused = true;
    choices->pause_ends_ms = seconds ? boot_ms() + (int64_t)seconds * 1000 : 0;
}

uint32_t choices_pause_seconds(const struct choices *choices)
{
    int64_t left_ms = choices->is_paused ? choices->pause_ends_ms - boot_ms() : 0;
    return left_ms > 0 ? (uint32_t)((left_ms + 999) / 1000) : 0;
}

bool choices_is_paused(const struct choices *choices)
{
    return choices->is_paused && (!choices->pause_ends_ms || choices_pause_seconds(choices));
}

/* Only the date carries over a reboot. A clock that was set back must not lengthen the pause. */
static void read_pause(struct choices *choices, const wire_value *map)
{
    uint32_t seconds = wire_u32(map, "seconds");
    uint64_t now = (uint64_t)time(NULL), saved = wire_uint(map, "saved");
    uint64_t passed = now > saved ? now - saved : 0;
    if (wire_bool(map, "paused") && (!seconds || passed < seconds))
        choices_pause(choices, seconds ? seconds - (uint32_t)passed : 0);
}

static int parse(struct choices *choices, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    char policy[16];
    if (wire_parse(&doc, bytes, err))
        return -1;
    bool is_known = wire_uint(&doc.root, "v") == VERSION;
    if (is_known) {
        read_pause(choices, &doc.root);
        wire_text(&doc.root, "policy", policy, sizeof policy);
        wire_text(&doc.root, "replaced", choices->replaced, sizeof choices->replaced);
        choices->has_policy = !settings_parse_policy(policy, &choices->policy, NULL);
    }
    wire_doc_free(&doc);
    return is_known ? 0 : err_set(err, "it is not version %d", VERSION);
}

int choices_load(struct choices *choices, const char *folder, struct err *err)
{
    struct buf bytes = {0};
    char *path = path_join(folder, FILE_NAME);
    *choices = (struct choices){0};
    int status = file_read(path, LIMIT_SETTINGS_FILE, &bytes, err);
    if (status && err->number == ENOENT)
        status = 0;
    else if (!status && parse(choices, buf_span(&bytes), err))
        status = err_wrap(err, "%s", path);
    buf_free(&bytes);
    free(path);
    return status;
}

int choices_save(const struct choices *choices, const char *folder, struct err *err)
{
    struct buf bytes = {0};
    struct wire_out out = wire_begin(&bytes);
    wire_put_uint(&out, "v", VERSION);
    wire_put_uint(&out, "saved", (uint64_t)time(NULL));
    wire_put_uint(&out, "seconds", choices_pause_seconds(choices));
    wire_put_bool(&out, "paused", choices_is_paused(choices));
    wire_put_text(&out, "policy", choices->has_policy ? policy_name(choices->policy) : "");
    wire_put_text(&out, "replaced", choices->replaced);
    char *path = path_join(folder, FILE_NAME);
    int status = file_replace(path, buf_span(&bytes), 0600, err);
    free(path);
    buf_free(&bytes);
    return status;
}
