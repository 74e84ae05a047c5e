"""An aarch64 origin, which is a Debian arm64 root under qemu-user, and x86-64 lenders.

Debian 12 has patched its native gcc but not its cross compiler, so the matching pair is Debian 13's.
MESH_ARM64_BIN names an arm64 build of mesh for the origin, which otherwise runs the x86-64 one.
"""

import os
import platform
import shlex
import shutil
from pathlib import Path

import pytest
from emulation import Job, NoNamespaces, Room, wait_until
from requirements import ROOTS, debian_root, missing

pytestmark = pytest.mark.slow

BINFMT = "/usr/lib/binfmt.d/qemu-aarch64.conf"
ARM64_BIN = os.environ.get("MESH_ARM64_BIN")

# The binfmt_misc is that of a new user namespace, and is seen by nothing outside it.
ENTER_ROOT = f"""set -e; root=/run/arm64/root
    mount -n -t binfmt_misc none /run/arm64/binfmt; cat {BINFMT} >/run/arm64/binfmt/register
    for path in /mnt/roots/arm64/*; do
        if [ -L $path ]; then cp -P $path $root; else mkdir $root/${{path##*/}}; fi
    done
    mkdir $root/var/tmp
    mount -n -t overlay none -o lowerdir=/run/arm64/points:/mnt/roots/arm64/usr $root/usr
    for path in dev proc sys home mnt tmp var/tmp run usr/lib/x86_64-linux-gnu usr/lib64; do
        mount -n --rbind /$path $root/$path
    done
    echo ready; exec chroot $root /bin/sh -c 'read -r _ </run/arm64/hold'"""

C_SOURCE = """#include <stdio.h>
#include <limits.h>
#include "twice.h"
int main(void) { int unused; printf("%d %d %d\\n", twice(21), CHAR_MIN, __STDC_IEC_559__); }
"""
CXX_SOURCE = """#include <cstdlib>
#include <utility>
template <class T> T most(std::pair<T, T> p) { if (p.first < 0) throw p; return std::abs(p.second); }
long use(long a) { return most(std::make_pair(a, 2L)); }
"""


def make_roots():
    if platform.machine() != "x86_64":
        pytest.skip("it needs an x86-64 machine")
    if not os.path.exists(BINFMT):
        missing("qemu-user-static is not installed")
    debian_root("arm64", "arm64", "gcc", "g++", "libc6-dev", "dash")
    debian_root("cross", "amd64", "gcc-aarch64-linux-gnu", "g++-aarch64-linux-gnu")


class Arm64:
    """Makes a PC's commands run in the arm64 root, where `mesh` then starts its node."""

    def __init__(self, pc):
        self.pc = pc
        pc.run("""cd /run; mkdir -p arm64/root arm64/binfmt arm64/points/lib/x86_64-linux-gnu
                  mkdir arm64/points/lib64; mkfifo arm64/hold; chmod -R a+rwX arm64""", root=True)
        self.holder = pc.start(f"exec unshare -Urm sh -c {shlex.quote(ENTER_ROOT)}")
        wait_until(lambda: self.holder.stdout or self.holder.returncode is not None, "the arm64 root")
        if not self.holder.stdout:
            pytest.skip(f"no private binfmt_misc (it needs Linux 6.7): {self.holder.stderr}")
        wait_until(lambda: os.path.exists(f"/proc/{self.holder.pid}/root/usr/lib/ld-linux-aarch64.so.1"),
                   "the chroot")
        status = Path(f"/proc/{self.holder.pid}/status").read_text()
        self.pid = status.split("NSpid:")[1].splitlines()[0].split()[-1]
        self.start_outside, pc.start = pc.start, self.start
        pc.env["MESH_LOG"] = f"{pc.home}/log.jsonl"
        if ARM64_BIN:
            pc.env["PATH"] = f"/mnt/arm64-bin:{pc.env['PATH']}"

    def start(self, command, cwd=".", **options):
        inside = f"cd {os.path.join(self.pc.home, cwd)}; {command}"
        return self.start_outside(f"exec nsenter -t {self.pid} -U -m -r -w --preserve-credentials "
                                  f"/bin/sh -c {shlex.quote(inside)}", **options)


