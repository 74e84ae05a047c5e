"""mesh tray on a real session bus, and in a real xfce4-panel."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from desktop import Xvfb, freeze, thaw, wait_for_owner
from emulation import SYSTEM_PATH, UID, wait_until
from requirements import need, needs_root
from sources import SLOW

ITEM = "mesh.Tray /StatusNotifierItem org.kde.StatusNotifierItem"
MENU = "mesh.Tray /MenuBar com.canonical.dbusmenu"
WATCHER = "org.kde.StatusNotifierWatcher /StatusNotifierWatcher org.kde.StatusNotifierWatcher"
PANEL_SETTINGS = """<channel name="xfce4-panel" version="1.0">
  <property name="configver" type="int" value="2"/>
  <property name="panels" type="array">
    <value type="int" value="1"/>
    <property name="panel-1" type="empty">
      <property name="position" type="string" value="p=6;x=0;y=0"/>
      <property name="position-locked" type="bool" value="true"/>
      <property name="size" type="uint" value="28"/>
      <property name="length" type="uint" value="100"/>
      <property name="plugin-ids" type="array"><value type="int" value="1"/></property>
    </property>
  </property>
  <property name="plugins" type="empty"><property name="plugin-1" type="string" value="systray"/></property>
</channel>
"""
COMPILES = "for n in $(seq 30); do mesh gcc -O2 -DN=$n -c slow.c; done"
SERVICE_HOME = {"MESH_HOME": "/run/service"}
ICON_AT = "14 14"
PAUSE_FOR_AN_HOUR_AT = "100 72"


class Session:
    """A user's session bus, and the tray as a panel sees it there."""

    def __init__(self, pc, env=None):
        need("dbus-daemon", "busctl")
        self.pc = pc
        self.env = {"DBUS_SESSION_BUS_ADDRESS": "unix:path=/tmp/bus", "NO_AT_BRIDGE": "1", **(env or {})}
        # The bus admits only users that have an account.
        pc.run(f"""set -e
            {{ cat /etc/passwd; echo user:x:{UID}:{UID}::{pc.home}:/bin/sh; }} >/run/passwd
            mount -n --bind /run/passwd /etc/passwd""", root=True)
        self.bus = self.start("dbus-daemon --session --nofork --print-address --address=unix:path=/tmp/bus")
        wait_until(lambda: self.bus.stdout, "the session bus", 20)

    def start(self, command):
        return self.pc.start(f"exec {command}", env=self.env)

    def busctl(self, arguments):
        """The answer, or None if the call failed."""
        job = self.pc.run(f"busctl --user --timeout=2 --json=short -- {arguments}", env=self.env, check=False)
        return None if job.returncode else json.loads(job.stdout or '{"data": []}')["data"]

    def start_tray(self):
        self.tray = self.start("mesh tray")
        wait_until(lambda: self.property("Id") == "mesh", "the tray to start", 20)

    def start_panel(self):
        need("xfce4-panel")
        self.pc.write(".config/xfce4/xfconf/xfce-perchannel-xml/xfce4-panel.xml", PANEL_SETTINGS)
        self.panel = self.start("xfce4-panel --disable-wm-check --sm-client-disable")
        wait_until(self.items_in_panel, "the panel to list the tray", 30)

    def items_in_panel(self):
        return self.busctl(f"get-property {WATCHER} RegisteredStatusNotifierItems")

    def property(self, name):
        return self.busctl(f"get-property {ITEM} {name}")

    def tooltip(self):
        return self.property("ToolTip")[3]

    def wait_for(self, state):
        """Returns the state's smallest icon."""
        wait_until(lambda: self.property("Title") == f"mesh: {state}", f"the tray to show {state}", 20)
        width, height, pixels = self.property("IconPixmap")[0]
        assert len(pixels) == 4 * width * height
        return bytes(pixels)

    def entries(self):
        """The visible entries, as {label: properties}."""
        _, (_, _, children) = self.busctl(f"call {MENU} GetLayout iias 0 -1 0")
        entries = [{"id": child["data"][0], **{key: value["data"] for key, value in child["data"][1].items()}}
                   for child in children]
        return {entry["label"]: entry for entry in entries if entry["visible"] and entry["label"]}

    def entry(self, start):
        return next((entry for label, entry in self.entries().items() if label.startswith(start)), None)

    def enabled(self):
        return {label.split(":")[0] for label, entry in self.entries().items() if entry["enabled"]}

    def click(self, start, method="Event isvu"):
        entry = wait_until(lambda: self.entry(start), f"the entry {start}", 20)
        assert self.busctl(f"call {MENU} {method} {entry['id']} clicked i 0 0") is not None

    def quit(self):
        self.click("Quit")
        self.tray.wait(timeout=20)


