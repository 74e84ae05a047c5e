/* The PCs that this user has accepted or refused. */
#pragma once

#include "base/err.h"
#include "base/fingerprint.h"
#include "base/limits.h"
#include "base/mem.h"

#define KNOWN_HOSTS_DIR "known-hosts-v1"
/* Where `mesh container` mounts that directory. */
#define KNOWN_HOSTS_IN_CONTAINER "/run/mesh"

struct known_host {
    struct fingerprint fingerprint;
    char name[LIMIT_NAME]; /* as it was then; printable */
    bool is_accepted;
};

/* Free `all.items`. */
struct known_hosts {
    VEC(struct known_host) all;
};

/* Replaces what `hosts` holds. An entry that cannot be read is a refusal. */
void known_hosts_load(struct known_hosts *hosts, const char *state_dir);
const struct known_host *known_hosts_find(const struct known_hosts *hosts,
                                          const struct fingerprint *fingerprint);
int known_hosts_save(const struct known_host *host, const char *state_dir, struct err *err);
/* Differs after a change. */
int64_t known_hosts_stamp(const char *state_dir);
