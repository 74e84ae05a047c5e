"""The demo, on an emulated PC, and the layer check."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from emulation import BIN, wait_until
from sources import HELLO

SCRIPTS = Path(__file__).parents[2] / "scripts"
MAKEFILE = "hello: hello.o\nbroken:\n\tfalse\nendless:\n\tsleep 600\n"


@pytest.fixture
def demo_pc(pc):
    pc.copy_in(SCRIPTS, "mesh/scripts")
    pc.write("app/hello.c", HELLO)
    pc.write("app/Makefile", MAKEFILE)
    pc.env["MESH_BIN"] = f"{BIN}/mesh"
    yield pc
    pc.stop_nodes()
    wait_until(lambda: not pc.processes(), "the demo's nodes to end")
    assert not list(pc.path("/tmp").glob("mesh-demo*"))


def test_the_demo_builds_a_project_beside_a_real_node(demo_pc):
    demo_pc.up()
    report = demo_pc.run("mesh/scripts/demo app make").stdout.split("Who ran what\n")[1]
    assert re.fullmatch(r"WHERE +COMMANDS +SECONDS +SLOWEST\n"
                        r"lender-[12] +1 +\d+\.\d +hello\.c\n"
                        r"origin +1 +\d+\.\d +hello\n"
                        r"The nodes have stopped\.\n", report), report
    assert demo_pc.run("app/hello").stdout == "hello\n"
    assert demo_pc.status()["peers"] == []


def test_the_demo_fails_with_its_build(demo_pc):
    assert demo_pc.run("mesh/scripts/demo app make broken", check=False).returncode == 2


def test_the_demo_stops_on_ctrl_c(demo_pc):
    demo = demo_pc.start("exec mesh/scripts/demo app make endless")
    wait_until(lambda: "sleep 600" in demo.stdout and demo_pc.is_running("sleep"), "the build to start")
    demo.signal(signal.SIGINT)
    assert demo.wait(check=False).returncode == 130


@pytest.mark.parametrize("layer, include, is_allowed", [
    ("node", '"base/err.h"', True),
    ("base", '"node/daemon/work.h"', False),
    ("sched", '"gossip/member.h"', False),
    ("gossip", "<time.h>", False),
    ("crypto", '"crypto/../node/daemon/work.h"', False),
])
def test_the_layer_check(tmp_path, layer, include, is_allowed):
    (tmp_path / layer).mkdir()
    (tmp_path / layer / "a.c").write_text(f"#include {include}\n")
    check = subprocess.run([SCRIPTS / "check-layers", tmp_path], capture_output=True, text=True)
    assert (check.returncode == 0) == is_allowed
    assert (f"{layer}/a.c:1" in check.stderr) != is_allowed
