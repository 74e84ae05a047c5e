"""Whether the node knows that somebody is at the PC."""

import json
import signal
import time
from pathlib import Path

import pytest
from desktop import Xvfb, freeze, thaw
from emulation import UID, wait_until
from requirements import missing, need

FAKES = Path(__file__).parent / "fakes"


def expect(pc, owner, sources):
    seen = []

    def holds():
        node = pc.status()["self"]
        seen[:] = node["owner"], node["activity_sources"]
        return seen == [owner, sources]
    try:
        wait_until(holds, "a status", 20)
    except AssertionError:
        pytest.fail(f"expected {[owner, sources]}, but it stayed {seen}")


def up(pc, idle_after=1):
    pc.up("--interface", "lo", "--slots", 1, "--policy", "shared", "--idle-after", idle_after)


def serve(pc, command):
    job = pc.start(f"exec {command}")
    wait_until(lambda: job.stdout or job.returncode is not None, f"{command} to start")
    assert job.returncode is None, job
    return job


def stop(job):
    job.signal(signal.SIGTERM)
    job.wait(check=False)


def start_bus(pc):
    need("dbus-daemon")
    pc.env["DBUS_SESSION_BUS_ADDRESS"] = "unix:path=/tmp/bus"
    pc.write("bus.conf", """<busconfig><listen>unix:path=/tmp/bus</listen><policy context="default">
        <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>""")
    # The bus refuses a user who has no name.
    pc.write("passwd", f"root:x:0:0::/:/bin/sh\nuser:x:{UID}:{UID}::/:/bin/sh\n")
    pc.run("mount -n --bind passwd /etc/passwd", root=True)
    return serve(pc, "dbus-daemon --config-file bus.conf --print-address")


def start_service(pc, name):
    if pc.run("/usr/bin/python3 -c 'import dbus, gi'", check=False).returncode:
        missing("python3-dbus or python3-gi is not installed")
    pc.write("services.py", (FAKES / "services.py").read_text())
    return serve(pc, f"/usr/bin/python3 services.py {name}")


@pytest.mark.parametrize("display", [None, "localhost:7"], ids=["no display", "forwarded"])
def test_with_no_source_on_this_pc_the_owner_is_present(pc, display):
    """A later node, which is given the real display, shows that there was time to notice."""
    screen = Xvfb(pc, export=False)
    first = {"MESH_HOME": pc.env["MESH_HOME"], "DISPLAY": display}
    for env in first, {"MESH_HOME": f"{pc.home}/.later", **screen.env}:
        pc.env.update(env)
        up(pc)
    expect(pc, "away", "x11")
    node = pc.status(env=first)["self"]
    assert (node["owner"], node["activity_sources"]) == ("present", "")


def test_x11_input_and_a_server_that_freezes_or_restarts(pc):
    screen = Xvfb(pc)
    up(pc)
    for action in "key a", "mousemove 5 5":
        expect(pc, "away", "x11")
        screen.xdotool(action)
        expect(pc, "present", "x11")
    freeze(screen.job)
    expect(pc, "present", "")
    thaw(screen.job)
    expect(pc, "away", "x11")
    screen.stop()
    expect(pc, "present", "")
    screen.start()
    expect(pc, "away", "x11")


def test_a_node_starts_and_stops_beside_a_frozen_x_server(pc):
    screen = Xvfb(pc)
    freeze(screen.job)
    up(pc)
    expect(pc, "present", "")
    pc.down()


def test_wayland_in_both_versions(pc):
    pc.env.update(XDG_RUNTIME_DIR=pc.home, WAYLAND_DISPLAY="wayland-0")
    pc.run("gcc -xc - -o compositor -lwayland-server", stdin=(FAKES / "compositor.c").read_text())
    up(pc)
    for version, request in (1, "get_idle_notification"), (2, "get_input_idle_notification"):
        expect(pc, "present", "")
        compositor = serve(pc, f"./compositor {version}")
        expect(pc, "away", "wayland")
        assert compositor.stdout.split() == ["ready", request]
        compositor.signal(signal.SIGUSR1)
        expect(pc, "present", "wayland")
        stop(compositor)


def test_gnome_appears_late_and_its_bus_restarts(pc):
    bus = start_bus(pc)
    up(pc, idle_after=2)
    gnome = start_service(pc, "gnome")
    expect(pc, "away", "gnome")
    wait_until(lambda: "watching for input" in gnome.stdout, "the node to add a watch")
    gnome.signal(signal.SIGUSR1)
    expect(pc, "present", "gnome")
    expect(pc, "away", "gnome")
    stop(bus)
    expect(pc, "present", "")
    start_bus(pc)
    start_service(pc, "gnome")
    expect(pc, "away", "gnome")


@pytest.fixture
def logind(pc):
    start_bus(pc)
    pc.env["DBUS_SYSTEM_BUS_ADDRESS"] = pc.env["DBUS_SESSION_BUS_ADDRESS"]
    return start_service(pc, "logind")


def set_sessions(pc, logind, *sessions):
    pc.write("sessions.json", json.dumps(sessions))
    logind.signal(signal.SIGUSR1)


def test_logind_is_believed_only_where_it_knows(pc, logind):
    up(pc)
    expect(pc, "away", "logind")
    hint_set = {"IdleSinceHintMonotonic": int(time.monotonic() * 1e6)}
    for session, owner, sources in [
        (hint_set, "present", "logind"),
        ({**hint_set, "IdleHint": True}, "away", "logind"),
        ({}, "present", ""),
        ({"Class": "greeter"}, "away", "logind"),
        ({"IdleHint": True}, "present", ""),
        ({"Active": False}, "away", "logind"),
    ]:
        set_sessions(pc, logind, session)
        expect(pc, owner, sources)
    stop(logind)
    expect(pc, "present", "")


def test_x11_overrules_a_stuck_hint_for_its_own_user_only(pc, logind):
    Xvfb(pc)
    set_sessions(pc, logind, {"User": UID})
    up(pc)
    expect(pc, "away", "x11")
    set_sessions(pc, logind, {"User": UID + 1})
    expect(pc, "present", "x11")


TYPIST = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
master, slave = os.openpty()
os.utime(slave, (1000, 1000))
print(os.ttyname(slave).removeprefix("/dev/"), flush=True)
signal.sigwait([signal.SIGUSR1])
os.write(master, b"ls\\n")
os.read(slave, 3)
signal.sigwait([signal.SIGUSR1])
"""


def test_an_ssh_user_who_types_is_present(pc, logind):
    pc.write("typist.py", TYPIST)
    typist = serve(pc, "/usr/bin/python3 typist.py")
    set_sessions(pc, logind, {"Type": "tty", "Seat": "", "TTY": typist.stdout.strip()})
    up(pc)
    expect(pc, "away", "logind, terminal")
    typist.signal(signal.SIGUSR1)
    expect(pc, "present", "logind, terminal")
