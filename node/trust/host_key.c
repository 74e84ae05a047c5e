/* The file holds the key's seed, written as a key file is. */
#include "node/trust/host_key.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "node/cluster/join_code.h"

#define FILE_NAME "host-key"

_Static_assert(sizeof(struct mesh_key) == crypto_sign_SEEDBYTES, "a key file holds a seed");

static void save(const struct mesh_key *seed, const char *path)
{
    struct buf text = {0};
    struct err err;
    key_text_write(seed, &text);
    if (file_replace(path, buf_span(&text), 0600, &err))
        log_info("other PCs will have to accept this one again after a restart: %s", err.text);
    sodium_memzero(text.data, text.size);
    buf_free(&text);
}

/* `seed` is a new one to begin with. */
static int load_or_save(struct mesh_key *seed, const char *state_dir, struct err *err)
{
    char *path = path_join(state_dir, FILE_NAME);
    int status = 0;
    if (access(path, F_OK))
        save(seed, path);
    else if (key_file_read(seed, path, err))
        status = err_wrap(err, "restore this PC's host key, or delete it to get a new one");
    free(path);
    return status;
}

int host_key_certify(struct identity *identity, const char *state_dir, struct err *err)
{
    struct mesh_key seed;
    mesh_key_generate(&seed);
    int status = state_dir ? load_or_save(&seed, state_dir, err) : 0;
    if (!status)
        identity_certify(identity, seed.bytes);
    sodium_memzero(&seed, sizeof seed);
    return status;
}
