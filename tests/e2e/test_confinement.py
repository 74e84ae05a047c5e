"""A task cannot reach its lender. fakes/attempt.c makes the attempts.

Each is known to have run in the sandbox: either its result came from the lender, or the sandbox's
own refusal is the reason that it ran locally.
"""

import os
import signal
from pathlib import Path

import pytest

from emulation import SHARED, wait_until
from lenders import set_available_memory

APP = "/tmp/app"
ATTEMPT = f"{SHARED}/attempt"
MISSING = "No such file or directory\n"
LISTENER = """
import select, socket
places = [(socket.AF_INET, socket.SOCK_STREAM, ("", 7000)), (socket.AF_INET, socket.SOCK_DGRAM, ("", 7000)),
          (socket.AF_UNIX, socket.SOCK_STREAM, "\\0door"), (socket.AF_UNIX, socket.SOCK_STREAM, "/tmp/door")]
doors = [socket.socket(family, kind) for family, kind, _ in places]
for door, (_, kind, address) in zip(doors, places):
    door.bind(address)
    kind == socket.SOCK_STREAM and door.listen()
print("ready", flush=True)
while ready := select.select(doors, [], [], 120)[0]:
    (ready[0].accept()[0] if ready[0].type == socket.SOCK_STREAM else ready[0]).recv(9)
    print("called", flush=True)
"""


def install(origin):
    origin.write(f"{APP}/attempt.c", (Path(__file__).parent / "fakes/attempt.c").read_text())
    origin.run(f"gcc -D_GNU_SOURCE -pthread attempt.c -o attempt && cp attempt {ATTEMPT} && "
               "mkdir tools && cp attempt tools/as && : >a.s", cwd=APP)


@pytest.fixture(scope="module")
def pair(module_room):
    pcs = module_room.mesh(0, 1)
    install(pcs[0])
    return pcs


def as_command(origin, verb, argument):
    return origin.run(f"mesh run ./attempt {verb} {argument}", cwd=APP)


def as_compile(origin, verb, argument):
    origin.write(f"{APP}/tools/attempt.txt", f"{verb} {argument}\n")
    return origin.run("mesh gcc -Btools/ -c a.s", cwd=APP)


def report(origin, way, verb, argument="-"):
    """What the attempt printed on the lender."""
    job = way(origin, verb, argument)
    assert origin.log()[-1]["where"] == "remote", origin.log()[-1]
    return job.stdout


def refusal(origin, way, verb, argument):
    assert way(origin, verb, argument).stdout == ""
    assert origin.log()[-1]["where"] == "local"
    return origin.log()[-1]["reason"]


def unconfined(lender, verb, argument):
    return lender.run(f"{ATTEMPT} {verb} {argument}", env={"ANYWHERE": "1"}).stdout


def attempts_on(pc):
    return [pid for pid, name in pc.processes().items() if name in ("attempt", "as")]


@pytest.mark.parametrize("marker", ["/home/pc1/marker", f"{APP}/marker", "/tmp/../../../../run/marker"])
def test_the_lenders_files_cannot_be_read(origin, lender, marker):
    lender.write(marker, "private\n")
    assert unconfined(lender, "read-untrapped", marker) == "private\ndone\n"
    for way, verb in (as_command, "read"), (as_command, "read-symlink"), (as_compile, "read-untrapped"):
        assert report(origin, way, verb, marker) == MISSING


def test_there_is_no_way_round_by_proc_or_a_descriptor(origin, lender):
    lender.write("/tmp/marker", "private\n")
    assert "/proc" in refusal(origin, as_command, "read", "/proc/1/root/tmp/marker")
    assert report(origin, as_compile, "read-untrapped", "/proc/1/root/tmp/marker") == MISSING
    for way in as_command, as_compile:
        assert report(origin, way, "descriptors") == "3 descriptors\ndone\n"


def test_the_lenders_files_cannot_be_written(origin, lender):
    lender.write(f"{APP}/diary", "untouched\n")
    assert report(origin, as_compile, "write-untrapped", f"{APP}/diary") == MISSING
    assert report(origin, as_command, "write", f"{APP}/diary") == "done\n"
    assert origin.path(f"{APP}/diary").read_text() == "written\n"
    assert lender.path(f"{APP}/diary").read_text() == "untouched\n"


def test_another_origins_files_are_not_there(module_room, origin, lender):
    origin.write(f"{APP}/thesis", "mine\n")
    assert report(origin, as_command, "read", "thesis") == "mine\ndone\n"
    other = module_room.pc()
    other.up(origin.run("mesh invite").stdout.strip(), "--slots", 0)
    module_room.wait_for_mesh()
    install(other)
    assert report(other, as_compile, "read-untrapped", f"{APP}/thesis") == MISSING
    assert report(other, as_command, "read", "thesis") == MISSING
    other.down()


