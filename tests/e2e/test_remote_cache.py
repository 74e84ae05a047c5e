"""The cache across a room: sharing between PCs, directories and commands, and what is kept secret."""

import json

import pytest

from emulation import wait_until
from sources import SLOW

USES_CACHE = True
REPRODUCIBLE = {"MESH_REPRODUCIBLE": "1"}
MAIN = """#include <assert.h>
#include "hushhush.h"
#define PASTE(a, b) a##b
const char *where = __FILE__, *when = __DATE__, *what = "a classmate's answer";
int PASTE(PAS, TED) = VALUE;
int f(int x) { int unused; assert(x); return x; }
"""


def give_project(pc, directory="app"):
    pc.write(f"{directory}/Makefile", "")
    pc.write(f"{directory}/include/hushhush.h", "#define VALUE 1\n")
    pc.write(f"{directory}/src/main.c", MAIN)


def build(pc, where, flags="", directory="app", include="-I$PWD/include", env=None):
    """With absolute paths, as CMake gives them. It must equal the plain command that it stands for."""
    rest = f"-g -Wall -MD {flags} {include} -c $PWD/src/main.c -o main.o"
    keep = "cat main.d; cksum main.o; rm main.o main.d"
    plain = pc.run(f"SOURCE_DATE_EPOCH=0 gcc -ffile-prefix-map=$PWD=. {rest} && {keep}", cwd=directory)
    wrapped = pc.run(f"mesh gcc {rest} && {keep}", cwd=directory, env={**REPRODUCIBLE, **(env or {})})
    assert f"{pc.home}/{directory}/src/main.c:6" in plain.stderr
    assert (wrapped.stdout, wrapped.stderr) == (plain.stdout, plain.stderr)
    assert pc.log()[-1]["where"] == where, pc.log()[-1]


@pytest.mark.parametrize("slots, first", [((0, 0, 1), "remote"), ((1, 1, 0), "local")])
def test_a_classmate_gets_the_result_even_with_other_idle_options(room, slots, first):
    ada, bo, _ = room.mesh(*slots)
    give_project(ada)
    give_project(bo, "a/much/longer/name/for/the/same/project")
    build(ada, first, "-DBUILD_ID=1")

    def bo_builds(where, flags, **options):
        build(bo, where, flags, "a/much/longer/name/for/the/same/project", **options)
    bo_builds("cache", "-DBUILD_ID=1")
    bo_builds("cache", "-DBUILD_ID=2")
    bo_builds("cache", "-D OTHER -I/nowhere -Isrc", include="-I $PWD/include")
    bo_builds(first, "-DNDEBUG")
    bo_builds(first, "-DPASTED=renamed")


def test_the_result_outlives_any_one_pc(room):
    pcs = room.mesh(1, 0, 0, 0)
    give_project(pcs[0])
    build(pcs[0], "local")
    wait_until(lambda: any(json.loads(pc.run("mesh cache --json").stdout)["entries"] for pc in pcs[1:]),
               "a second copy")
    pcs[0].kill_node()
    for pc in pcs[1:]:
        give_project(pc)
        build(pc, "cache")


def test_without_a_node_the_bytes_are_the_same(pc):
    give_project(pc)
    build(pc, "local")


def test_the_same_task_on_several_pcs_runs_once(room):
    pcs = room.mesh(1, 1, 1)
    for pc in pcs:
        pc.write("app/slow.c", SLOW)
    for job in [pc.start("mesh gcc -O2 -c slow.c", cwd="app") for pc in pcs]:
        job.wait()
    assert [pc.log()[-1]["where"] for pc in pcs].count("cache") == 2
    assert len({pc.path("app/slow.o").read_bytes() for pc in pcs}) == 1


def stored(pc):
    return b"".join(path.name.encode() + path.read_bytes()
                    for path in pc.path(pc.env["MESH_HOME"]).glob("*/cache-v*/**/*") if path.is_file())


def test_what_a_peer_keeps_tells_nothing_and_opens_only_with_every_input(room):
    ada, bo = room.mesh(1, 0)
    give_project(ada)
    build(ada, "local")
    wait_until(lambda: len(stored(bo)) > 2000, "bo to be given a copy")
    assert not any(word in stored(bo) for word in (b"classmate", b"hushhush", b"main.c", b"\x28\xb5\x2f\xfd"))
    give_project(bo)
    bo.write("app/include/hushhush.h", "#define VALUE 2\n")
    build(bo, "remote")


def test_private_results_stay_on_their_pc(room):
    ada, bo = room.mesh(0, 1)
    private = {"MESH_CACHE": "private"}
    give_project(ada)
    give_project(bo)
    build(ada, "remote", env=private)
    build(ada, "cache", env=private)
    assert len(stored(bo)) < 200
    build(bo, "local")


def test_a_guest_shares_through_the_member_that_ran_its_task(room):
    member = room.pc()
    member.up("--private", "--slots", 1, "--policy", "dedicated")
    guests = [room.pc(), room.pc()]
    for guest, where in zip(guests, ("remote", "cache")):
        guest.up(member.run("mesh invite --guest").stdout.strip(), "--slots", 0)
        guest.wait_for_peers(member)
        give_project(guest)
        build(guest, where)


def test_what_a_guest_ran_itself_or_with_its_own_compiler_is_not_published(room):
    member = room.pc()
    member.up("--private", "--slots", 1, "--policy", "dedicated")
    member.hide_compilers()
    guests = [room.pc(), room.pc()]
    for guest, slots, where in zip(guests, (1, 0), ("local", "remote")):
        guest.up(member.run("mesh invite --guest").stdout.strip(), "--slots", slots)
        guest.wait_for_peers(member)
        give_project(guest)
        build(guest, where)
        build(guest, "cache")
    assert len(stored(member)) < 200
