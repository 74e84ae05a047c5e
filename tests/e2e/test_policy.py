"""Pauses, the choice of policy, the battery, and the commands that lead to guests."""

import pytest

from emulation import wait_until
from test_config import administer, wait_for_self, where_it_compiles

# Asks for a policy as the tray does, on the node's socket or a given one, and prints the raw answer.
CHOOSE = r"""
import glob, os, socket, sys
name = sys.argv[1].encode()
request = b"\x83\xa1t\x1a\xa1v\x03\xa6policy\xc4" + bytes([len(name)]) + name
node = socket.socket(socket.AF_UNIX)
node.connect(sys.argv[2] if sys.argv[2:] else glob.glob(os.environ["MESH_HOME"] + "/*/*.sock")[0])
node.sendall(len(request).to_bytes(4, "big") + request)
print(node.makefile("rb").read())
"""

# The variable is not sent with a compile.
SLOW_ON_A_LENDER = """#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) { if (!getenv("IS_LOCAL")) sleep(50); execv("/usr/bin/as", words); }
"""


def choose(pc, policy):
    return pc.run(f"/usr/bin/python3 - {policy}", stdin=CHOOSE).stdout


@pytest.mark.slow
def test_a_pause_hands_tasks_back_and_leaves_borrowing_alone(origin, lender):
    origin.run("mesh pause")
    assert where_it_compiles(origin) == "remote"

    origin.write("app/as.c", SLOW_ON_A_LENDER)
    origin.run("mkdir tools; gcc as.c -o tools/as", cwd="app")
    job = origin.start("IS_LOCAL=1 exec mesh gcc -Btools/ -c a.c -o slow.o", cwd="app")
    wait_until(lambda: lender.is_running("as"), "the task to start")
    lender.run("mesh pause")
    job.wait(timeout=30)
    assert origin.log()[-1]["where"] == "local"
    wait_until(lambda: not lender.is_running("as"), "the task to stop", timeout=10)
    wait_until(lambda: origin.status()["peers"][0]["slots"] == 0, "the origin to hear of the pause")

    lender.run("mesh resume")
    wait_until(lambda: origin.status()["peers"][0]["slots"] == 2, "the origin to hear of its end")
    assert where_it_compiles(origin) == "remote"


def test_a_pause_survives_a_restart_and_a_timed_one_ends(pc):
    assert "mesh up" in pc.run("mesh pause", check=False).stderr
    pc.up("--slots", 1)
    assert pc.run("mesh pause --for soon", check=False).returncode == 2
    assert pc.run("mesh pause --for 1h").stdout == "Lending is paused for 1h.\n"
    pc.kill_node()
    pc.up("--slots", 1)
    own = pc.status()["self"]
    assert (own["paused"], own["slots"], own["not_lending"]) == (True, 0, "paused")
    assert 3400 < own["pause_seconds"] <= 3600
    pc.run("mesh pause --for=1")
    wait_for_self(pc, paused=False, slots=1, not_lending="")


@pytest.mark.parametrize("damage", [
    r"printf '\201\241v\002' >$f", r"printf '\201\241v\001' >$f", ": >$f", "truncate -s -1 $f", "chmod 0 $f",
], ids=["newer", "no-pauses", "empty", "cut-short", "forbidden"])
def test_a_pause_that_cannot_be_read_holds_and_is_kept_until_resumed(pc, damage):
    pc.up("--slots", 1)
    pc.run("mesh resume")
    pc.down()
    path = pc.run("find ~ /var/tmp -name choices", check=False).stdout.strip()
    pc.run(f"f={path}; {damage}")
    identity = f"stat -c '%i %s %y' {path}"
    before = pc.run(identity).stdout

    pc.up("--slots", 1)
    assert "unreadable or from a newer release" in pc.run("mesh status").stdout
    assert "kept until `mesh resume`" in pc.run("mesh pause --for 1h", check=False).stderr
    wait_for_self(pc, paused=True, pause_seconds=0, slots=0)
    assert pc.run(identity).stdout == before

    pc.run("mesh resume")
    wait_for_self(pc, paused=False, slots=1)
    pc.down()
    pc.up("--slots", 1)
    wait_for_self(pc, paused=False, slots=1)


def test_a_chosen_policy_lasts_until_the_settings_name_another(pc):
    pc.up("--slots", 1)
    wait_for_self(pc, owner="present", priority="idle", slots=1)
    assert "not one of" in choose(pc, "greedy")
    choose(pc, "away-only")
    pc.down()
    pc.up("--slots", 1)
    wait_for_self(pc, policy="away-only", slots=0, not_lending="owner is present")
    pc.down()
    pc.up("--slots", 1, "--policy", "dedicated")
    wait_for_self(pc, policy="dedicated", owner="away", slots=1)
    pc.down()
    administer(pc, "policy = shared")
    pc.up()
    assert "the administrator has fixed the policy" in choose(pc, "away-only")
    assert pc.status()["self"]["policy"] == "shared"


@pytest.mark.slow
def test_nothing_is_lent_on_battery(pc):
    pc.run("""set -e; mount -n -t tmpfs none /sys/class; mkdir -p /sys/class/power_supply/BAT0
        cd /sys/class/power_supply/BAT0; echo Battery >type; echo Discharging >status""", root=True)
    pc.up("--slots", 1, "--policy", "dedicated")
    wait_for_self(pc, slots=0, not_lending="battery", not_borrowing="")
    pc.run("echo Charging >/sys/class/power_supply/BAT0/status", root=True)
    wait_for_self(pc, slots=1)


def test_a_guest_neither_invites_nor_works_the_door(room):
    (member,), guest = room.mesh(1), room.pc()
    wait_for_self(member, joined=True)
    for arguments in ("--for 1h", "ada", "--guest --open", "--guest --for 0", "--guest a b"):
        assert member.run(f"mesh invite {arguments}", check=False).returncode == 2
    guest.up(member.run("mesh invite --guest ada --for 2h").stdout.strip())
    wait_for_self(guest, guest=True, joined=True, slots=0, activity_sources="")
    for arguments in ("", "--guest", "--open", "--close"):
        job = guest.run(f"mesh invite {arguments}", check=False)
        assert (job.returncode, job.stdout) == (1, "") and "a guest cannot" in job.stderr


def test_the_services_guest_is_quiet_and_stops_when_unused(pc):
    pc.env["MESH_SERVICE_SOCKET"] = f"{pc.home}/service.sock"
    pc.nodes.append(pc.start("exec mesh up --system --foreground", env={"MESH_HOME": f"{pc.home}/system"}))
    pc.wait_for_node()
    wait_for_self(pc, system=True, joined=True)
    job = pc.run("mesh up --guest --guest-idle 2 && mesh up --guest && mesh pause >/dev/null")
    assert job.stdout + job.stderr == ""
    wait_for_self(pc, guest=True, paused=False)
    wait_for_self(pc, system=True, paused=True)
