/* Whether this PC can run others' tasks, and at which priorities. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "node/doctor/checks.h"
#include "node/lender/lender.h"
#include "node/lender/sandbox_pool.h"

#define SERVICE_REMEDY "use the system service: as root, `systemctl enable --now mesh`"

struct rehearsal {
    struct err obstacle; /* empty if a sandbox started */
    bool lacks_realtime;
    const char *yield_obstacle;
};

/* Starts a sandbox as a node would, with a store of its own. */
static void rehearse(struct rehearsal *out)
{
    char in_var[] = "/var/tmp/mesh-doctor-XXXXXX", in_tmp[] = "/tmp/mesh-doctor-XXXXXX";
    char *dir = mkdtemp(in_tmp);
    if (!dir && !(dir = mkdtemp(in_var))) {
        err_system(&out->obstacle, "cannot make a directory in /var/tmp");
        return;
    }
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct lending_options options = {.local_dir = dir, .slots = 1};
    struct lending *lending = lending_open(&loop, &options, &out->obstacle);
    if (lending) {
        *out = (struct rehearsal){.obstacle = lending->obstacle,
                                  .lacks_realtime = lending->powers.cpu_count > 1 &&
                                                    !lending->powers.has_realtime,
                                  .yield_obstacle = lending->yield_obstacle};
        lending_close(lending);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    file_remove_tree(AT_FDCWD, dir);
}

static bool setting_is(const char *path, const char *value)
{
    char line[32];
    return file_read_line(path, line, sizeof line) && !strcmp(line, value);
}

static bool apparmor_restricts(void)
{
    return setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
}

/* A guest never lends, so it loses nothing. */
static enum health health_without_lending(const struct checkup *checkup)
{
    return checkup->report.is_guest ? HEALTH_SKIPPED : HEALTH_BROKEN;
}

static void check_kernel(struct checkup *checkup)
{
    struct utsname system = {0};
    uname(&system);
    if (strverscmp(system.release, "5.6") < 0)
        checkup_say(checkup, "kernel", health_without_lending(checkup),
                    "upgrade the kernel; until then this PC can only borrow",
                    "Linux %s, but lending needs 5.6", system.release);
    else
        checkup_say(checkup, "kernel", HEALTH_OK, NULL, "Linux %s", system.release);
}

static const char *sandbox_remedy(void)
{
    if (setting_is("/proc/sys/user/max_user_namespaces", "0"))
        return "as root, run `sysctl user.max_user_namespaces=15000`, and put that in "
               "/etc/sysctl.d";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return "as root, run `sysctl kernel.unprivileged_userns_clone=1`, and put that in "
               "/etc/sysctl.d";
    if (apparmor_restricts())
        return "see the AppArmor check";
    return "run the node outside any container, chroot or unit that restricts namespaces";
}

static void check_apparmor(struct checkup *checkup, bool sandbox_works)
{
    if (!apparmor_restricts())
        checkup_say(checkup, "apparmor", HEALTH_OK, NULL, "it does not restrict user namespaces");
    else if (sandbox_works && !geteuid() && !checkup->report.is_system)
        checkup_say(checkup, "apparmor", HEALTH_SKIPPED, NULL,
                    "it restricts user namespaces, but not root's: run this as a user");
    else if (sandbox_works)
        checkup_say(checkup, "apparmor", HEALTH_OK, NULL, "it allows mesh user namespaces");
    else
        checkup_say(checkup, "apparmor", health_without_lending(checkup),
                    "install the package, which has one; or in mesh's source run "
                    "`scripts/apparmor \"$(command -v mesh)\"`. Then restart the node",
                    "it denies user namespaces to programs that have no profile");
}

static void check_priorities(struct checkup *checkup, const struct rehearsal *rehearsal)
{
    const struct report *report = &checkup->report;
    if (report->is_guest)
        checkup_say(checkup, "priorities", HEALTH_SKIPPED, NULL, "a guest runs nobody's tasks");
    else if (report->priority_note[0])
        checkup_say(checkup, "priorities", HEALTH_WARNING,
                    report->is_system ? "compare `systemctl cat mesh` with the packaged unit"
                                      : SERVICE_REMEDY,
                    "%s", report->priority_note);
    else if (!checkup->has_node && rehearsal->yield_obstacle)
        checkup_say(checkup, "priorities", HEALTH_WARNING, SERVICE_REMEDY,
                    "if it is started from here, %s", rehearsal->yield_obstacle);
    else if (!checkup->has_node && rehearsal->lacks_realtime)
        checkup_say(checkup, "priorities", HEALTH_WARNING, SERVICE_REMEDY,
                    "this user may not use real-time priority, so tasks would get normal priority "
                    "while the owner is away");
    else
        checkup_say(checkup, "priorities", HEALTH_OK, NULL, "as the policy asks");
}

void check_sandbox(struct checkup *checkup)
{
    const struct report *report = &checkup->report;
    struct rehearsal rehearsal = {0};
    check_kernel(checkup);
    rehearse(&rehearsal);
    /* The node may be under other restrictions than this process, and it is the one that lends. */
    bool node_fails = text_starts_with(report->not_lending, WORKER_CANNOT_SANDBOX);
    bool works = !node_fails && !rehearsal.obstacle.text[0];
    bool service_works = report->is_system && report->self.vitals.slots;
    if (works || service_works)
        checkup_say(checkup, "namespaces", HEALTH_OK, NULL, "%s",
                    works ? "a sandbox started" : "the service has started a sandbox");
    else if (!rehearsal.obstacle.text[0])
        checkup_say(checkup, "namespaces", HEALTH_BROKEN,
                    "restart the node, outside any unit that restricts namespaces",
                    "a sandbox starts from here, but the node says %s", report->not_lending);
    else
        checkup_say(checkup, "namespaces", health_without_lending(checkup), sandbox_remedy(), "%s",
                    rehearsal.obstacle.text);
    check_apparmor(checkup, works || service_works);
    check_priorities(checkup, &rehearsal);
}
