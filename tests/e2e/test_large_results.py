"""Large outputs pass through the origin's node and wrapper without taking up its memory."""

import contextlib
import json
import re
import time
from pathlib import Path

import pytest

from emulation import PATIENCE_SECONDS, SHARED, wait_until

USES_CACHE = True
SIZE_MB = 56  # small enough to be cached
MOST_MB = 40  # for node and wrappers together, with the 16 MB of blocks kept for lenders
SOURCES = {"zeros": f"char NAME[{SIZE_MB} << 20] = {{1}};\n",
           "random": 'int NAME; __asm__(".data; .incbin \\"blob\\"");\n'}


@pytest.fixture(autouse=True)
def needs_plain_allocator(mesh_binary):
    if b"__asan_init" in mesh_binary.read_bytes():
        pytest.skip("AddressSanitizer keeps freed memory")


def prepare(pc, kind, names="a"):
    """Write the sources, and note what the plain compiler makes of them."""
    for name in names:
        pc.write(f"app/{name}.c", SOURCES[kind].replace("NAME", name))
    pc.run(f"head -c {SIZE_MB}M /dev/urandom >blob && gcc -c *.c && cksum *.o >../sums && rm *.o", cwd="app")


def anonymous_mb(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, TypeError):
            total += int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return total >> 10


def within_bounds(pc, jobs):
    """Watch the jobs to their end, check the objects, and return a line of MESH_LOG for each."""
    peak, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    while any(job.returncode is None for job in jobs) and time.monotonic() < deadline:
        pids = [pid for pid, name in pc.processes().items() if name == "mesh"]
        for _ in range(10):
            peak = max(peak, anonymous_mb(pids))
            time.sleep(0.003)
    for job in jobs:
        job.wait()
    assert pc.run("cksum *.o", cwd="app").stdout == pc.path("sums").read_text()
    assert 0 < peak < MOST_MB
    return pc.log()[-len(jobs):]


def compile_within_bounds(pc, names="a"):
    return within_bounds(pc, [pc.start(f"rm -f {name}.o; mesh gcc -c {name}.c", cwd="app") for name in names])


def places(lines):
    return [line["where"] for line in lines]


def spill_files(pc):
    targets = []
    for descriptor in Path(f"/proc/{pc.nodes[-1].pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(descriptor.readlink().name)
    return [name for name in targets if name.startswith("spill-")]


@pytest.mark.parametrize("kind", SOURCES)
def test_results_from_a_lender_and_then_from_the_cache(origin, kind):
    prepare(origin, kind, "ab")
    assert places(compile_within_bounds(origin, "ab")) == ["remote"] * 2
    assert places(compile_within_bounds(origin, "ab")) == ["cache"] * 2
    wait_until(lambda: not spill_files(origin), "the node to give the disk space back")


def test_a_compile_traced_locally_and_then_found_by_a_peer(room):
    first, second = room.mesh(1, 0)
    prepare(first, "random")
    first.run(f"cp -r app sums {SHARED}")
    second.run(f"cp {SHARED}/sums . && mkdir app")
    compile_shared = f"cd {SHARED}/app && mesh gcc -c a.c && mv a.o ~/app"
    assert places(within_bounds(first, [first.start(compile_shared)])) == ["local"]
    wait_until(lambda: json.loads(first.run("mesh cache --json").stdout)["entries"], "it to be cached")
    assert places(within_bounds(second, [second.start(compile_shared)])) == ["cache"]


def test_a_result_that_is_verified(room):
    origin, lender = room.pc(), room.pc()
    origin.up("--slots", 0, "--verify", 100)
    lender.up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    prepare(origin, "random")
    (line,) = compile_within_bounds(origin)
    assert line["reason"] == "a peer's result is being verified"
    assert not origin.status()["self"].get("shunned")
    assert "could not be verified" not in origin.node_logs()


def test_the_output_of_a_generic_command(origin):
    prepare(origin, "random")
    job = origin.start("mesh run -- cat blob >copy && cmp blob copy && gcc -c a.c", cwd="app")
    assert places(within_bounds(origin, [job])) == ["remote"]


def test_a_full_disk_makes_the_command_run_locally_and_blames_nobody(room):
    origin, lender = room.pc(), room.pc()
    origin.run("mkdir .mesh")
    origin.run("mount -n -t tmpfs -o size=20M,mode=700,uid=$(stat -c %u .mesh) none .mesh", root=True)
    origin.up("--slots", 0)
    lender.up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    prepare(origin, "random")
    (line,) = compile_within_bounds(origin)
    assert line["where"] == "local" and "No space left on device" in line["reason"]
    origin.write("small/b.c", "int b;")
    origin.assert_same_as_plain("gcc -c b.c", ["b.o"], where="remote", cwd="small")
