"""gcc's parallel LTO under `mesh build`: the link runs here, and its partitions on peers."""

import pytest

USES_CACHE = True
MAKEFILE = """program: main.o one.o two.o
\t+$(CC) -O2 -g -flto=$(JOBS) -flto-partition=1to1 $^ -o $@
"""


@pytest.fixture(scope="module")
def origin(module_room):
    origin = module_room.mesh(0, 2)[0]
    origin.write("app/Makefile", MAKEFILE)
    origin.write("app/main.c",
                 "int one(int), two(int);\nint main(int n, char **v) { return one(n) - two(n); }\n")
    for name in ("one", "two"):
        origin.write(f"app/{name}.c",
                     f"__attribute__((noinline)) int {name}(int x) {{ return x * {ord(name[0])}; }}\n")
    origin.run("gcc -O2 -g -flto -c main.c one.c two.c", cwd="app")
    return origin


def link(pc, command, **options):
    """Returns where the partitions ran, once the result has proved to be the plain one."""
    script = "rm -f program; {} " + command + "; echo $?; cksum program"
    plain = pc.run(script.format(""), cwd="app", check=False, **options)
    before = len(pc.log())
    job = pc.run(script.format("mesh build"), cwd="app", check=False, **options)
    assert job.stdout == plain.stdout and "warning" not in job.stderr
    return [line["where"] for line in pc.log()[before:] if ".ltrans" in line["output"]]


@pytest.mark.parametrize("jobs", ["2", "auto", "jobserver"])
def test_partitions_run_remotely_and_give_the_same_program(origin, jobs):
    assert link(origin, f"make -j2 JOBS={jobs}") == ["remote"] * 3


def test_a_link_that_is_told_to_stay_keeps_its_partitions(origin):
    assert link(origin, "make JOBS=2", env={"MESH_LINK": "local"}) == []


def test_a_make_of_the_users_own_is_left_alone(origin):
    origin.write("app/own", '#!/bin/sh\necho "$1" >>calls\nexec make "$@"\n', mode=0o755)
    assert link(origin, "gcc -flto=2 main.o one.o two.o -o program", env={"MAKE": "./own"}) == []
    assert origin.path("app/calls").read_text().split().count("-f") == 2


def test_partitions_that_fall_back_do_not_wait_for_their_links_core(room):
    origin, lender = room.mesh(0, 1)
    origin.down()
    origin.up("--slots", "0", prefix="taskset -c 0")
    origin.wait_for_peers(lender)
    origin.write("app/a.c", "int main(void) { return 0; }\n")
    origin.run("ulimit -t 60; mesh build gcc -flto=2 a.c -o program && ./program", cwd="app")
    partition, linking = origin.log()
    assert "ulimit" in partition["reason"] and linking["ms"] < 4000
