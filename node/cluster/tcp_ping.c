/* A kernel completes connections for a process that gets no CPU, and refuses them for one that is
 * gone. That tells a starved member from a dead one. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gossip/update.h"
#include "node/cluster/state.h"

#define MOST_TRIALS 16
#define LOOK_EVERY_MS 100
#define TRIAL_MS 1500

void port_trial_start(struct room *room, const struct member *member)
{
    struct sockaddr_storage name;
    socklen_t size = address_to_socket(&member->address, &name);
    if (room->port_trials.count >= MOST_TRIALS ||
        (room->sockets.only_loopback && !address_is_loopback(&member->address)))
        return;
    int fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    (void)!connect(fd, (struct sockaddr *)&name, size); /* the outcome is looked at later */
    VEC_PUSH(room->port_trials, ((struct port_trial){fd, member->id, room->now + TRIAL_MS}));
    room_wake_at(room, room->now + LOOK_EVERY_MS);
}

static bool is_connected(int fd)
{
    struct sockaddr_storage name;
    socklen_t size = sizeof name;
    return !getpeername(fd, (struct sockaddr *)&name, &size);
}

void port_trials_tick(struct room *room)
{
    for (size_t i = room->port_trials.count; i-- > 0;) {
        const struct port_trial *trial = &room->port_trials.items[i];
        bool has_answered = is_connected(trial->fd);
        if (has_answered)
            swim_port_answered(room->swim, room->now, &trial->id);
        if (has_answered || room->now >= trial->until) {
            close(trial->fd);
            VEC_SWAP_REMOVE(room->port_trials, i);
        }
    }
    if (room->port_trials.count)
        room_wake_at(room, room->now + LOOK_EVERY_MS);
}

void port_trials_free(struct room *room)
{
    for (size_t i = 0; i < room->port_trials.count; i++)
        close(room->port_trials.items[i].fd);
    free(room->port_trials.items);
}
