"""Whatever breaks, the wrapper gives the compiler's own result."""

import signal

import pytest

from emulation import send_signal, wait_until
from sources import SLOW, assert_hello_runs


def start_held_compile(origin, lender):
    """Start a compile and stop its compiler on the lender, so that it cannot finish there by itself."""
    origin.write("app/slow.c", SLOW)
    job = origin.start("exec mesh gcc -O2 -c slow.c", cwd="app")

    def compilers():
        assert job.returncode is None, f"the compile was never seen on the lender: {job}"
        return [pid for pid, name in lender.processes().items() if name == "cc1"]

    held = wait_until(compilers, "the compiler to start on the lender")
    send_signal(held, signal.SIGSTOP)
    return job, held


def assert_ends_like_the_plain_compile(origin, job, where):
    origin.run("gcc -O2 -c slow.c -o plain.o", cwd="app")
    job.wait(timeout=120)
    assert (job.stdout, job.stderr) == ("", "")
    origin.run("cmp slow.o plain.o", cwd="app")
    assert [line["where"] for line in origin.log()] == [where]


def wait_until_idle(lender):
    wait_until(lambda: not lender.is_running("cc1"), "the lender's compiler to end")
    wait_until(lambda: lender.status()["self"]["running"] == 0, "the lender's slot to be free")


def test_no_node(pc):
    assert assert_hello_runs(pc, "local")["reason"]
    assert not pc.processes()


@pytest.mark.parametrize("slots", [0, 2])
def test_no_peers(pc, slots):
    pc.up("--slots", slots)
    assert_hello_runs(pc, "local")


def test_the_socket_of_a_dead_node(pc):
    pc.up()
    pc.kill_node()
    assert_hello_runs(pc, "local")


def test_the_origins_node_is_killed_under_the_wrapper(origin, lender):
    job, _ = start_held_compile(origin, lender)
    origin.kill_node()
    assert_ends_like_the_plain_compile(origin, job, "local")
    wait_until_idle(lender)


def test_the_origins_node_goes_down_under_the_wrapper(origin, lender):
    job, _ = start_held_compile(origin, lender)
    origin.down()
    assert_ends_like_the_plain_compile(origin, job, "local")
    wait_until_idle(lender)


@pytest.mark.parametrize("fault", [
    "kill_node", "down", *(pytest.param(name, marks=pytest.mark.slow) for name in ("freeze", "unplug"))])
def test_the_only_lender_is_lost_mid_task(origin, lender, fault):
    job, _ = start_held_compile(origin, lender)
    getattr(lender, fault)()
    assert_ends_like_the_plain_compile(origin, job, "local")
    wait_until(lambda: not origin.peers(), "the origin to miss the lender")


def test_another_lender_takes_over(room, origin, lender):
    job, _ = start_held_compile(origin, lender)
    spare = room.pc()
    spare.up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    lender.kill_node()
    assert_ends_like_the_plain_compile(origin, job, "remote")
    assert origin.log()[0]["node"] == spare.name


def test_the_lenders_compiler_is_killed(origin, lender):
    job, compilers = start_held_compile(origin, lender)
    send_signal(compilers, signal.SIGKILL)
    assert_ends_like_the_plain_compile(origin, job, "local")


def test_tasks_end_with_the_lenders_node(origin, lender):
    start_held_compile(origin, lender)
    send_signal([lender.nodes[-1].pid], signal.SIGKILL)
    wait_until(lambda: not lender.processes(), "all of the node's processes to end")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_an_interrupt_ends_the_remote_compiler_and_leaves_no_object(origin, lender, number):
    job, _ = start_held_compile(origin, lender)
    job.signal(number)
    assert job.wait(check=False).returncode == -number
    wait_until_idle(lender)
    assert [path.name for path in origin.path("app").iterdir()] == ["slow.c"]
    assert_hello_runs(origin, "remote")
