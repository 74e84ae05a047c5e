"""Starting, stopping and asking a node, and what it says to bad input."""

import os

import pytest

from emulation import wait_until
from sources import assert_hello_runs

# Runs its arguments where no further user namespace can be made, as some distributions set it.
WITHOUT_USER_NAMESPACES = """#!/bin/sh
exec unshare --map-current-user --keep-caps sh -ec '
    echo 0 >/proc/sys/user/max_user_namespaces
    exec setpriv --ambient-caps=-all --inh-caps=-all "$@"' - "$@"
"""


def test_status_describes_each_node(origin, lender):
    wait_until(lambda: origin.status()["peers"][0]["slots"] == 2, "the lender's slots")
    status = origin.status()
    for node, pc, slots in (status["self"], origin, 0), (status["peers"][0], lender, 2):
        assert node["name"] == pc.name
        assert node["address"] == f"{pc.address}:6374"
        assert (node["state"], node["arch"]) == ("alive", os.uname().machine)
        assert (node["slots"], node["running"]) == (slots, 0)
        assert node["cpus"] >= 1 and node["load"] >= 0
        assert node["owner"] in ("present", "away")
        assert node["priority"] in ("realtime", "normal", "idle")
    table = origin.run("mesh status").stdout
    assert origin.name in table and lender.name in table


def test_jobs_covers_the_slots_of_the_mesh(room):
    origin, _ = room.mesh(0, 24)
    wait_until(lambda: int(origin.run("mesh jobs").stdout) >= 24, "mesh jobs to count the lender")


def test_jobs_needs_no_node(pc):
    assert int(pc.run("mesh jobs").stdout) >= 1


def test_up_leaves_a_node_running_and_down_ends_it(pc):
    pc.run("mesh up --name 'front desk'")
    assert pc.status()["self"]["name"] == "front desk"
    pc.down()
    wait_until(lambda: not pc.processes(), "the node's processes to end")
    assert pc.run("mesh status", check=False).returncode > 0


def test_a_second_up_leaves_the_first_node_alone(pc):
    node = pc.up("--name", "first")
    again = pc.run("mesh up", check=False)
    assert "already" in again.stdout + again.stderr
    assert node.returncode is None and pc.status()["self"]["name"] == "first"


def test_peers_are_told_of_a_node_that_goes_down(origin, lender):
    lender.down()
    wait_until(lambda: origin.peers("left") == [lender.name], "the lender to have left")
    assert_hello_runs(origin, "local")


def test_a_killed_node_starts_again_and_lends(room, origin, lender):
    assert_hello_runs(origin, "remote")
    lender.kill_node()
    lender.up("--slots", 1, "--policy", "dedicated")
    wait_until(lambda: assert_hello_runs(origin, None)["where"] == "remote", "the lender to lend again")


def test_a_node_that_cannot_sandbox_lends_nothing_and_says_why(room):
    origin, locked = room.pc(), room.pc()
    locked.write("restricted", WITHOUT_USER_NAMESPACES, mode=0o755)
    origin.up("--slots", 0)
    locked.up("--slots", 2, prefix="./restricted")
    room.wait_for_mesh()
    reason = wait_until(lambda: locked.status()["self"].get("not_lending"), "a reason")
    assert "namespace" in reason
    assert reason in locked.run("mesh status").stdout
    assert origin.status()["peers"][0]["slots"] == 0
    assert_hello_runs(origin, "local")
    assert_hello_runs(locked, "local")


def test_a_node_whose_first_sandbox_is_slow_to_start_lends(room):
    pc = room.pc()
    stalling = "strace -f -qq -o /tmp/calls -e trace=mount -e inject=mount:delay_enter=11s:when=1"
    pc.up("--slots", 2, "--policy", "dedicated", prefix=stalling)
    node = pc.status()["self"]
    assert (node["slots"], node.get("not_lending") or "") == (2, "")
    assert "mount(" in pc.path("/tmp/calls").read_text()
    pc.down()


@pytest.mark.parametrize("arguments, cause", [
    ("up --bogus", "--bogus"),
    ("up --slots", "--slots"),
    ("up --slots many", "many"),
    ("up --slots -1", "--slots"),
    ("up --port 70000", "70000"),
    ("up --policy greedy", "greedy"),
    ("up --idle-after soon", "soon"),
    ("up --interface nosuch0", "nosuch0"),
    ("up --key-file absent.key", "absent.key"),
    ("up --key-file /etc/passwd", "/etc/passwd"),
    ("up not-a-join-code", "code"),
    ("status --bogus", "--bogus"),
    ("keygen --bogus", "--bogus"),
    ("--bogus", "--bogus"),
    ("stauts", "stauts"),
    ("status", "mesh up"),
    ("invite", "mesh up"),
])
def test_bad_input_gets_one_message_that_names_the_cause(pc, arguments, cause):
    refusal = pc.run(f"mesh {arguments}", check=False)
    assert refusal.returncode > 0
    assert refusal.stdout == ""
    assert len(refusal.stderr.splitlines()) == 1 and cause in refusal.stderr
    wait_until(lambda: not pc.processes(), "no node to be left running")