def test_no_listener_is_reached(origin, lender):
    listener = lender.start("exec python3 -", stdin=LISTENER)
    wait_until(lambda: listener.stdout, "the listener")
    calls = [("tcp", lender.address), ("tcp", "127.0.0.1"), ("udp", lender.address),
             ("unix", "@door"), ("unix", "/tmp/door")]
    origin.run("touch /tmp/door")
    for verb, address in calls:
        assert ("socket" if verb == "unix" else "network") in refusal(origin, as_command, verb, address)
        assert "system call socket" in refusal(origin, as_compile, verb, address)
    assert listener.stdout == "ready\n"
    for verb, address in calls:
        assert unconfined(lender, verb, address) == "done\n"
    wait_until(lambda: listener.stdout.count("called") == len(calls), "the unconfined calls")


@pytest.mark.parametrize("way", [as_command, as_compile])
def test_other_processes_are_neither_seen_nor_signalled(origin, lender, way):
    # The bystander's number must be higher than any in the sandbox.
    lender.run("echo 5000 >/proc/sys/kernel/ns_last_pid", root=True)
    bystander = lender.start("echo $$; exec sleep 60")
    pid = int(wait_until(lambda: bystander.stdout, "the bystander"))
    assert report(origin, way, "processes", pid + 10) == "0 processes\ndone\n"
    assert not unconfined(lender, "processes", pid + 10).startswith("0 ")
    assert "not its own" in refusal(origin, way, "signal", pid)
    # A process group reaches across PID namespaces.
    assert "signals" in refusal(origin, way, "signal", 0)
    assert bystander.returncode is None
    assert unconfined(lender, "signal", pid) == "done\n"
    bystander.wait(check=False)


@pytest.mark.parametrize("way, kind", [(as_command, "processes"), (as_compile, "threads")])
def test_too_many_processes_are_cut_short(origin, lender, way, kind):
    assert "processes at once" in refusal(origin, way, "crowd", kind)
    assert not attempts_on(lender)


def test_files_take_only_a_bounded_share_of_memory(origin):
    assert "sandbox's disk" in refusal(origin, as_command, "fill", "big")


def start_clinging(room, *arguments):
    origin, lender = room.pc(), room.pc()
    origin.start_node("--slots", 0)
    lender.up("--slots", 1, "--policy", "dedicated", *arguments)
    origin.wait_for_node()
    room.wait_for_mesh()
    install(origin)
    job = origin.start("mesh run ./attempt cling", cwd=APP)
    wait_until(lambda: len(attempts_on(lender)) == 2, "the task and its orphan")
    return origin, lender, job


@pytest.mark.slow
def test_a_task_is_ended_when_memory_runs_short(room):
    origin, lender, job = start_clinging(room, "--memory-reserve", "600M")
    assert {Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in attempts_on(lender)} == {"1000\n"}
    set_available_memory(lender, 500)
    wait_until(lambda: not attempts_on(lender), "the task to be ended", 15)
    job.signal(signal.SIGKILL)


@pytest.mark.parametrize("number", [pytest.param(signal.SIGTERM, marks=pytest.mark.slow), signal.SIGKILL])
def test_a_task_does_not_outlive_its_node(room, number):
    origin, lender, job = start_clinging(room)
    os.kill(lender.nodes[-1].pid, number)
    wait_until(lambda: not {"attempt", "mesh", "mesh-sandbox"} & set(lender.processes().values()),
               "all of the node's processes to end", 15)
    job.signal(signal.SIGKILL)


def test_a_project_in_a_system_directory_is_not_public(room):
    origin, lender = room.mesh(0, 1)
    origin.run("mount -n -t tmpfs -o mode=1777 none /opt", root=True)
    origin.write("/opt/app/a.c", '#include "own.h"\n#include "/opt/sdk/sdk.h"\n')
    origin.write("/opt/app/own.h", "int of_the_project;\n")
    origin.write("/opt/sdk/sdk.h", "int of_the_system;\n")
    origin.assert_same_as_plain("gcc -c a.c", ["a.o"], "remote", cwd="/opt/app")

    def cas_scopes(word):
        paths = lender.run(f'grep -rl {word} "$MESH_HOME"', check=False).stdout.split()
        return [path.split("/store-v2/")[1].split("/")[0] for path in paths]
    assert (cas_scopes("of_the_project"), cas_scopes("of_the_system")) == ([], ["public"])
