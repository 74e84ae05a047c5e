"""Nobody waits long on another's compile that stands still, for its result or for its core."""

import signal
import time

import pytest

from emulation import send_signal, wait_until
from sources import HELLO, SLOW

USES_CACHE = True
LONGEST_WAIT = 15
NOISY = "".join(f"#warning number {n} of many, which together fill a pipe\n" for n in range(1500))


def wait_for_compiler(pc):
    return wait_until(lambda: [pid for pid, name in pc.processes().items() if name == "cc1"], "a compiler")


def start_into_pager(pc, directory, source=NOISY):
    pc.write(f"{directory}/a.c", source)
    return pc.start("mesh gcc -c a.c 2>&1 | sleep 100", cwd=directory)


@pytest.mark.parametrize("waiter", [0, 1], ids=["same-pc", "another-pc"])
def test_a_compile_blocked_on_a_pager_is_not_waited_for(room, waiter):
    pcs = room.mesh(2, 0)
    start_into_pager(pcs[0], "one")
    wait_for_compiler(pcs[0])
    pcs[waiter].write("two/a.c", NOISY)
    pcs[waiter].run("mesh gcc -c a.c 2>/dev/null", cwd="two", timeout=LONGEST_WAIT)


def test_a_compile_that_stands_still_on_a_lender_is_not_waited_for(room):
    first, second, lender = room.mesh(0, 0, 2)
    for pc in first, second:
        pc.write("app/slow.c", SLOW)
    first.start("mesh gcc -O2 -c slow.c", cwd="app")
    send_signal(wait_for_compiler(lender), signal.SIGSTOP)
    second.run("mesh gcc -O2 -c slow.c", cwd="app", timeout=LONGEST_WAIT)


def test_a_compile_that_waits_for_a_core_is_not_waited_for(room):
    busy, idle = room.pc(), room.pc()
    busy.up("--slots", 0, prefix="taskset -c 0")
    idle.up("--slots", 0)
    room.wait_for_mesh()
    busy.write("app/spin", "#!/bin/sh\nexec timeout 30 sha256sum /dev/zero\n", mode=0o755)
    for pc in busy, idle:
        pc.write("app/a.c", HELLO)
    busy.start("mesh gcc -wrapper ./spin -c a.c", cwd="app")
    wait_until(lambda: busy.is_running("sha256sum"), "the core to be taken")
    queued = busy.start("mesh gcc -c a.c", cwd="app")
    wait_until(lambda: busy.status()["self"]["queued"], "the compile to wait")
    idle.run("mesh gcc -c a.c", cwd="app", timeout=LONGEST_WAIT)
    assert queued.returncode is None and idle.log()[-1]["where"] == "local"


def test_a_long_compile_that_makes_progress_is_waited_for(room):
    (pc,) = room.mesh(2)
    for directory in "one", "two":
        pc.write(f"{directory}/slow.c", "".join(SLOW.replace("int f", f"int {name}") for name in "fgh"))
    first = pc.start("mesh gcc -O2 -c slow.c", cwd="one")
    compiler = wait_for_compiler(pc)
    second = pc.start("mesh gcc -O2 -c slow.c", cwd="two")
    for _ in range(8):
        send_signal(compiler, signal.SIGSTOP)
        time.sleep(0.85)
        send_signal(compiler, signal.SIGCONT)
        time.sleep(0.15)
    first.wait()
    second.wait()
    assert sorted(line["where"] for line in pc.log()) == ["cache", "local"]


def test_blocked_commands_give_up_their_cores(pc):
    pc.up("--private", "--slots", 1, prefix="taskset -c 0")
    for n in range(4):
        start_into_pager(pc, f"blocked{n}", f"{NOISY}int n{n};\n")
    wait_for_compiler(pc)
    pc.write("app/a.c", HELLO)
    pc.run("mesh gcc -c a.c", cwd="app", timeout=LONGEST_WAIT)
