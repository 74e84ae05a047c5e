"""Things that go wrong in a room, each as a context that puts it right, and a build for them to hit."""

import contextlib
import glob
import os
import re
import signal
import time
from pathlib import Path

from emulation import UID, descendants, send_signal, wait_until

FILES = 20
DIR = "/tmp/app"  # the same on every PC, so that they share results
NAMES = [f"f{number}" for number in range(FILES)]
MAKEFILE = f"all: {' '.join(f'{name}.o' for name in NAMES)}\n%.o: %.c\n\t@$(WRAP) gcc -c $< -o $@\n"
HOUR = 3600


class Project:
    """Twenty small files and one header, whose `version` (1 or 2) is in every object."""

    def __init__(self, pc, plain=None):
        self.pc = pc
        self.directory = pc.path(DIR)
        pc.write(f"{DIR}/Makefile", MAKEFILE)
        pc.run(f'for name in {" ".join(NAMES)}; do printf \'#include "version.h"\\n'
               'int %s(int x) { return x * VERSION; }\\n\' $name >$name.c; done', cwd=DIR)
        self.plain = plain or {version: self._build_plainly(version) for version in (2, 1)}
        self.set_header(1)

    def _build_plainly(self, version):
        self.set_header(version)
        self.start(wrapper="").wait(timeout=300)
        return self.objects()

    def set_header(self, version, remark=""):
        """A new `remark` changes no object, but misses every cache and CAS."""
        self.version = version
        draft = self.directory / "draft"
        # Padded, since a lender does not store a tiny file.
        draft.write_text(f"#define VERSION {version} /* {remark:512} */\n")
        os.chown(draft, self.directory.stat().st_uid, -1)
        draft.rename(self.directory / "version.h")

    def edit_header(self, in_place):
        self.version = 3 - self.version
        if not in_place:
            return self.set_header(self.version)
        with open(self.directory / "version.h", "r+b", buffering=0) as header:
            os.pwrite(header.fileno(), str(self.version).encode(), len("#define VERSION "))

    def start(self, wrapper="mesh"):
        for path in self.directory.glob("*.o"):
            path.unlink()
        self.lines_before = len(self.pc.log())
        self.job = self.pc.start(f"exec make -j8 WRAP={wrapper}", cwd=DIR)
        return self.job

    def wait_for_objects(self, count):
        wait_until(lambda: len(list(self.directory.glob("*.o"))) >= count or self.job.returncode is not None,
                   f"{count} objects")

    def objects(self):
        return {name: (self.directory / f"{name}.o").read_bytes() for name in NAMES}

    def check(self, either_version=False):
        """Wait for the build, which must be silent and right. Returns its lines of MESH_LOG."""
        self.job.wait()
        assert (self.job.stdout, self.job.stderr) == ("", ""), self.job
        versions = (1, 2) if either_version else (self.version,)
        wrong = [name for name, made in self.objects().items()
                 if all(made != self.plain[version][name] for version in versions)]
        assert not wrong, f"wrong objects: {wrong}"
        return self.pc.log()[self.lines_before:]


def give_small_disk(pc):
    """Call it before the node starts."""
    pc.run("mkdir -m 700 .mesh")
    pc.run("mount -n -t tmpfs -o size=16m,mode=700,uid=$(stat -c %u .mesh) none .mesh", root=True)


def faketime_library():
    return next(iter(glob.glob("/usr/lib/*/faketime/libfaketime.so.1")), None)


def start_node_with_clocks(pc, wall_hours, uptime_hours, *arguments):
    """libfaketime moves the node's wall clock, and a time namespace the others. It needs root."""
    uptime = uptime_hours * HOUR
    pc.share_host_key()
    pc.nodes.append(pc.start(
        f"exec unshare --time --monotonic {uptime} --boottime {uptime} "
        f"setpriv --reuid={UID} --regid={UID} --clear-groups env LD_PRELOAD={faketime_library()} "
        f"FAKETIME={wall_hours:+}h DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1 FAKETIME_DISABLE_SHM=1 "
        f"mesh up --foreground {' '.join(map(str, arguments))}", root=True))


@contextlib.contextmanager
def frozen(pc):
    pc.freeze()
    try:
        yield
    finally:
        pc.thaw()


