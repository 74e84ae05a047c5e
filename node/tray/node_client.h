/* The tray's line to one node: it keeps a fresh report, passes on commands, and says whether
 * somebody is at the desktop. The control client blocks, so requests go one at a time on a worker
 * thread, and a frozen node holds up neither the menu nor another node. */
#pragma once

#include <uv.h>

#include "node/control/status.h"

struct contact;

struct contact_callbacks {
    void *context;
    void (*updated)(void *context);
    void (*refused)(void *context, const char *reason); /* a command failed */
};

/* `connect_to_node` is called on the worker thread, and sets ENOENT if no node runs. */
struct contact *contact_open(uv_loop_t *loop, int (*connect_to_node)(struct err *err),
                             const struct contact_callbacks *callbacks);
/* No callback runs afterwards. Commands still go out, and then the memory is freed. */
void contact_close(struct contact *contact);

void contact_refresh(struct contact *contact);
/* Takes over `request`. A refresh follows. */
void contact_command(struct contact *contact, struct buf *request);

/* NULL if the node did not answer. Lasts until the next `updated`. */
const struct report *contact_report(const struct contact *contact);
/* Why it did not, or NULL if it did or simply does not run. */
const char *contact_trouble(const struct contact *contact);
