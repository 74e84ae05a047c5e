#include "node/idle/input_helper.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "node/idle/input_devices.h"

/* Periods follow the clock, so that neither a key nor the time of connecting can shift them. */
static int ms_to_next_period(int period_ms)
{
    return period_ms - (int)(clock_read_ns(CLOCK_MONOTONIC) / 1000000 % period_ms);
}

static enum input_report take_report(struct input_devices *devices)
{
    if (input_devices_take_input(devices))
        return INPUT_SEEN;
    return input_devices_can_show_absence(devices) ? INPUT_NONE : INPUT_UNKNOWN;
}

int input_helper_serve(int socket_fd, const char *root, int period_ms)
{
    struct input_devices devices;
    if (!input_devices_init(&devices, root))
        return EXIT_FAILURE;
    for (int quiet_periods = 0;;) {
        input_devices_scan(&devices);
        struct pollfd watched[] = {{.fd = socket_fd}, {.fd = devices.epoll_fd, .events = POLLIN}};
        nfds_t count = quiet_periods < INPUT_HELPER_QUIET_PERIODS ? 1 : 2;
        if (poll(watched, count, ms_to_next_period(period_ms)) < 0 || watched[0].revents)
            break;
        char report = (char)take_report(&devices);
        if (send(socket_fd, &report, 1, MSG_DONTWAIT | MSG_NOSIGNAL) != 1)
            break;
        quiet_periods =
            report == INPUT_SEEN ? 0 : MIN_OF(quiet_periods + 1, INPUT_HELPER_QUIET_PERIODS);
    }
    input_devices_free(&devices);
    return EXIT_SUCCESS;
}
