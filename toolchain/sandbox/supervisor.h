/* The process that owns one sandbox and runs one origin's tasks in it, one after another. */
#pragma once

/* It starts as a zygote, which takes its orders on this descriptor. */
#define SUPERVISOR_SOCKET_FD 3

/* Returns the process's exit status. */
int supervisor_main(void);
