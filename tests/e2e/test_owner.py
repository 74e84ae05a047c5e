"""Tasks give way to the PC's owner: priority, memory and time."""

import os
import signal
from pathlib import Path

import pytest

from desktop import Xvfb, wait_for_owner
from emulation import wait_until
from lenders import (assemblers, autogroup_nice, io_class, policies, set_available_memory, start_spinning,
                     up_with_realtime)
from sources import assert_hello_runs

has_autogroups = Path("/proc/self/autogroup").exists()


@pytest.fixture
def origin(room):
    pc = room.pc()
    pc.up("--slots", 0)
    return pc


def wait_for_slots(origin, slots):
    wait_until(lambda: sum(peer["slots"] for peer in origin.status()["peers"]) == slots, f"{slots} slots")


def test_tasks_follow_the_owner_between_realtime_and_idle(room, origin, pc):
    screen = Xvfb(pc)
    up_with_realtime(pc, "--slots", os.cpu_count(), "--idle-after", 2)
    wait_for_slots(origin, os.cpu_count())
    wait_for_owner(pc, "away")
    jobs, tasks = start_spinning(origin, pc, os.cpu_count())
    away = [os.SCHED_OTHER] + [os.SCHED_RR] * (len(tasks) - 1)
    assert policies(tasks) == away and pc.status()["self"]["priority"] == "realtime"
    for pid in tasks:
        assert (len(os.sched_getaffinity(pid)) < len(tasks)) == (policies([pid]) == [os.SCHED_RR])
    assert os.sched_getparam(pc.nodes[-1].pid).sched_priority == 2

    screen.press_key()
    wait_for_owner(pc, "present")
    drivers = [pid for pid, name in pc.processes().items() if name in ("gcc", "mesh-sandbox")]
    assert policies(tasks) == [os.SCHED_IDLE] * len(tasks) and os.SCHED_RR not in policies(drivers)
    assert {io_class(pid) for pid in tasks} == {"idle"}
    assert policies([pc.nodes[-1].pid]) == [os.SCHED_OTHER]
    assert pc.status()["self"]["priority"] == "idle"

    wait_until(lambda: policies(tasks) == away, "the tasks to return to real time")
    for job in jobs:
        job.signal(signal.SIGKILL)


def test_an_unprivileged_node_yields_and_recovers(room, origin, pc):
    screen = Xvfb(pc)
    typist = pc.start("for _ in $(seq 400); do xdotool key a; sleep 0.2; done")
    pc.up("--slots", 1, "--idle-after", 2)
    wait_for_slots(origin, 1)
    screen.press_key()
    (job,), (task,) = start_spinning(origin, pc, 1)
    assert policies([task]) == [os.SCHED_IDLE]
    assert Path(f"/proc/{task}/oom_score_adj").read_text() == "1000\n"
    if has_autogroups:
        wait_until(lambda: autogroup_nice(task) == 19, "the tasks' autogroup to yield")
        assert autogroup_nice(pc.nodes[-1].pid) == 0
    typist.signal(signal.SIGKILL)
    wait_for_owner(pc, "away")
    assert "not permitted" in pc.status()["self"]["priority_note"] or os.cpu_count() == 1
    job.signal(signal.SIGKILL)
    wait_until(lambda: not assemblers(pc), "the task to end")
    _, tasks = start_spinning(origin, pc, 1)
    assert policies(tasks) == [os.SCHED_OTHER]
    assert not has_autogroups or autogroup_nice(tasks[0]) == 0


def test_away_only_hands_tasks_back_and_they_finish_elsewhere(room, origin, pc):
    screen = Xvfb(pc)
    pc.up("--slots", 1, "--idle-after", 1, "--policy", "away-only")
    wait_for_slots(origin, 1)
    (job,), (task,) = start_spinning(origin, pc, 1, seconds=1)
    os.kill(task, signal.SIGSTOP)
    spare = room.pc()
    spare.up("--slots", 1, "--policy", "dedicated")
    wait_for_slots(origin, 2)
    screen.press_key()
    job.wait()
    assert not assemblers(pc)
    assert [(line["where"], line["node"]) for line in origin.log()] == [("remote", spare.name)]


def test_tasks_are_handed_back_when_memory_runs_short(room, origin, pc):
    pc.up("--slots", 1, "--memory-reserve", "600M")
    wait_for_slots(origin, 1)
    (job,), (task,) = start_spinning(origin, pc, 1, seconds=1)
    os.kill(task, signal.SIGSTOP)
    set_available_memory(pc, 500)
    job.wait()
    assert origin.log()[0]["where"] == "local"
    wait_until(lambda: not assemblers(pc), "the task to be killed")
    assert "memory" in pc.status()["self"]["not_lending"]
    set_available_memory(pc, 3000)
    wait_until(lambda: pc.status()["self"]["slots"] == 1, "the node to lend again")
    wait_for_slots(origin, 1)
    assert_hello_runs(origin, "remote")


def test_a_task_is_taken_only_if_it_is_expected_to_fit(room, origin, pc):
    pc.up("--slots", 1, "--memory-reserve", "600M")
    wait_for_slots(origin, 1)
    set_available_memory(pc, 750)
    wait_until(lambda: pc.status()["self"]["free_mb"] == 750, "the node to see its memory")
    assert_hello_runs(origin, "remote")
    # clang finds itself through /proc, and the mount over meminfo denies the sandbox one of its own.
    origin.assert_same_as_plain("clang -g -c hello.c", ["hello.o"], "remote", cwd="hello")
    origin.write("app/a.cc", "int a;")
    assert "memory" in origin.assert_same_as_plain("g++ -c a.cc", ["a.o"], "local", cwd="app")["reason"]


def test_a_task_over_its_time_runs_locally(room, origin, pc):
    pc.up("--slots", 1, "--policy", "dedicated", "--task-time", "3s")
    wait_for_slots(origin, 1)
    (job,), (task,) = start_spinning(origin, pc, 1, seconds=1)
    os.kill(task, signal.SIGSTOP)
    job.wait()
    assert "task-time" in origin.log()[0]["reason"] and not assemblers(pc)


def test_the_cas_is_trimmed_to_its_size(room, origin, pc):
    pc.hide_compilers()
    pc.up("--slots", 1, "--policy", "dedicated", "--store-size", "16M")
    wait_for_slots(origin, 1)
    assert_hello_runs(origin, "remote")
    wait_until(lambda: int(pc.run('du -sm "$MESH_HOME"').stdout.split()[0]) <= 16, "the CAS to shrink")
    assert_hello_runs(origin, "remote")


def test_a_task_cannot_raise_its_priority(pair):
    origin, _ = pair
    origin.write("app/raise.c", "#include <sched.h>\n#include <unistd.h>\nint main(int n, char **v) {"
                 'sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}); execv("/usr/bin/as", v); }')
    origin.write("app/spin.s", "")
    origin.run("mkdir tools && gcc raise.c -o tools/as", cwd="app")
    line = origin.assert_same_as_plain("gcc -Btools/ -c spin.s", ["spin.o"], "local", cwd="app")
    assert "sched_setscheduler" in line["reason"]