@pytest.fixture(scope="module")
def world(mesh_binary):
    make_roots()
    try:
        room = Room(mesh_binary)
    except NoNamespaces as error:
        missing(f"cannot make namespaces here (try as root): {error}")
    try:
        Job("mount", [*room.enter, "mount", "-n", "--mkdir", "--bind", ROOTS, "/mnt/roots"]).wait()
        if ARM64_BIN:
            os.mkdir(f"{room.root}/mnt/arm64-bin")
            shutil.copy(ARM64_BIN, f"{room.root}/mnt/arm64-bin/mesh")
        origin = room.pc()
        origin.write("app/main.c", C_SOURCE)
        origin.write("app/most.cc", CXX_SOURCE)
        origin.write("app/include/twice.h", "static int twice(int n) { return 2 * n; }\n")
        origin.run("mkdir bin; cp /mnt/roots/arm64/usr/bin/aarch64-linux-gnu-as bin/as")
        origin.share_host_key()  # the arm64 root has no mkdir
        Arm64(origin)
        origin.up("--slots", 0)
        yield room, origin
        assert not room.stop_and_find_faults()
    finally:
        room.close()


def join(world, preparation):
    """A new PC, prepared by its root, as the only lender."""
    room, origin = world
    lender = room.pc()
    lender.run(preparation, root=True)
    # At idle priority, emulation would starve on a busy machine.
    lender.up("--slots", 2, "--policy", "dedicated")
    wait_until(lambda: [peer for peer in origin.status()["peers"]
                        if peer["name"] == lender.name and peer["slots"]], "the lender to join")
    return lender


def settle(origin, command, **options):
    """Repeat a compile until its compiler has had its test compile at the origin; return its log line."""
    def attempt():
        origin.run(f"mesh {command}", cwd="app", **options)
        return "yet to be probed" not in (origin.log()[-1].get("reason") or "")
    wait_until(attempt, "the test compile")
    return origin.log()[-1]


NO_QEMU = "mount -n --bind /dev/null /usr/bin/qemu-aarch64-static"
NO_CROSS = "cc=/usr/bin/aarch64-linux-gnu-gcc-14; if [ -e $cc ]; then mount -n --bind /dev/null $cc; fi"
SAME_CROSS = "mount -n -t overlay none -o lowerdir=/mnt/roots/cross/usr:/usr /usr"
COMPILE = "gcc -g -O2 -Wall -Iinclude -MD -pipe -c main.c"


def test_a_cross_compiler_is_used(world):
    origin = world[1]
    lender = join(world, f"{SAME_CROSS} && {NO_QEMU}")
    assert origin.run("gcc -dumpmachine").stdout == "aarch64-linux-gnu\n"
    settle(origin, COMPILE)
    line = origin.assert_same_as_plain(COMPILE, ["main.o", "main.d"], where="remote", cwd="app")
    assert line["node"] == lender.name
    assert origin.run("gcc main.o && ./a.out", cwd="app").stdout == "42 0 1\n"

    cxx = "g++ -g -O2 -MD -c most.cc"
    settle(origin, cxx)
    origin.assert_same_as_plain(cxx, ["most.o", "most.d"], where="remote", cwd="app")

    origin.run("echo 'int a;' >a.c; echo 'int b;' >b.h; gcc b.h; mesh gcc -flto -c a.c", cwd="app")
    assert origin.log()[-1]["reason"] == "no peer is aarch64: -flto needs this architecture"
    assert "precompiled header" in settle(origin, "gcc -include b.h -c a.c")["reason"]

    # The origin's assembler changes, and the test compile's result goes with it.
    env = {"PATH": f"{origin.home}/bin:{origin.env['PATH']}"}
    assert settle(origin, "gcc -c a.c", env=env)["where"] == "remote"
    cached = {**env, "MESH_CACHE": "on"}
    for where in "remote", "cache":
        origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where=where, cwd="app", env=cached)
    origin.run(f"""printf '#!/bin/sh\\nexec /usr/bin/as --defsym extra=1 "$@"\\n' >{origin.home}/bin/as""")
    assert "gives other bytes" in settle(origin, "gcc -c a.c", env=env)["reason"]
    origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="local", cwd="app", env=cached)
    lender.down()


def test_without_a_cross_compiler_the_origins_is_emulated(world):
    origin = world[1]
    lender = join(world, "true")
    settle(origin, COMPILE)
    line = origin.assert_same_as_plain(COMPILE, ["main.o", "main.d"], where="remote", cwd="app")
    assert line["node"] == lender.name
    lender.down()


def test_with_neither_it_runs_locally_and_says_why(world):
    lender = join(world, f"{NO_CROSS} && {NO_QEMU}")
    line = settle(world[1], COMPILE)
    assert (line["where"], line["reason"]) == (
        "local", f"no peer is aarch64: on {lender.name}, aarch64-linux-gnu-gcc-14 is not installed; "
        "qemu-aarch64-static is not installed")
    lender.down()
