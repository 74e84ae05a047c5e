"""Figures for docs/performance.md. Not part of the test run: start it as root on a quiet machine, with

    /usr/bin/python3 -m pytest -s tests/e2e/measure_owner.py
"""

import os
import signal
import statistics
import time
from pathlib import Path

import pytest

from desktop import Xvfb, wait_for_owner
from emulation import send_signal, wait_until
from lenders import assemblers, policies, start_spinning, up_with_realtime

CORES = os.cpu_count()
COUNT = "setsid -w ./count"
COUNTER = """#include <stdio.h>
#include <time.h>
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(void) {
    unsigned long count = 0, x = 3, cpu = clock();
    for (double end = now() + 0.3; now() < end; count++)
        for (int i = 0; i < 10000; i++) x = x * x + 1;
    printf("%lu %f\\n", count, (clock() - cpu) / 0.3 / CLOCKS_PER_SEC);
    return !x;
}
"""


def add_origin(room):
    origin = room.pc()
    origin.up("--slots", 0)
    room.wait_for_mesh()
    return origin


def test_time_from_a_key_press_to_idle_priority(room, pc):
    screen = Xvfb(pc)
    up_with_realtime(pc, "--idle-after", 1)
    wait_for_owner(pc, "away")
    _, tasks = start_spinning(add_origin(room), pc, CORES)
    pc.run("mkfifo keys")
    # The keyboard and the stopwatch must not queue behind a task; the X server has to take its chances.
    pc.start(f"exec taskset -c {CORES - 1} xdotool - <>keys", env=screen.env)
    os.sched_setaffinity(0, {CORES - 1})
    delays = []
    for _ in range(15):
        wait_until(lambda: os.SCHED_RR in policies(tasks), "real time")
        started = time.monotonic()
        with open(os.open(pc.path("keys"), os.O_WRONLY), "w") as keys:
            keys.write("key a\n")
        while set(policies(tasks)) != {os.SCHED_IDLE}:
            assert time.monotonic() < started + 5
            time.sleep(0.001)
        delays.append(round(1000 * (time.monotonic() - started)))
    os.sched_setaffinity(0, range(CORES))
    print(f"\nfrom the key press to all tasks idle, ms: {sorted(delays)}")


@pytest.mark.parametrize("privileged", [True, False])
def test_speed_of_another_login(room, pc, privileged):
    up_with_realtime(pc) if privileged else pc.up()
    pc.run("gcc -O2 -x c - -o count", stdin=COUNTER)
    _, tasks = start_spinning(add_origin(room), pc, CORES)
    speeds, shares = [], []
    for _ in range(20):  # in short turns, since the machine's own speed drifts
        send_signal(tasks, signal.SIGSTOP)
        alone = int(pc.run(COUNT).stdout.split()[0])
        send_signal(tasks, signal.SIGCONT)
        count, share = pc.run(COUNT).stdout.split()
        speeds.append(int(count) / alone)
        shares.append(float(share))
    assert assemblers(pc) == tasks
    print(f"\nspeed kept, quartiles: {[round(s, 3) for s in statistics.quantiles(speeds)]}; "
          f"share of a core: {statistics.mean(shares):.1%}")


def test_cost_of_an_idle_node_among_30(room, pc):
    Xvfb(pc)
    for member in [pc, *(room.pc() for _ in range(29))]:
        member.start_node()
    pc.wait_for_node()
    pc.wait_for_peers(*room.pcs[1:])
    time.sleep(10)
    process = Path(f"/proc/{pc.nodes[-1].pid}")

    def used():
        interfaces = (process / "net/dev").read_text().splitlines()
        counters = next(line for line in interfaces if "eth0" in line).split()
        cpu = sum(int(path.read_text().split()[0]) for path in process.glob("task/*/schedstat"))
        return cpu / 1e9, int(counters[1]) + int(counters[9])

    before = used()
    time.sleep(20)
    cpu, traffic = ((after - start) / 20 for start, after in zip(before, used()))
    resident = next(line for line in (process / "status").read_text().splitlines() if "VmRSS" in line)
    print(f"\n{cpu:.3%} of a core, {traffic:.0f} B/s in and out, {' '.join(resident.split())}")