def test_the_five_states_and_a_restart_of_the_node(room):
    pc, peer = room.pc(), room.pc()
    session = Session(pc)
    session.start_tray()
    icons = {session.wait_for("no node")}
    assert session.enabled() == {"Quit the tray"}

    pc.up("--slots", 1)
    peer.up("--slots", 0, "--name", "<b>R&D")
    icons.add(session.wait_for("idle"))
    wait_until(lambda: "1 peer: &lt;b&gt;R&amp;D\n0 of 1 core in use" in session.tooltip(), "the peer", 20)

    def show_during_compiles(origin, state):
        origin.write("app/slow.c", SLOW)
        job = origin.start(COMPILES, cwd="app")
        icons.add(session.wait_for(state))
        wait_until(lambda: f"{state.title()} 1 core" in session.tooltip(), f"a tooltip on {state}", 20)
        job.signal(signal.SIGKILL)

    show_during_compiles(peer, "lending")
    pc.kill_node()
    session.wait_for("no node")
    peer.down()
    peer.up("--slots", 1)
    pc.up("--slots", 0)
    show_during_compiles(pc, "borrowing")

    pc.run("mesh pause")
    icons.add(session.wait_for("paused"))
    assert len(icons) == 5
    session.quit()


def test_the_menu_steers_the_node(pc):
    pc.up("--slots", 1)
    wait_until(lambda: pc.status()["self"]["door"] == "open", "a new mesh", 20)
    session = Session(pc)
    session.start_tray()
    session.wait_for("idle")
    assert "Resume" not in session.enabled()

    session.click("Pause for an hour")
    wait_until(lambda: session.entry("Paused for another 60 min"), "a timed pause", 20)
    session.click("Pause until resumed", method="EventGroup 'a(isvu)' 1")
    wait_until(lambda: session.entry("Paused until resumed"), "an open-ended pause", 20)
    assert pc.status()["self"]["slots"] == 0 and "Resume" in session.enabled()
    session.click("Resume")
    session.wait_for("idle")
    assert pc.status()["self"]["slots"] == 1

    for label in "Away-only", "Dedicated", "Shared":
        session.click(label)
        wait_until(lambda: session.entry(label)["toggle-state"], f"the mark on {label}", 20)
        assert pc.status()["self"]["policy"] == label.lower()

    for label, door in ("Shut the door", "shut"), ("Open the door", "open"):
        session.click(label)
        wait_until(lambda: pc.status()["self"]["door"] == door, f"the door to be {door}", 20)

    assert session.busctl(f"call {MENU} Event isvu 99 clicked i 0 0") is None
    assert session.busctl(f"call {MENU} GetLayout iias -1 -1 0") is None
    unknown = session.busctl(f"call {MENU} EventGroup 'a(isvu)' 2 99 clicked i 0 0 -1 clicked i 0 0")
    assert unknown == [[99, -1]]
    session.quit()
    assert pc.status()


@needs_root
def test_a_system_node_is_paused_but_refuses_what_is_the_administrators(room, pc):
    pc.run("""set -e
        mkdir /run/etc /run/work
        mount -n -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work none /etc
        mkdir -p /etc/mesh /run/mesh; echo policy = away-only >/etc/mesh/mesh.conf""", root=True)
    pc.nodes.append(pc.start("exec mesh up --system --foreground", root=True, env=SERVICE_HOME))
    pc.wait_for_node()
    session = Session(pc)
    monitor = session.start("busctl --user monitor --match member=Notify")
    session.start_tray()
    session.wait_for("idle")
    assert session.enabled() == {"Pause for an hour", "Pause until resumed", "Quit the tray"}
    assert session.entry("Away-only")["toggle-state"]

    for label, reason in ("Shared", "administrator"), ("Open the door", "only root"):
        session.click(label)
        notice = wait_until(lambda: session.entry("Not done"), "the refusal", 20)["label"]
        assert reason in notice and notice in session.tooltip()
        wait_until(lambda: notice in monitor.stdout, "a notification", 20)
        session.click("Resume")
        wait_until(lambda: not session.entry("Not done"), "the refusal to go", 20)

    # The user's node is now a guest: the tray shows its borrowing, but still steers the service.
    peer = room.pc()
    code = pc.run("mesh invite", root=True, env=SERVICE_HOME).stdout.strip()
    peer.up("--slots", 1, "--policy", "dedicated", code)
    pc.write(".mesh/mesh.conf", "slots = 0\n")
    pc.write("app/slow.c", SLOW)
    job = pc.start(COMPILES, cwd="app")
    session.wait_for("borrowing")
    job.signal(signal.SIGKILL)
    session.click("Pause until resumed")
    session.wait_for("paused")
    assert pc.status(root=True, env=SERVICE_HOME)["self"]["paused"]
    session.quit()


