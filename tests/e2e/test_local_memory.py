"""What a serial build makes within a memory limit, a parallel one makes there under mesh."""

import pytest

# Three lines that take gcc nearly 300 MB.
HEAVY = """#define EIGHT(x) x x x x x x x x
#define ONES 1,1,1,1,1,1,1,
int NAME[] = {EIGHT(EIGHT(EIGHT(EIGHT(EIGHT(EIGHT(ONES))))))};
"""


def limit_memory(pc, megabytes):
    try:
        pc.limit_memory(megabytes)
    except OSError as error:
        pytest.skip(f"cannot make a memory cgroup here (try as root): {error}")


def compile_at_once(pc, command, suffix):
    for name in "abc":
        pc.write(f"app/{name}.{suffix}", HEAVY.replace("NAME", name))
    for job in [pc.start(f"mesh {command} -c {name}.{suffix}", cwd="app") for name in "abc"]:
        job.wait()
    return [line["where"] for line in pc.log()]


@pytest.mark.parametrize("command, suffix", [("g++", "cc"), ("gcc", "c"), ("./script", "c")])
def test_heavy_compiles_take_turns(pc, command, suffix):
    limit_memory(pc, 400)
    pc.up("--private", "--slots", 3)
    pc.write("app/script", '#!/bin/sh\nexec gcc "$@"\n', mode=0o755)
    assert compile_at_once(pc, command, suffix) == ["local"] * 3


def test_a_limit_on_the_build_alone_counts(pc):
    pc.up("--private", "--slots", 3)
    limit_memory(pc, 400)
    assert compile_at_once(pc, "gcc", "c") == ["local"] * 3


def test_what_this_pc_cannot_hold_is_left_to_the_room(room):
    small, lender = room.pc(), room.pc()
    limit_memory(small, 200)
    for pc in small, lender:
        pc.up("--slots", 2, "--policy", "dedicated")
    room.wait_for_mesh()
    assert compile_at_once(small, "g++", "cc") == ["remote"] * 3
