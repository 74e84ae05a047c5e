"""Builds that pause after their first compile, so that a test sees what is compiled ahead of them."""

import re

import pytest
from emulation import wait_until

# A recipe that lasts until `Build.finish`. A dry run only prints it.
GATE = "timeout 120 sh -c 'touch ~/paused; until [ -e ~/go ]; do sleep 0.05; done'"
NAMES = ["a", "b", "c", "d"]
MAKEFILE = f"all: first.o gate a.o b.o c.o d.o\ngate:\n\t@{GATE}\nclean:\n\trm -f *.o\n"


def start_mesh(room, *slots):
    """As `room.mesh`, but the first PC's node logs each result that it receives."""
    pcs = [room.pc() for _ in slots]
    for pc, count in zip(pcs, slots):
        pc.start_node("--slots", count, "--policy", "dedicated",
                      prefix="env MESH_DEBUG=1" if pc is pcs[0] else "")
    for pc in pcs:
        pc.wait_for_node()
    room.wait_for_mesh(*pcs)
    return pcs


def write_sources(pc, directory="app", names=("first", *NAMES)):
    for name in names:
        pc.write(f"{directory}/{name}.c", f"int {name}(void) {{ return {len(name)}; }}\n")


@pytest.fixture
def pair(room):
    """In place of conftest.py's: the origin has a gated project in ~/app."""
    origin, lender = start_mesh(room, 0, 2)
    write_sources(origin)
    origin.write("app/Makefile", MAKEFILE)
    return origin, lender


def objects(pc, directory="app"):
    top = pc.path(directory)
    return {path.relative_to(top): (path.stat().st_mode, path.read_bytes()) for path in top.rglob("*.o")}


class Build:
    """`mesh build COMMAND` in ~/app, after the same without mesh, which it must equal."""

    def __init__(self, pc, command, compares=True, **options):
        self.pc, self.plain = pc, None
        if compares:
            pc.run("touch go && cp -a app saved")
            self.plain = pc.run(command, cwd="app", check=False, **options)
            self.plain_objects = objects(pc)
            pc.run("rm -rf app && mv saved app")
        pc.run("rm -f go paused")
        self.log_start, self.node_log_start = len(pc.log()), len(pc.nodes[-1].stderr)
        self.job = pc.start(f"exec mesh build {command}", cwd="app", **options)
        wait_until(lambda: pc.path("paused").exists() or self.job.returncode is not None, "the gate")

    def node_log(self):
        return self.pc.nodes[-1].stderr[self.node_log_start:]

    def results(self):
        """The sources of the results that the node has received, in order."""
        return re.findall(r" ran (\S+)\.c: ", self.node_log())

    def wait_for_results(self, names=NAMES, times=1):
        wait_until(lambda: all(self.results().count(name) >= times for name in names),
                   f"{names} to be compiled ahead")
        return self

    def wait_for_log(self, text):
        wait_until(lambda: text in self.node_log(), f"the node to log '{text}'")
        return self

    def log(self):
        return self.pc.log()[self.log_start:]

    def finish(self):
        """Returns how many of the compiles that it asked for had been started ahead."""
        self.pc.run("touch go")
        job = self.job.wait(check=not self.plain)
        if self.plain:
            assert (job.returncode, job.stdout) == (self.plain.returncode, self.plain.stdout), job
            assert job.stderr.split("mesh: ")[0] == self.plain.stderr
            assert objects(self.pc) == self.plain_objects
        ahead = re.search(r"mesh: (\d+) started ahead", job.stderr)
        return int(ahead[1]) if ahead else 0
