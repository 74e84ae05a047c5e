"""Fake D-Bus services, on the session bus. Each prints "ready" once it has its name.

    services.py gnome     Mutter's IdleMonitor, idle for an hour. SIGUSR1 is a key press.
    services.py logind    SIGUSR1 rereads sessions.json, a list of each session's properties.
"""

import itertools
import json
import signal
import sys
import time
from pathlib import Path

import dbus.service
from dbus.mainloop.glib import DBusGMainLoop
from gi.repository import GLib

MONITOR = "org.gnome.Mutter.IdleMonitor"
LOGIND = "org.freedesktop.login1"
SESSIONS = "/org/freedesktop/login1/session"


class IdleMonitor(dbus.service.Object):
    name = MONITOR

    def __init__(self, bus):
        super().__init__(bus, "/org/gnome/Mutter/IdleMonitor/Core")
        self.last_input = time.monotonic() - 3600
        self.ids = itertools.count(1)
        self.idle_watches, self.active_watches = {}, []

    @dbus.service.method(MONITOR, "", "t")
    def GetIdletime(self):
        return int((time.monotonic() - self.last_input) * 1000)

    @dbus.service.method(MONITOR, "t", "u")
    def AddIdleWatch(self, interval):
        self.idle_watches[watch := next(self.ids)] = interval
        return watch

    @dbus.service.method(MONITOR, "", "u")
    def AddUserActiveWatch(self):
        self.active_watches.append(next(self.ids))
        print("watching for input", flush=True)
        return self.active_watches[-1]

    @dbus.service.signal(MONITOR, "u")
    def WatchFired(self, watch):
        pass

    def poke(self):
        self.last_input = time.monotonic()
        while self.active_watches:
            self.WatchFired(self.active_watches.pop())
        for watch, interval in self.idle_watches.items():
            GLib.timeout_add(interval, self.WatchFired, watch)
        return True


class Logind(dbus.service.FallbackObject):
    name = LOGIND

    def __init__(self, bus):
        super().__init__(bus, "/org/freedesktop/login1")
        self.sessions = []

    @dbus.service.method(f"{LOGIND}.Manager", "", "a(susso)")
    def ListSessions(self):
        return [(str(i), 0, "", "", f"{SESSIONS}/{i}") for i in range(len(self.sessions))]

    @dbus.service.method(dbus.PROPERTIES_IFACE, "s", "a{sv}", path_keyword="path")
    def GetAll(self, interface, path):
        session = {"Class": "user", "Type": "x11", "State": "active", "Active": True, "TTY": "",
                   "IdleHint": False, "IdleSinceHintMonotonic": 0, "User": 1000, "Seat": "seat0", "VTNr": 7,
                   **self.sessions[int(path.rsplit("/", 1)[1])]}
        return {**session, "IdleSinceHintMonotonic": dbus.UInt64(session["IdleSinceHintMonotonic"]),
                "User": (dbus.UInt32(session["User"]), dbus.ObjectPath("/")),
                "Seat": (session["Seat"], dbus.ObjectPath("/"))}

    @dbus.service.signal(f"{LOGIND}.Manager", "so", rel_path_keyword="path")
    def SessionNew(self, session, session_path, path=None):
        pass

    def poke(self):
        self.sessions = json.loads(Path("sessions.json").read_text())
        self.SessionNew("0", f"{SESSIONS}/0", path="/")
        return True


def main():
    bus = dbus.SessionBus(mainloop=DBusGMainLoop())
    service = {"gnome": IdleMonitor, "logind": Logind}[sys.argv[1]](bus)
    GLib.unix_signal_add(GLib.PRIORITY_DEFAULT, signal.SIGUSR1, service.poke)
    bus.request_name(service.name)
    print("ready", flush=True)
    GLib.MainLoop().run()


if __name__ == "__main__":
    main()
