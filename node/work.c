#include "node/work.h"

#include <stdlib.h>

#include "node/lender/lending.h"
#include "node/origin/origin.h"

struct work {
    struct room *room;
    struct origin *origin;
    struct lending *lending;
    struct channel_credentials credentials;
    char name[LIMIT_NAME];
    uint32_t slots;
};

static void on_load_changed(void *context)
{
    struct work *work = context;
    lending_set_reserved(work->lending, origin_load(work->origin).at_home);
}

static void on_task_travelled(void *context)
{
    struct work *work = context;
    room_note_task(work->room);
}

struct work *work_open(uv_loop_t *loop, const struct work_options *options, struct err *err)
{
    struct work *work = mem_new(sizeof *work);
    text_copy(work->name, sizeof work->name, options->name);
    work->credentials =
        (struct channel_credentials){NULL, options->identity, work->name, options->interface};
    work->slots = options->slots;
    struct lending_options lending = {&work->credentials, options->local_folder, options->slots,
                                      work, on_task_travelled};
    if (!(work->lending = lending_open(loop, &lending, err))) {
        free(work);
        return NULL;
    }
    struct origin_options origin = {.credentials = &work->credentials,
                                    .key_file = options->key_file,
                                    .cpus = options->cpus,
                                    .slots = options->slots,
                                    .context = work,
                                    .load_changed = on_load_changed,
                                    .borrowed = on_task_travelled};
    work->origin = origin_open(loop, &origin);
    return work;
}

void work_set_room(struct work *work, struct room *room)
{
    work->room = room;
    work->credentials.key = room_key(room);
}

void work_close(struct work *work)
{
    origin_close(work->origin);
    lending_close(work->lending);
    free(work);
}

void work_read_status(const struct work *work, struct work_status *out)
{
    struct origin_load load = origin_load(work->origin);
    const char *obstacle = lending_obstacle(work->lending);
    uint32_t lent = lending_running(work->lending);
    *out = (struct work_status){.slots = *obstacle ? 0 : work->slots,
                                .running = load.at_home + lent,
                                .lent = lent,
                                .borrowed = load.borrowed,
                                .queued = load.queued};
    text_copy(out->not_lending, sizeof out->not_lending, obstacle);
}

void work_submit(struct work *work, struct channel *wrapper, pid_t pid, const wire_value *request)
{
    origin_submit(work->origin, wrapper, pid, request);
}

void work_member_changed(struct work *work, const struct member *member)
{
    origin_member_changed(work->origin, member);
    /* One that only seems dead may still be connected, and its silence is dealt with there. */
    if (member->state == MEMBER_LEFT)
        lending_forget(work->lending, &member->id);
}

void work_key_changed(struct work *work)
{
    work->credentials.key = room_key(work->room);
    origin_disconnect(work->origin);
    lending_forget(work->lending, NULL);
}

void work_accept(struct work *work, int socket_fd)
{
    lending_accept(work->lending, socket_fd);
}
