"""Builds under random faults. A seed fixes the faults and their victims, though not their timing."""

import collections
import contextlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fault_injection
from fault_injection import Project
from emulation import wait_until
from soak_measures import open_room

STALL_SECONDS = 30


class Trial:
    """A room of four PCs whose clocks are hours apart. The first builds, and sometimes the second."""

    def __init__(self, room, rng, origin_slots):
        self.room, self.rng, self.origin_slots = room, rng, origin_slots
        self.origin, *self.peers = (room.pc() for _ in range(4))
        for pc in room.pcs:
            fault_injection.give_small_disk(pc)
            self.start_node(pc)
        self.project = Project(self.origin)
        self.classmate = Project(self.peers[0], self.project.plain)
        self.remark = None
        self.wait_for_recovery()

    def start_node(self, pc):
        slots = self.origin_slots if pc is self.origin else 2
        fault_injection.start_node_with_clocks(pc, self.rng.randint(-9, 9), self.rng.randint(0, 9),
                                               "--slots", slots, "--policy", "dedicated")

    def wait_for_recovery(self):
        """Or later builds would run locally, and test nothing."""
        def is_whole():
            time.sleep(0.3)
            return sum(peer["state"] == "alive" and peer["slots"] > 0
                       for peer in self.origin.status()["peers"]) == len(self.peers)
        self.origin.wait_for_node()
        wait_until(is_whole, "the room to recover")

    @contextlib.contextmanager
    def killed(self, pc):
        pc.wait_for_node()
        pc.kill_node()
        try:
            yield
        finally:
            self.start_node(pc)

    def anyone(self):
        return self.rng.choice(self.room.pcs)

    def peer(self):
        return self.rng.choice(self.peers)

    def build(self, fault, name):
        rng, project = self.rng, self.project
        if not self.remark or rng.random() < 0.8:
            self.remark = name
        builders = [project, self.classmate] if rng.random() < 0.4 and self.room.uses_cache else [project]
        for builder in builders:
            builder.set_header(project.version, self.remark)
        objects_before, seconds = rng.randint(0, 8), rng.uniform(0.5, 8)
        lasts = rng.random() < 0.5 and fault != "origin suspended"
        started, standstill = time.monotonic(), 0
        for builder in reversed(builders):
            builder.start()
        project.wait_for_objects(objects_before)
        with FAULTS[fault](self) or contextlib.nullcontext():
            was_hit = project.job.returncode is None or fault == "compilers crash"
            if fault == "origin suspended":
                time.sleep(standstill := seconds)
            else:
                wait_for_end(project.job, STALL_SECONDS if lasts else seconds)
            took = time.monotonic() - started if project.job.returncode is not None else None
        project.job.wait()
        took = (took or time.monotonic() - started) - standstill
        lines = project.check(either_version=fault == "header edited")
        for builder in builders[1:]:
            builder.check()
        if fault == "header edited":
            project.start()
            project.check()
        return took, was_hit, collections.Counter(line["where"] for line in lines)


def wait_for_end(job, seconds):
    deadline = time.monotonic() + seconds
    while job.returncode is None and time.monotonic() < deadline:
        time.sleep(0.05)


def damage_everywhere(trial):
    rng = random.Random(trial.rng.random())
    for pc in trial.room.pcs:
        fault_injection.damage_files(pc, rng)


# Each returns the context in which the fault lasts, or None.
FAULTS = {
    "peer killed": lambda trial: trial.killed(trial.peer()),
    "origin killed": lambda trial: trial.killed(trial.origin),
    "peer frozen": lambda trial: fault_injection.frozen(trial.peer()),
    "unplugged": lambda trial: fault_injection.unplugged(trial.anyone()),
    "peer suspended": lambda trial: fault_injection.suspended(trial.peer()),
    "origin suspended": lambda trial: fault_injection.suspended(trial.origin),
    "partition": lambda trial: fault_injection.partitioned(*trial.rng.sample(trial.room.pcs, 2)),
    "packet loss": lambda trial: fault_injection.lossy(*trial.room.pcs),
    "address change": lambda trial: fault_injection.change_address(trial.anyone()),
    "disk full": lambda trial: fault_injection.disk_full(trial.anyone()),
    "memory low": lambda trial: fault_injection.memory_low(trial.peer()),
    "memory refused": lambda trial: fault_injection.memory_refused(trial.peer()),
    # The classmate's own compilers are not mesh's to save.
    "compilers crash": lambda trial: fault_injection.crash_compilers(
        trial.rng.choice(trial.peers[1:]), trial.project.job, random.Random(trial.rng.random())),
    "files damaged": damage_everywhere,
    "files wiped": lambda trial: fault_injection.wipe_files(trial.anyone()),
    "header edited": lambda trial: trial.project.edit_header(in_place=trial.rng.random() < 0.5),
}


def run_room(options, index, results):
    """Returns what went wrong, which ends the room."""
    rng = random.Random(f"{options.seed} {index}")
    name = f"room {index}"
    with open_room(options.binary, uses_cache=index % 2 == 0) as room:
        try:
            trial = Trial(room, rng, origin_slots=int(index % 4 == 3))
            for number in range(index, options.builds, options.rooms):
                fault = rng.choice(options.fault or list(FAULTS))
                name = f"build {number} (room {index}, {fault})"
                took, was_hit, places = trial.build(fault, name)
                results.append((took, fault, was_hit, places))
                print(f"{time.strftime('%T')} {name}: {took:.1f} s, {dict(places)}\n", end="")
                trial.wait_for_recovery()
        except (AssertionError, OSError) as error:
            print(problem := f"{name} FAILED: {error!r}")
            return problem
        finally:
            for pc_name, text in room.logs() if options.logs else []:
                options.logs.mkdir(parents=True, exist_ok=True)
                (options.logs / f"room{index}-{pc_name}.log").write_text(text)


def report(results):
    print(f"\n{'fault':18}{'builds':>7}{'in mid-build':>14}{'median s':>10}{'slowest s':>11}")
    for fault in [*FAULTS, "all"]:
        rows = [row for row in results if fault in (row[1], "all")]
        if times := sorted(row[0] for row in rows):
            print(f"{fault:18}{len(rows):7}{sum(row[2] for row in rows):14}"
                  f"{times[len(times) // 2]:10.1f}{times[-1]:11.1f}")
    print("compiles:", dict(sum((row[3] for row in results), collections.Counter())))


def soak(options):
    """Build a 20-file project under random faults, and compare every object."""
    if not fault_injection.faketime_library():
        sys.exit("the soak needs libfaketime")
    results = []
    with ThreadPoolExecutor(options.rooms) as pool:
        problems = list(filter(None, pool.map(lambda index: run_room(options, index, results),
                                              range(options.rooms))))
    report(results)
    for problem in problems:
        print(problem)
    return not problems and all(row[0] < STALL_SECONDS for row in results)
