"""The settings files: the user's, and the administrator's in an /etc of the PC's own."""

import re
from pathlib import Path

import pytest

from emulation import UID, wait_until

ADMIN = "/etc/mesh/mesh.conf"
USER = ".mesh/mesh.conf"


def administer(pc, text):
    pc.run(f"""set -e
        if [ ! -d /run/etc ]; then
            mkdir /run/etc /run/etc/mesh
            cp -a /etc/passwd /etc/group /etc/ld.so.cache /etc/alternatives /run/etc 2>/dev/null || true
            mount -n --bind /run/etc /etc
        fi
        cat >{ADMIN}""", root=True, stdin=text)


def wait_for_self(pc, **expected):
    """Wait until these fields of the node's status are equal to, or as text contain, the values."""
    def matches():
        own = pc.status()["self"]
        return all(value in own[key] if value and isinstance(value, str) else value == own[key]
                   for key, value in expected.items()) and own
    return wait_until(matches, f"{pc.name}'s status to show {expected}")


def checked(pc, flags="", **options):
    lines = pc.run(f"mesh up --check {flags}", **options).stdout
    return dict(re.findall(r"^([\w-]+) = (.*?) +# ", lines, re.MULTILINE))


def where_it_compiles(pc):
    pc.write("app/a.c", "int a;")
    return pc.assert_same_as_plain("gcc -c a.c", ["a.o"], cwd="app")["where"]


def test_the_users_file_is_found_and_flags_win_over_it(pc):
    pc.write(".config/mesh/mesh.conf", "slots = 1")
    pc.write("xdg/mesh/mesh.conf", "slots = 2")
    pc.write(USER, "SLOTS = 3\r\nIdle_After = 2 min\r\n".encode("utf-16"))
    assert checked(pc, env={"MESH_HOME": None}) == {"slots": "1"}
    assert checked(pc, env={"MESH_HOME": None, "XDG_CONFIG_HOME": f"{pc.home}/xdg"}) == {"slots": "2"}
    assert checked(pc) == {"slots": "3", "idle-after": "2m"}
    assert checked(pc, "--slots 4") == {"slots": "4", "idle-after": "2m"}
    assert pc.run("mesh status", check=False).returncode == 1


def test_the_example_is_valid_and_has_every_key(pc):
    example = (Path(__file__).parents[2] / "packaging/mesh.conf").read_text()
    administer(pc, re.sub(r"^#(?=\w)", "", example, flags=re.MULTILINE))
    pc.run("mesh keygen >/etc/mesh/room.key", root=True)
    assert "# default" not in pc.run("mesh up --check").stdout


def test_nothing_starts_with_a_bad_file(pc):
    pc.write(USER, "# mine\noff = no\n")
    job = pc.run("mesh up", check=False)
    assert job.returncode == 2 and f"{pc.home}/{USER}:2: only the administrator" in job.stderr
    pc.write(USER, "")
    administer(pc, "off = no\n\ninterface = eth9\n")
    job = pc.run("mesh up", check=False)
    assert job.returncode == 2 and f"{ADMIN}:3: interface: this PC has no" in job.stderr
    assert pc.run("mesh status", check=False).returncode == 1


def test_a_running_node_follows_edits_and_survives_bad_ones(pc):
    administer(pc, "policy = dedicated\nmax-priority = idle\n")
    node = pc.up("--policy", "away-only", "--slots", 1)
    wait_for_self(pc, policy="dedicated", policy_fixed=True, priority="idle", slots=1)
    assert f"{ADMIN} overrides your settings: policy = dedicated" in pc.run("mesh status").stdout

    pc.write(USER, "idle-after = 7\nname = other\n")
    wait_for_self(pc, idle_after_seconds=7, name=pc.name, config_note="restart the node to apply: name")

    pc.write(USER, "idle-after = 8\nslot = 1\n")
    administer(pc, "policy = shared\nof = yes\n")
    wait_for_self(pc, config_error=f"{ADMIN}:2: unknown key 'of'; did you mean off?", policy="dedicated",
                  slots=0, not_borrowing="error")
    assert f"{ADMIN}:2: " in node.stderr
    pc.run(f"rm {ADMIN}", root=True)
    wait_for_self(pc, policy="away-only", policy_fixed=False, not_borrowing="", idle_after_seconds=7,
                  config_error=":2: unknown key 'slot'")


@pytest.mark.slow
def test_the_administrators_rules_stop_lending_and_borrowing(origin, lender):
    tomorrow_but_one = lender.run("date -d '+2 days' +%a").stdout
    administer(lender, f"hours = {tomorrow_but_one}")
    administer(origin, "off = yes")
    wait_for_self(lender, slots=0, not_lending="hours", not_borrowing="")
    administer(lender, "hours = daily")
    wait_for_self(origin, not_lending="off", not_borrowing="off")
    wait_for_self(lender, slots=2)
    assert where_it_compiles(origin) == "local"

    administer(origin, "group = root")
    wait_for_self(origin, not_borrowing="group")
    assert where_it_compiles(origin) == "local"

    origin.run(f"rm /etc/group; echo students:x:{UID}: >/etc/group", root=True)
    administer(origin, "group = students")
    wait_for_self(origin, not_borrowing="")
    assert where_it_compiles(origin) == "remote"
