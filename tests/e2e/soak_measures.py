"""The soak's measurements: what lost PCs cost, how origins share a room, and what a node accumulates."""

import collections
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from emulation import Room, descendants, wait_until

# An assembler that sleeps first, so that a room's capacity is its slots and not this machine's cores.
SLEEPER = """#include <unistd.h>
int main(int count, char **words) { sleep(1); execv("/usr/bin/as", words); }
"""
MOST_ADDED_SECONDS = 5
# For the fixed tables, which fill as tasks come, and for what malloc keeps.
MEMORY_MARGIN_KB = 768


@contextlib.contextmanager
def open_room(binary, uses_cache=False):
    room = Room(binary, uses_cache)
    try:
        yield room
        faults = room.stop_and_find_faults()
        assert not faults, faults
    finally:
        room.close()


def install_sleeper(pc):
    pc.write("app/sleeper.c", SLEEPER)
    pc.run("mkdir tools; : >a.s; gcc sleeper.c -o tools/as", cwd="app")


def start_sleepers(pc, count):
    pc.path(pc.env["MESH_LOG"]).unlink(missing_ok=True)
    return pc.start(f"seq {count} | xargs -P 16 -I N mesh gcc -Btools/ -c a.s -o N.o", cwd="app")


def measure_loss(binary, fault, done_before):
    tasks = 40
    with open_room(binary) as room:
        origin, *lenders = room.mesh(0, 2, 2, 2, 2, policy="dedicated")
        install_sleeper(origin)
        start_sleepers(origin, 16).wait()
        job = start_sleepers(origin, tasks)
        wait_until(lambda: len(origin.log()) >= done_before, "the build to get going")
        time.sleep(0.3)  # into the next tasks
        for pc in lenders[2:]:
            getattr(pc, fault)()
        lost_at, left = time.monotonic(), tasks - len(origin.log())
        job.wait()
        took = time.monotonic() - lost_at
        local = sum(line["where"] != "remote" for line in origin.log())
        origin.wait_for_peers(*lenders[:2])
        started = time.monotonic()
        start_sleepers(origin, left).wait()
        needed = time.monotonic() - started
    print(f"{fault:9} with {left:2} tasks left: {took:4.1f} s, and the survivors alone need {needed:4.1f} s;"
          f" added {took - needed:+.1f} s, {local} ran locally")
    return took - needed <= MOST_ADDED_SECONDS and not local


def losses(options):
    """Lose half of the lenders, early and late in a build."""
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(measure_loss, options.binary, fault, done_before)
                for done_before in (8, 32) for fault in ("kill_node", "freeze", "unplug")]
    return all([run.result() for run in runs])


def shares(options):
    """Eight origins build at once on six slots."""
    tasks = 20
    with open_room(options.binary) as room:
        origins = room.mesh(*[0] * 8, 2, 2, 2, policy="dedicated")[:8]
        for pc in origins:
            install_sleeper(pc)
        started = time.monotonic()
        jobs = [start_sleepers(pc, tasks) for pc in origins]
        wait_until(lambda: any(job.returncode is not None for job in jobs), "a build to end", timeout=300)
        lent = [sum(line["where"] == "remote" for line in pc.log()) for pc in origins]
        for job in jobs:
            job.wait(timeout=300)
        took = time.monotonic() - started
        local = sum(line["where"] != "remote" for pc in origins for line in pc.log())
    least = min(lent) * len(lent) / sum(lent)
    print(f"tasks lent when the first build ended: {lent}; the least is {least:.0%} of a fair share\n"
          f"all ended in {took:.1f} s, and {local} of {tasks * len(origins)} tasks ran locally")
    return least >= 0.5


def kilobytes(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def resource_use(pc):
    """Of the node and every process below it."""
    node = pc.nodes[-1].pid
    pids = [node, *descendants([node])]
    return {"kB": sum(kilobytes(pid, "RssAnon") for pid in pids),
            "descriptors": sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids),
            "mounts": sum(len(Path(f"/proc/{pid}/mounts").read_text().splitlines()) for pid in pids),
            "processes": len(pids)}


def come_to_rest(origin, number):
    """A last task after a pause leaves the connection open, whether or not the origin had just started
    afresh. Idle sandboxes then stay for 30 s."""
    time.sleep(1)
    origin.run(f"echo '.quad {number}' >last.s; mesh gcc -c last.s", cwd="app")
    time.sleep(35)


def assemble(origin, first, last):
    """Each task has a source of a new name and content, and rewrites one of a few outputs."""
    worker = ('for n; do f=$((n / 500)); echo ".long $n" >$f/$n.s; '
              "mesh gcc -c $f/$n.s -o out$SLOT.o || exit 255; done")
    origin.run(f"mkdir -p $(seq 0 {last // 500}); seq {first} {last} | "
               f"xargs -P 6 -n 50 --process-slot-var=SLOT sh -c '{worker}' -", cwd="app", timeout=last)


def leaks(options):
    """Compare what two nodes hold after 1,000 tasks and after many more."""
    samples = []
    with open_room(options.binary, uses_cache=True) as room:
        pcs = origin, _ = room.mesh(0, 4, policy="dedicated")
        origin.write("app/Makefile", "")
        for first, last in (1, 1000), (1001, options.tasks):
            assemble(origin, first, last)
            come_to_rest(origin, last)
            samples.append([resource_use(pc) for pc in pcs])
            for role, pc, sample in zip(("origin", "lender"), pcs, samples[-1]):
                print(f"after {last} tasks, {role}: {sample};"
                      f" peak resident {kilobytes(pc.nodes[-1].pid, 'VmHWM')} kB")
        places = collections.Counter(line["where"] for line in origin.log())
    print(dict(places))
    return places["remote"] >= 0.99 * options.tasks and all(
        late[what] <= early[what] + (MEMORY_MARGIN_KB if what == "kB" else 0)
        for early, late in zip(*samples) for what in early)