@contextlib.contextmanager
def unplugged(pc):
    pc.unplug()
    try:
        yield
    finally:
        pc.plug()


@contextlib.contextmanager
def suspended(pc):
    with unplugged(pc), frozen(pc):
        yield


@contextlib.contextmanager
def partitioned(*island):
    room = island[0].room
    room.on_switch("link add island up type bridge mcast_snooping 0",
                   *(f"link set {pc.name} master island" for pc in island))
    try:
        yield
    finally:
        room.on_switch(*(f"link set {pc.name} master switch" for pc in island), "link del island")


@contextlib.contextmanager
def filtered(rule, *pcs):
    """An nftables rule for all that these PCs receive."""
    table = f"table inet fault {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
    for job in [pc.start("nft -f -", root=True, stdin=table) for pc in pcs]:
        job.wait()
    try:
        yield
    finally:
        for job in [pc.start("nft delete table inet fault", root=True) for pc in pcs]:
            job.wait()


def lossy(*pcs):
    return filtered("numgen random mod 100 < 20 counter drop", *pcs)


def lost_packets(pc):
    """While it is `lossy`."""
    return int(re.search(r"packets (\d+)", pc.run("nft list table inet fault", root=True).stdout)[1])


def change_address(pc):
    network, host = pc.address.rsplit(".", 1)
    pc.address = f"{network}.{(int(host) + 50) % 250}"
    pc.run("ip -batch -", root=True,
           stdin=f"addr flush dev eth0 scope global\naddr add {pc.address}/24 broadcast + dev eth0\n")


@contextlib.contextmanager
def disk_full(pc):
    """For a PC with a small disk."""
    assert "No space" in pc.run("head -c 17M /dev/zero >.mesh/filler", check=False).stderr
    try:
        yield
    finally:
        pc.path(".mesh/filler").unlink()


@contextlib.contextmanager
def memory_low(pc):
    """The kernel seems to have no memory left."""
    pc.run("echo 'MemAvailable: 1 kB' >/run/meminfo; mount -n --bind /run/meminfo /proc/meminfo", root=True)
    try:
        yield
    finally:
        pc.run("umount -n -l /proc/meminfo", root=True)


@contextlib.contextmanager
def memory_refused(pc):
    """Compilers get too little to start in, while the node sees nothing amiss. It must have lent lately."""
    def limit(soft):
        pids = descendants([pc.nodes[-1].pid])
        pc.run(f"for pid in {' '.join(filter(None, map(inner_pid, pids)))}; do "
               f"prlimit --pid $pid --as={soft}: ; done", check=False)

    limit(24 << 20)
    try:
        yield
    finally:
        limit("unlimited")


def inner_pid(pid):
    """A process's number on its own PC."""
    def numbers(process):
        return re.search(r"NSpid:(.*)", Path(f"/proc/{process}/status").read_text())[1].split()

    with contextlib.suppress(OSError, IndexError):
        return numbers(pid)[len(numbers("self"))]


def crash_compilers(pc, job, rng):
    """For a second or two, or until `job` ends."""
    deadline = time.monotonic() + 2
    while job.returncode is None and time.monotonic() < deadline:
        send_signal([pid for pid, name in pc.processes().items() if name in ("cc1", "as", "gcc")],
                    rng.choice([signal.SIGILL, signal.SIGSEGV, signal.SIGKILL]))
        time.sleep(0.02)


def damage_files(pc, rng):
    """Flip a byte in, cut short or remove each file of the CAS and the cache. Returns how many."""
    paths = sorted(path for kind in ("store", "cache")
                   for path in pc.path(".mesh").glob(f"*/{kind}-v*/**/*") if path.is_file())
    for path in paths:
        harm, place = rng.random(), rng.random()
        # It may be gone by now, or running.
        with contextlib.suppress(OSError), open(path, "r+b") as file:
            content = bytearray(file.read())
            at = int(place * len(content))
            if harm < 0.6 and content:
                file.seek(at)
                file.write(bytes([content[at] ^ 1]))
            elif harm < 0.8:
                file.truncate(at)
            else:
                path.unlink()
    return len(paths)


def wipe_files(pc):
    pc.run("rm -rf .mesh/*/store-v* .mesh/*/cache-v*", check=False)