def test_one_tray_per_session_which_ends_with_it(pc):
    job = pc.run("mesh tray", check=False)
    assert job.returncode == 1 and "no session bus" in job.stderr
    session = Session(pc)
    session.start_tray()
    assert "already running" in session.start("mesh tray").wait(timeout=20).stderr
    assert session.tray.returncode is None
    session.bus.signal(signal.SIGKILL)
    session.tray.wait(timeout=20)


@pytest.mark.slow
def test_the_menu_answers_while_the_node_is_frozen(pc):
    node = pc.up()
    session = Session(pc)
    session.start_tray()
    session.wait_for("idle")
    freeze(node)

    def has_given_up():
        assert session.busctl(f"call {MENU} AboutToShow i 0") == [False]
        return "stuck" in session.tooltip()

    wait_until(has_given_up, "the tray to give up on the node", 20)
    thaw(node)
    session.wait_for("idle")


def test_activity_reaches_a_node_outside_the_session(pc):
    screen = Xvfb(pc, export=False)
    pc.up("--idle-after", 1)
    assert pc.status()["self"]["owner"] == "present"
    session = Session(pc, screen.env)
    session.start_tray()
    wait_for_owner(pc, "away")
    typing = session.start(f"xdotool key --delay 200 {shlex.join('a' * 100)}")
    wait_for_owner(pc, "present")
    typing.signal(signal.SIGKILL)
    session.quit()


@pytest.mark.slow
def test_a_real_click_pauses_lending_in_a_restarted_panel(pc):
    screen = Xvfb(pc, size="320x320", export=False)
    pc.up("--slots", 1)
    session = Session(pc, screen.env)
    session.start_tray()
    session.start_panel()
    session.panel.signal(signal.SIGKILL)
    wait_until(lambda: session.items_in_panel() is None, "the panel to be gone", 20)
    session.start_panel()
    assert len(session.items_in_panel()) == 1 and pc.status()["self"]["slots"] == 1

    def click_and_look():  # nothing tells when the panel has drawn the icon
        screen.xdotool(f"key Escape mousemove {ICON_AT} sleep .2 click 1 sleep .6 "
                       f"mousemove {PAUSE_FOR_AN_HOUR_AT} sleep .2 click 1 sleep .3")
        return session.entry("Paused for another 60 min")

    wait_until(click_and_look, "a click to pause lending", 30)
    assert pc.status()["self"]["slots"] == 0


@pytest.mark.parametrize("prefix, directory, program", [
    ("/usr/local", "etc/xdg/autostart", "/usr/local/bin/mesh"),
    ("/home/a b/.local", "home/a b/.config/autostart", '"/home/a b/.local/bin/mesh"'),
    ("/srv/x", "srv/x/etc/xdg/autostart", "/srv/x/bin/mesh"),
])
def test_the_autostart_entry_goes_where_desktops_look(tmp_path, prefix, directory, program):
    need("cmake")
    script = Path(__file__).parents[2] / "node/tray/autostart.cmake"
    subprocess.run(["cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DMESH_BINDIR=bin", "-P", script],
                   env={"PATH": SYSTEM_PATH, "HOME": "/home/a b", "DESTDIR": tmp_path}, check=True)
    assert f"Exec={program} tray" in (tmp_path / directory / "mesh-tray.desktop").read_text().splitlines()


def test_the_tooltip_says_that_a_pc_awaits_acceptance(room, pc):
    pc.up()
    room.pc(has_own_host_key=True).up()
    session = Session(pc)
    session.start_tray()
    session.wait_for("idle")
    wait_until(lambda: "mesh trust" in session.tooltip(), "the advice", 20)
