/* Whether the peers' ports and this PC's can be reached, and whether announcements get through. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "node/doctor/checks.h"
#include "node/doctor/net_test.h"
#include "node/cluster/sockets.h"

#define CALL_ROUNDS 2
#define CALL_ROUND_MS 1200
#define MOST_NAMED 5

struct names {
    size_t count;
    struct buf text;
};

static void add_name(struct names *names, const struct sounded_peer *peer)
{
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&peer->address, address);
    if (++names->count <= MOST_NAMED)
        buf_printf(&names->text, "%s%s (%s)", names->count > 1 ? ", " : "",
                   peer->member->vitals.name, address);
}

static void say_names(struct checkup *checkup, enum health health, const char *remedy,
                      const char *what, struct names *names)
{
    if (names->count > MOST_NAMED)
        buf_printf(&names->text, " and %zu more", names->count - MOST_NAMED);
    if (names->count)
        checkup_say(checkup, "peers", health, remedy, "%s %s", what, buf_text(&names->text));
    buf_free(&names->text);
}

static void check_peers(struct checkup *checkup, struct sounding *sounding)
{
    static const char remedy[] = "open that port there, for UDP and TCP: `mesh doctor` on that PC "
                                 "says how. Or a firewall on the way blocks it";
    const struct report *report = &checkup->report;
    struct names no_tcp = {0}, no_udp = {0}, gone = {0};
    sounding_try_tcp(sounding);
    if (!report->is_guest)
        sounding_try_udp(sounding);
    for (size_t i = 0; i < sounding->peers.count; i++) {
        const struct sounded_peer *peer = &sounding->peers.items[i];
        if (!peer->takes_tcp)
            add_name(peer->answers_udp || peer->member->state == MEMBER_ALIVE ? &no_tcp : &gone,
                     peer);
        else if (!peer->answers_udp && !peer->is_on_this_pc && !report->is_guest)
            add_name(&no_udp, peer);
    }
    if (!no_tcp.count && !no_udp.count && !gone.count)
        checkup_say(checkup, "peers", HEALTH_OK, NULL, "%zu of %zu can be reached",
                    sounding->peers.count, sounding->peers.count);
    say_names(checkup, HEALTH_BROKEN, remedy, "TCP does not reach", &no_tcp);
    say_names(checkup, HEALTH_BROKEN, remedy, "UDP does not reach", &no_udp);
    say_names(checkup, HEALTH_WARNING, "if they are switched on, run `mesh doctor` there",
              "nothing is heard from", &gone);
}

static void check_solitude(struct checkup *checkup, const struct sounding *sounding)
{
    const struct report *report = &checkup->report;
    if (strcmp(report->interface, "lo") != 0 && !links_have_lan(&sounding->links))
        checkup_say(checkup, "peers", HEALTH_BROKEN, "connect it; `ip address` shows what is up",
                    "this PC is on no local network%s%s", report->interface[0] ? " through " : "",
                    report->interface);
    else if (report_live_peers(report))
        checkup_say(checkup, "peers", HEALTH_SKIPPED, NULL, "all are explored, and have no port");
    else
        checkup_say(checkup, "peers", HEALTH_WARNING,
                    "if other PCs run mesh, a firewall may be in the way, or multicast and "
                    "broadcast are filtered: join with `mesh invite` and `mesh up CODE`",
                    "none%s%s", report->advice[0] ? ": " : "", report->advice);
}

static bool has_been_called(const struct checkup *checkup)
{
    struct report now = {0};
    bool is_called =
        !checkup_fetch(&now, NULL) && now.calls_from_others != checkup->report.calls_from_others;
    report_free(&now);
    return is_called;
}

static void check_own_port(struct checkup *checkup, struct sounding *sounding)
{
    bool is_asked = false;
    for (int round = 0; round < CALL_ROUNDS && !checkup->port_is_reached; round++) {
        uint64_t deadline = clock_ms() + CALL_ROUND_MS;
        is_asked = sounding_ask_for_calls(sounding);
        while (is_asked && !checkup->port_is_reached && clock_ms() < deadline) {
            poll(NULL, 0, 50);
            checkup->port_is_reached = has_been_called(checkup);
        }
    }
    if (checkup->port_is_reached)
        checkup_say(checkup, "port", HEALTH_OK, NULL, "a peer has connected to port %u here",
                    checkup_port(checkup));
    else if (is_asked)
        checkup_say(checkup, "port", HEALTH_BROKEN,
                    "open it for UDP and TCP, in this PC's firewall and any on the way",
                    "peers cannot connect to TCP port %u here, so this PC lends them nothing",
                    checkup_port(checkup));
    else
        checkup_say(checkup, "port", HEALTH_SKIPPED, NULL, "%s",
                    checkup->report.is_guest ? "a guest opens none"
                                             : "there is no other PC to try it from");
}

static void check_multicast(struct checkup *checkup, struct sounding *sounding)
{
    int multicast = sounding_try_group(sounding, sockets_multicast_group());
    if (multicast < 0)
        checkup_say(checkup, "multicast", HEALTH_SKIPPED, NULL, "%s",
                    checkup->report.is_guest ? "a guest does not use it"
                                             : "no other PC on this IPv4 subnet could answer");
    else if (multicast)
        checkup_say(checkup, "multicast", HEALTH_OK, NULL, "peers hear it");
    else if (sounding_try_group(sounding, sockets_broadcast_group()) > 0)
        checkup_say(checkup, "multicast", HEALTH_OK, NULL,
                    "it is filtered, but peers hear broadcast, which does as well");
    else
        checkup_say(checkup, "multicast", HEALTH_WARNING,
                    "join with codes from `mesh invite`, or name a member with `--peer`",
                    "peers hear neither it nor broadcast, so new PCs may not find the mesh");
}

void check_network(struct checkup *checkup)
{
    struct sounding sounding;
    if (!checkup->has_node) {
        static const char *const checks[] = {"peers", "port", "multicast"};
        for (size_t i = 0; i < COUNT_OF(checks); i++)
            checkup_say(checkup, checks[i], HEALTH_SKIPPED, NULL, "with no node, nothing is sent");
        return;
    }
    sounding_open(&sounding, &checkup->report);
    if (sounding.peers.count)
        check_peers(checkup, &sounding);
    else
        check_solitude(checkup, &sounding);
    check_own_port(checkup, &sounding);
    check_multicast(checkup, &sounding);
    sounding_close(&sounding);
}
