"""The figures in docs/owner.md. Not part of the test run: start it as root on a quiet machine, with

    /usr/bin/python3 -m pytest -s tests/e2e/measure_owner.py
"""

import os
import signal
import statistics
import time
from pathlib import Path

import pytest

from desktop import Xvfb, wait_for_owner
from emulation import wait_until
from lenders import policies, start_spinning, up_with_realtime

CORES = os.cpu_count()
COUNT_FOR_TWO_SECONDS = """setsid -w python3 -c '
import time
end, count, cpu = time.monotonic() + 2, 0, time.process_time()
while time.monotonic() < end: count += 1
print(count, (time.process_time() - cpu) / 2)'"""


def add_borrower(room):
    origin = room.pc()
    origin.up("--slots", 0)
    room.wait_for_mesh()
    return origin


def test_time_from_a_key_press_to_idle_priority(room, pc):
    screen = Xvfb(pc)
    up_with_realtime(pc, "--idle-after", 1)
    wait_for_owner(pc, "away")
    _, tasks = start_spinning(add_borrower(room), pc, CORES)
    pc.run("mkfifo keys")
    pc.start("exec xdotool - <>keys", env=screen.env)
    delays = []
    for _ in range(10):
        wait_until(lambda: os.SCHED_RR in policies(tasks), "real time")
        started = time.monotonic()
        with open(os.open(pc.path("keys"), os.O_WRONLY), "w") as keys:
            keys.write("key a\n")
        while set(policies(tasks)) != {os.SCHED_IDLE}:
            assert time.monotonic() < started + 5
            time.sleep(0.001)
        delays.append(round(1000 * (time.monotonic() - started)))
    print(f"\nfrom the key press to all tasks idle, ms: {sorted(delays)}")


@pytest.mark.parametrize("privileged", [True, False])
def test_speed_of_another_login(room, pc, privileged):
    up_with_realtime(pc) if privileged else pc.up()
    origin = add_borrower(room)
    speeds, shares = [], []
    for _ in range(4):
        alone = int(pc.run(COUNT_FOR_TWO_SECONDS).stdout.split()[0])
        jobs, _ = start_spinning(origin, pc, CORES)
        count, share = pc.run(COUNT_FOR_TWO_SECONDS).stdout.split()
        speeds.append(int(count) / alone)
        shares.append(float(share))
        for job in jobs:
            job.signal(signal.SIGKILL)
        wait_until(lambda: not pc.is_running("as"), "the tasks to end")
    print(f"\nspeed kept: median {statistics.median(speeds):.1%} of {[round(s, 3) for s in speeds]}; "
          f"least share of a core {min(shares):.1%}")


def test_cost_of_an_idle_node_among_30(room, pc):
    Xvfb(pc)
    for member in [pc, *(room.pc() for _ in range(29))]:
        member.start_node()
    pc.wait_for_node()
    pc.wait_for_peers(*room.pcs[1:])
    time.sleep(10)
    process = Path(f"/proc/{pc.nodes[-1].pid}")

    def used():
        link = next(line for line in (process / "net/dev").read_text().splitlines() if "eth0" in line).split()
        cpu = sum(int(path.read_text().split()[0]) for path in process.glob("task/*/schedstat"))
        return cpu / 1e9, int(link[1]) + int(link[9])

    before = used()
    time.sleep(20)
    cpu, traffic = ((after - start) / 20 for start, after in zip(before, used()))
    resident = next(line for line in (process / "status").read_text().splitlines() if "VmRSS" in line)
    print(f"\n{cpu:.3%} of a core, {traffic:.0f} B/s in and out, {' '.join(resident.split())}")
