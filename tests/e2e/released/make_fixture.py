"""Has the last release make state.tar.gz, a PC's home directory, for ../test_upgrade.py."""

import json
import time
from pathlib import Path

from emulation import wait_until
from fault_injection import HOUR, start_node_with_clocks
from test_policy import CHOOSE

USES_CACHE = True
HERE = Path(__file__).parent
# So that the history is in the past even by a slow clock. `mesh stats` can look back ten years.
MADE_AT = 1_750_000_000


def test_make_fixture(room, released_path):
    pc, lender = pcs = [room.pc(has_own_host_key=True) for _ in range(2)]
    for each in pcs:
        each.env["PATH"] = released_path
    pc.write("app/Makefile", "")
    pc.run("mkdir tools; gcc -O1 -s -static -nostdlib -fno-stack-protector -Wl,-n -xc - -o tools/gcc",
           cwd="app", stdin=(HERE / "fake_gcc.c").read_text())
    for name in "ab":
        pc.write(f"app/{name}.c", f"int {name};\n")
    pc.run("mkdir -m 700 .mesh")
    hours = round((MADE_AT - time.time()) / HOUR)

    def start(slots):
        pc.write(".mesh/mesh.conf", f"name = veteran\nslots = {slots}\nidle-after = 7m\ncache-size = 1G\n")
        start_node_with_clocks(pc, hours, 0, "--private")
        pc.wait_for_node()

    start(1)
    pc.run("mesh tools/gcc -c a.c", cwd="app")
    code = pc.run("mesh invite").stdout.strip()
    wait_until(lambda: json.loads(pc.run("mesh cache --json").stdout)["entries"], "the result to be stored")
    pc.down()

    start(0)
    lender.up(code, "--slots", 1, "--policy", "dedicated")
    pc.wait_for_peers(lender)
    pc.run("mesh build sh -c 'for name in a b; do tools/gcc -c $name.c; done; gcc -c -xc - -o /dev/null'",
           cwd="app", stdin="int c;\n")
    assert [line["where"] for line in pc.log()] == ["local", "cache", "remote", "local"], pc.log()
    pc.run("mesh pause && python3 - away-only", stdin=CHOOSE.replace(r"\xa1v\x03", r"\xa1v\x01"))
    pc.down()

    pc.write("code", code)
    pc.run("mesh why --json >why.json && mesh cache --json >cache.json")
    pc.run("rm -r app/*.o .mesh/wrappers .mesh/*/*.lock")  # the wrappers name this machine's compilers
    pc.run("tar -czf /tmp/state.tar.gz --sort=name .mesh *")
    (HERE / "state.tar.gz").write_bytes(pc.path("/tmp/state.tar.gz").read_bytes())
