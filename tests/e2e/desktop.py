"""A real X server on a PC of the room.

    screen = Xvfb(pc)           # sets pc.env["DISPLAY"], so start it before the node
    pc.up("--idle-after", 1)
    wait_for_owner(pc, "away")
    screen.press_key()
"""

import signal

from emulation import send_signal, wait_until
from requirements import need


def wait_for_owner(pc, owner):
    wait_until(lambda: pc.status()["self"]["owner"] == owner, f"the owner of {pc.name} to be {owner}", 20)


def freeze(job):
    send_signal([job.pid], signal.SIGSTOP)


def thaw(job):
    send_signal([job.pid, job.process.pid], signal.SIGCONT)  # nsenter stops with its child


class Xvfb:
    """`env` holds what a client needs. With export=False it is not added to the PC's own."""

    def __init__(self, pc, size="320x200", display=":7", export=True):
        need("Xvfb", "xdotool")
        self.pc, self.size = pc, size
        self.env = {"DISPLAY": display}
        if export:
            pc.env.update(self.env)
        pc.run("mkdir -p -m 1777 /tmp/.X11-unix", root=True)
        self.start()

    def start(self):
        self.job = self.pc.start(f"exec Xvfb {self.env['DISPLAY']} -displayfd 1 -noreset -nolisten tcp "
                                 f"-extension GLX -screen 0 {self.size}x24")
        wait_until(lambda: self.job.stdout or self.job.returncode is not None, "Xvfb to start")
        assert self.job.returncode is None, self.job

    def stop(self):
        self.job.signal(signal.SIGTERM)
        self.job.wait(check=False)

    def xdotool(self, arguments):
        return self.pc.run(f"xdotool {arguments}", env=self.env)

    def press_key(self, key="a"):
        self.xdotool(f"key {key}")
