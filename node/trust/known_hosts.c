/* A file for each PC, named by its fingerprint, so that PCs with one home never undo each other's
 * answers. It has one line: a verdict and the PC's name. */
#include "node/trust/known_hosts.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/str.h"

#define ACCEPTED "accepted "
#define REFUSED "refused "
#define MOST_HOSTS 65536

static void read_entry(struct known_host *host, const char *dir, const char *file_name)
{
    char line[sizeof ACCEPTED + LIMIT_NAME] = "";
    char *path = path_join(dir, file_name);
    host->is_accepted = file_read_line(path, line, sizeof line) && text_starts_with(line, ACCEPTED);
    const char *space = strchr(line, ' ');
    text_copy(host->name, sizeof host->name, space ? space + 1 : "?");
    text_make_printable(host->name);
    free(path);
}

void known_hosts_load(struct known_hosts *hosts, const char *state_dir)
{
    char *dir = path_join(state_dir, KNOWN_HOSTS_DIR);
    DIR *listing = opendir(dir);
    hosts->all.count = 0;
    for (const struct dirent *entry;
         listing && hosts->all.count < MOST_HOSTS && (entry = readdir(listing));) {
        struct known_host host;
        if (!fingerprint_from_text(&host.fingerprint, entry->d_name))
            continue;
        read_entry(&host, dir, entry->d_name);
        VEC_PUSH(hosts->all, host);
    }
    if (listing)
        closedir(listing);
    free(dir);
}

const struct known_host *known_hosts_find(const struct known_hosts *hosts,
                                          const struct fingerprint *fingerprint)
{
    for (size_t i = 0; i < hosts->all.count; i++)
        if (fingerprint_equal(&hosts->all.items[i].fingerprint, fingerprint))
            return &hosts->all.items[i];
    return NULL;
}

int known_hosts_save(const struct known_host *host, const char *state_dir, struct err *err)
{
    char file_name[FINGERPRINT_TEXT_SIZE], line[sizeof ACCEPTED + LIMIT_NAME];
    fingerprint_to_text(&host->fingerprint, file_name);
    text_format(line, sizeof line, "%s%s\n", host->is_accepted ? ACCEPTED : REFUSED, host->name);
    char *dir = path_join(state_dir, KNOWN_HOSTS_DIR), *path = path_join(dir, file_name);
    int status = file_make_dirs(dir, 0700, err);
    if (!status)
        status = file_replace(path, span_of_text(line), 0600, err);
    free(path);
    free(dir);
    return status;
}

int64_t known_hosts_stamp(const char *state_dir)
{
    struct stat status;
    char *dir = path_join(state_dir, KNOWN_HOSTS_DIR);
    int64_t stamp = stat(dir, &status) ? 0 : clock_nanoseconds(status.st_ctim);
    free(dir);
    return stamp;
}
