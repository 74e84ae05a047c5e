/* mesh-input, which holds the input devices so that the service need not. It writes a byte for each
 * period and reads nothing, so a node that has been taken over cannot ask it for more. */
#pragma once

#define INPUT_HELPER_SOCKET "/run/mesh-input.socket"
#define INPUT_HELPER_PERIOD_MS 1000
/* Input after this many periods without any is reported at once: the owner is back. */
#define INPUT_HELPER_QUIET_PERIODS 5

enum input_report {
    INPUT_SEEN = 'i',
    INPUT_NONE = 'n',
    INPUT_UNKNOWN = '?', /* none was seen, but not every device is watched */
};

/* Returns an exit status once the other end has gone. `root` is empty outside tests. */
int input_helper_serve(int socket_fd, const char *root, int period_ms);
