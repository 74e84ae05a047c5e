/* The node, its settings, its key and its door. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/cluster/join_code.h"
#include "node/cluster/saved_state.h"
#include "node/control/client.h"
#include "node/doctor/checks.h"
#include "node/host/paths.h"

#define JOIN_WAIT_MS 1500

int checkup_fetch(struct report *report, struct err *err)
{
    int fd = control_connect_lender(err);
    if (fd < 0 && (fd = control_connect(err)) < 0)
        return -1;
    int status = report_fetch_from(fd, report, err);
    close(fd);
    return status;
}

/* A node that has only just started is given time to join. */
static bool await_report(struct report *report, struct err *err)
{
    for (uint64_t deadline = clock_ms() + JOIN_WAIT_MS; !checkup_fetch(report, err);) {
        if (report->joined || clock_ms() >= deadline)
            return true;
        report_free(report);
        poll(NULL, 0, 100);
    }
    return false;
}

static void find_node(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    struct err err;
    checkup->has_node = await_report(&checkup->report, &err);
    if (checkup->has_node)
        checkup_say(checkup, "node", HEALTH_OK, NULL, "%s is running%s", report->self.vitals.name,
                    report->is_system  ? " as the system service"
                    : report->is_guest ? " as a guest, which only borrows"
                                       : "");
    else if (err.number == ENOENT)
        checkup_say(checkup, "node", HEALTH_WARNING,
                    "run `mesh up`, or as root `systemctl enable --now mesh`",
                    "none is running, so compiles stay on this PC");
    else
        checkup_say(checkup, "node", HEALTH_BROKEN,
                    "if it is stuck, end it and run `mesh up`, or as root `systemctl restart mesh`",
                    "%s", err.text);
}

static void check_settings(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    struct err err;
    char *user_path = config_user_path();
    checkup->has_config = !config_load(&checkup->config, user_path, CONFIG_ADMIN_PATH, &err);
    /* The service's key file is not for its users to read, even while the service is stopped. */
    if (report->is_system || config_key_is_the_services(&checkup->config)) {
        config_free(&checkup->config);
        checkup->config = (struct config){.role = CONFIG_FOR_GUEST};
        checkup->has_config = !config_load(&checkup->config, user_path, CONFIG_ADMIN_PATH, &err);
    }
    free(user_path);
    if (!checkup->has_config || report->config_error[0])
        checkup_say(checkup, "settings", HEALTH_BROKEN,
                    "mend that; `mesh up --check` shows what then applies", "%s",
                    checkup->has_config ? report->config_error : err.text);
    else if (report->config_note[0])
        checkup_say(checkup, "settings", HEALTH_WARNING,
                    "restart the node, without what the administrator overrides", "%s",
                    report->config_note);
    else
        checkup_say(checkup, "settings", HEALTH_OK, NULL, "no errors");
}

static void check_roles(struct checkup *checkup)
{
    static const char administrator[] =
        "see `off`, `hours` and `group` in " CONFIG_ADMIN_PATH ", or ask the administrator";
    const struct report *report = &checkup->report;
    const char *not_borrowing = report->not_borrowing;
    struct report own = {0};
    if (report->is_system && !report_fetch(&own, NULL))
        not_borrowing = own.not_borrowing[0] || own.joined ? own.not_borrowing : own.advice;
    if (not_borrowing[0])
        checkup_say(checkup, "borrowing", HEALTH_WARNING, administrator, "%s", not_borrowing);
    report_free(&own);
    if (report->not_lending[0] && !report->is_guest)
        checkup_say(checkup, "lending", HEALTH_WARNING,
                    report->is_paused ? "run `mesh resume`"
                                      : "if that is not meant, see the checks below, and the "
                                        "policy and hours that `mesh up --check` shows",
                    "%s", report->not_lending);
}

/* Returns whether there is one. */
static bool check_key_file(struct checkup *checkup)
{
    const char *path = checkup->has_config ? checkup->config.now.key_file : NULL;
    struct mesh_key key;
    struct stat about;
    struct err err;
    if (!path)
        return false;
    if (key_file_read(&key, path, &err))
        checkup_say(checkup, "key", HEALTH_BROKEN,
                    "copy the file from a member again; `mesh keygen` makes one for a new mesh",
                    "%s", err.text);
    else if (!stat(path, &about) && about.st_mode & S_IROTH)
        checkup_say(checkup, "key", HEALTH_WARNING, "run `chmod o-r` on it",
                    "every user can read the key in %s", path);
    else
        checkup_say(checkup, "key", HEALTH_OK, NULL, "in %s", path);
    sodium_memzero(&key, sizeof key);
    return true;
}

static void check_stored_key(struct checkup *checkup)
{
    struct dirs dirs;
    struct membership membership = {0};
    struct err err;
    if (dirs_find(&dirs, false, &err)) {
        checkup_say(checkup, "key", HEALTH_BROKEN, "set MESH_HOME to a directory of your own", "%s",
                    err.text);
        return;
    }
    int stored = membership_load(&membership, dirs.state, &err);
    sodium_memzero(&membership, sizeof membership);
    if (stored < 0)
        checkup_say(checkup, "key", HEALTH_BROKEN, "run `mesh leave`, then join again", "%s",
                    err.text);
    else if (stored)
        checkup_say(checkup, "key", HEALTH_OK, NULL, "stored in %s", dirs.state);
    else
        checkup_say(checkup, "key", HEALTH_SKIPPED, NULL, "this user holds no mesh's key");
}

static void check_key(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    bool has_file = check_key_file(checkup);
    if (checkup->has_node && !report->joined)
        checkup_say(checkup, "key", HEALTH_BROKEN,
                    report->is_guest
                        ? "get a new code from `mesh invite --guest`, or see that a member is up"
                        : "run `mesh invite --open` on a member, or `mesh up CODE` here",
                    "not in a mesh: %s", report->advice);
    else if (checkup->has_node && !has_file)
        checkup_say(checkup, "key", HEALTH_OK, NULL, "the node holds %s",
                    report->is_guest ? "a ticket" : "the mesh's key");
    else if (!has_file)
        check_stored_key(checkup);
}

static void check_door(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    if (!report->joined || report->is_guest)
        checkup_say(checkup, "door", HEALTH_SKIPPED, NULL, "only a member knows of it");
    else if (report->door_seconds)
        checkup_say(checkup, "door", HEALTH_WARNING,
                    "once every PC is in, run `mesh invite --close`",
                    "open for %u more min: anyone on this network can get the key",
                    (report->door_seconds + 59) / 60);
    else
        checkup_say(checkup, "door", HEALTH_OK, NULL, "shut; `mesh invite` adds a PC");
}

void check_node(struct checkup *checkup)
{
    find_node(checkup);
    check_settings(checkup);
    check_roles(checkup);
    check_key(checkup);
    check_door(checkup);
}
