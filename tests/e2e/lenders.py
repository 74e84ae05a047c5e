"""Lenders with long tasks on them, and what the kernel says of those tasks."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from emulation import IS_ROOT, UID, wait_until

# An assembler that first keeps a core busy, from a second thread, for SECONDS at most.
SPINNER = """#include <pthread.h>
#include <time.h>
#include <unistd.h>
static void *spin(void *unused) { for (time_t end = time(0) + SECONDS; time(0) <= end;); return unused; }
int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, 0, spin, 0);
    pthread_join(thread, 0);
    execv("/usr/bin/as", words);
}
"""
# An assembler that takes its time but no processor.
SLEEPER = """#include <unistd.h>
int main(int count, char **words) { sleep(SECONDS); execv("/usr/bin/as", words); }
"""


def up_with_realtime(pc, *arguments):
    """Start a node as the service does: an ordinary user with CAP_SYS_NICE."""
    if not IS_ROOT or os.cpu_count() < 2 or subprocess.run(["chrt", "-r", "2", "true"]).returncode:
        pytest.skip("real-time priority needs root, two cores and a cgroup that allows it")
    pc.share_host_key()
    pc.nodes.append(pc.start(
        f"exec setpriv --reuid={UID} --regid={UID} --clear-groups --inh-caps=+sys_nice "
        f"--ambient-caps=+sys_nice mesh up --foreground {' '.join(map(str, arguments))}", root=True))
    pc.wait_for_node()


def set_available_memory(pc, mb):
    pc.run(f"""printf 'MemTotal: 4194304 kB\\nMemAvailable: %10d kB\\n' {mb * 1024} 1<>/run/meminfo
        mountpoint -q /proc/meminfo || mount -n --bind /run/meminfo /proc/meminfo""", root=True)


def assemblers(pc):
    return sorted(pid for pid, name in pc.processes().items() if name == "as")


def start_spinning(origin, lender, count, seconds=30):
    """Start tasks that end by themselves; returns their jobs and the lender's pids."""
    origin.write("app/spinner.c", SPINNER)
    origin.run(f"mkdir -p tools; : >a.s; gcc -pthread -DSECONDS={seconds} spinner.c -o tools/as", cwd="app")
    jobs = [origin.start(f"exec mesh gcc -Btools/ -c a.s -o {n}.o", cwd="app") for n in range(count)]
    wait_until(lambda: [len(threads(pid)) for pid in assemblers(lender)] == [2] * count, "the tasks to start")
    return jobs, assemblers(lender)


def start_held_task(origin, lenders, seconds=2):
    """Start a task that is in no cache, and suspend it. Returns its job, its lender and its pid there."""
    origin.write("held/sleeper.c", SLEEPER)
    origin.write("held/a.s", f".quad {time.time_ns()}\n")
    origin.run(f"mkdir -p tools; gcc -DSECONDS={seconds} sleeper.c -o tools/as", cwd="held")
    job = origin.start("exec mesh gcc -Btools/ -c a.s", cwd="held")
    lender, pid = wait_until(lambda: next(((pc, pid) for pc in lenders for pid in assemblers(pc)), None),
                             "the task to start")
    os.kill(pid, signal.SIGSTOP)
    return job, lender, pid


def threads(pid):
    return [int(path.name) for path in Path(f"/proc/{pid}").glob("task/*")]


def policies(pids):
    """Each process's scheduling policy, sorted; -1 for one whose threads differ."""
    each = [{os.sched_getscheduler(thread) & ~os.SCHED_RESET_ON_FORK for thread in threads(pid)}
            for pid in pids]
    return sorted(found.pop() if len(found) == 1 else -1 for found in each)


def io_class(pid):
    return subprocess.check_output(["ionice", "-p", str(pid)], text=True).split(":")[0].strip()


def autogroup_nice(pid):
    with open(f"/proc/{pid}/autogroup") as file:
        return int(file.read().split()[-1])
