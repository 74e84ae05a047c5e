/* mesh-input. systemd starts it with the node's connection as its standard output. */
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "node/idle/input_helper.h"

int main(void)
{
    /* The owner's first key must get past real-time tasks. The unit's limit outranks them. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_RTPRIO, &limit);
    sched_setscheduler(0, SCHED_RR, &(struct sched_param){.sched_priority = (int)limit.rlim_cur});
    return input_helper_serve(STDOUT_FILENO, "", INPUT_HELPER_PERIOD_MS);
}
