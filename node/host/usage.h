/* What a process and all below it are using. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct usage {
    uint64_t cpu_ms;       /* with that of the children that have ended */
    uint32_t resident_mb;  /* shared pages count once for each process */
    uint32_t anonymous_mb; /* the part of that which no file backs */
    bool is_runnable;      /* one of them has a core, or waits for one */
    bool is_suspended;     /* the first is stopped, as by Ctrl-Z */
};

/* All zero for a process that has ended. */
struct usage usage_of_tree(pid_t root);

struct process_stat {
    char state; /* as ps shows it; 0 if there is no such process */
    pid_t parent;
    uint64_t cpu_ticks, start_ticks;
};

struct process_stat usage_read_stat(pid_t pid);
