"""`mesh explore ssh`, against a real sshd."""

import re

import pytest

from emulation import BIN, SYSTEM_PATH, wait_until
from remote_hosts import USER, explored, is_clean, set_up_ssh_client, ssh_server
from requirements import needs_root
from sources import HELLO, assert_hello_runs

USES_CACHE = True
pytestmark = [needs_root, pytest.mark.needs("ssh", "sshd", "nft")]

ONLY_PORT_22 = """table inet wall {
    chain in { type filter hook input priority 0; policy drop; tcp dport 22 accept; }
    chain out { type filter hook output priority 0; policy drop; tcp sport 22 accept; }
}"""
NOTHING_COMES_IN = """table inet wall {
    chain in { type filter hook input priority 0; policy drop; ct state established accept; }
}"""
OLD_SSH = """#!/bin/sh
case "$*" in *StdinNull*|*SessionType*|*ForkAfter*) echo 'Bad configuration option' >&2; exit 255 ;; esac
exec /usr/bin/ssh "$@"
"""
NO_USER_NAMESPACES = """unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"' sh"""


@pytest.fixture
def origin(room):
    pc = room.pc()
    pc.up("--slots", 0, "--private")
    set_up_ssh_client(pc)
    return pc


def host_with_tool(origin, name, script):
    host = ssh_server(origin, path=f"/tmp/bin:{SYSTEM_PATH}")
    host.write(f"/tmp/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    return host


@pytest.mark.slow
def test_a_build_through_port_22_alone(origin):
    far = ssh_server(origin)
    far.hide_compilers()
    far.run("nft -f -", root=True, stdin=ONLY_PORT_22)
    origin.run("nft -f -", root=True, stdin=NOTHING_COMES_IN)
    jobs_alone = int(origin.run("mesh jobs").stdout)
    assert "no other member answers" in origin.status()["self"]["advice"]

    assert f"{far.name} is up" in origin.run(f"mesh explore ssh {USER}@{far.name}").stdout
    (peer,) = origin.status()["peers"]
    assert (peer["name"], peer["state"], peer["address"]) == (far.name, "alive", "tunnel")
    assert peer["priority"] == "idle"
    assert origin.status()["self"]["advice"] == ""
    assert int(origin.run("mesh jobs").stdout) > jobs_alone
    assert [(row["target"], row["state"]) for row in explored(origin)] == [(f"{USER}@{far.name}", "up")]
    assert "already" in origin.run(f"mesh explore ssh {USER}@{far.name}").stdout
    assert "mesh" not in far.run("ss -anptuw", root=True).stdout, "it has a socket on the far network"
    assert not far.run("find /var/tmp -name membership").stdout

    assert assert_hello_runs(origin, "remote")["node"] == far.name
    origin.run("mesh cache clear")
    assert assert_hello_runs(origin, "cache")["node"] == far.name

    assert far.run("ls /var/tmp/mesh-program-*/mesh").stdout
    origin.run("mesh explore --release")
    assert is_clean(far) and not explored(origin) and not origin.status()["peers"]


@pytest.mark.slow
def test_two_hosts_share_a_build_that_the_room_does_not_hear_of(origin, room):
    member = room.pc()
    member.up(origin.run("mesh invite").stdout.strip(), "--slots", 0)
    room.wait_for_mesh()
    installed = ssh_server(origin, path=f"{BIN}:{SYSTEM_PATH}")
    outdated = host_with_tool(origin, "mesh", "echo mesh 0.0.1 tunnel 1")
    origin.run(f"mesh explore ssh {installed.name} {outdated.name} --slots 1")
    assert not installed.run("find /var/tmp -name 'mesh-program-*'").stdout
    assert outdated.run("find /var/tmp -name 'mesh-program-*'").stdout
    assert [row["slots"] for row in explored(origin)] == [1, 1]

    for number in range(6):
        origin.write(f"app/{number}.c", f"{HELLO}int n = {number};\n")
    origin.run("mesh build make -f /dev/null 0.o 1.o 2.o 3.o 4.o 5.o", cwd="app")
    assert [line["where"] for line in origin.log()] == ["remote"] * 6
    assert [peer["name"] for peer in member.status()["peers"]] == [origin.name]

    origin.run(f"mesh explore --release {installed.name}")
    assert is_clean(installed) and origin.peers() == [member.name, outdated.name]
    origin.kill_node()
    wait_until(lambda: not outdated.is_running("mesh"), "the node to leave with its origin")
    wait_until(lambda: not outdated.run("ls /var/tmp").stdout, "its files to go")
    wait_until(lambda: not origin.is_running("ssh") and not origin.is_running("mesh"), "ssh to end")


@pytest.mark.slow
def test_each_host_fails_for_its_own_reason_and_the_rest_go_on(origin, room):
    good, stranger = ssh_server(origin), ssh_server(origin)
    origin.run(f"ssh-keygen -R {stranger.address}")
    hosts = {
        "Connection refused": room.pc(),
        "authentication failed": ssh_server(origin, trusts=False),
        "Host key verification failed": stranger,
        "user namespaces": ssh_server(origin, prefix=NO_USER_NAMESPACES),
        "wrong architecture.*sparc64": host_with_tool(origin, "uname", "echo Linux sparc64"),
        "arrived damaged": host_with_tool(origin, "head", '/usr/bin/head "$@" | tr a b'),
    }
    job = origin.run(f"mesh explore ssh {good.name} {' '.join(pc.address for pc in hosts.values())}",
                     check=False)
    assert job.returncode == 1
    for cause, pc in hosts.items():
        assert re.search(f"^mesh: {pc.address}: .*{cause}", job.stderr, re.M), job
        assert is_clean(pc)
    assert origin.peers() == [good.name] and len(explored(origin)) == 1


def test_a_lost_host_is_listed_and_can_be_explored_again(origin):
    far = ssh_server(origin)
    command = f"mesh explore ssh lab -- -o HostName={far.address}"
    origin.run(command)
    far.run("kill -KILL $(pgrep -o -P $(pgrep -o -x mesh))")
    (row,) = wait_until(lambda: [row for row in explored(origin) if row["state"] == "failed"], "the loss")
    assert "Killed" in row["detail"] and is_clean(far)
    assert_hello_runs(origin, "local")
    origin.run(command)
    assert [row["state"] for row in explored(origin)] == ["up"]
    origin.down()
    wait_until(lambda: is_clean(far), "the node to leave with its origin")


@pytest.mark.parametrize("setting", ["StdinNull yes", "SessionType none", "ForkAfterAuthentication yes"])
def test_the_hosts_settings_cannot_take_the_session_away(origin, setting):
    if origin.run(f"ssh -o '{setting}' -V", check=False).returncode:
        pytest.skip("this ssh is older than the setting")
    far = ssh_server(origin)
    origin.run("cat >>.ssh/config", stdin=f" IgnoreUnknown UseKeychain\n UseKeychain yes\n {setting}\n")
    origin.run(f"mesh explore ssh {far.name}")
    assert origin.peers() == [far.name]
    origin.run("mesh explore --release")
    assert is_clean(far) and not origin.is_running("ssh")


def test_an_older_ssh_is_given_no_option_that_it_lacks(origin):
    far = ssh_server(origin)
    origin.write("old/ssh", OLD_SSH, 0o755)
    origin.run(f"PATH=~/old:$PATH mesh explore ssh {far.name}")
    assert origin.peers() == [far.name]


def test_mistakes_are_named(pc):
    for arguments, status, words in [
            ("", 1, "mesh up"), ("ssh host", 1, "mesh up"), ("ssh", 2, "HOST"),
            ("ssh a -p 22", 2, "after `--`"),
            ("ssh a -n 2", 2, "schedulers"), ("slurm", 2, "-n N"), ("slurm -n 0", 2, "whole number"),
            ("slurm -n", 2, "needs a value"), ("pbs -n 1", 2, "explore.pbs.submit")]:
        job = pc.run(f"mesh explore {arguments}", check=False)
        assert job.returncode == status and words in job.stderr, job
    pc.up("--private")
    assert "cannot run ssh" in pc.run(f"PATH={BIN} mesh explore ssh host", check=False).stderr
    assert "not explored" in pc.run("mesh explore --release host", check=False).stderr
