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


def check_layers(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return subprocess.run([SCRIPTS / "check-layers", root], capture_output=True, text=True)


@pytest.mark.parametrize("directory, include, is_allowed", [
    ("node", '"base/err.h"', True),
    ("node/origin", '"node/origin/state.h"', True),
    ("base", '"node/daemon/work.h"', False),
    ("sched", '"gossip/member.h"', False),
    ("gossip", "<time.h>", False),
    ("crypto", '"crypto/../node/daemon/work.h"', False),
    ("node/origin", '"node/main.h"', False),
])
def test_the_layer_check(tmp_path, directory, include, is_allowed):
    check = check_layers(tmp_path, {f"{directory}/a.c": f"#include {include}"})
    assert (check.returncode == 0) == is_allowed
    assert (f"{directory}/a.c:1" in check.stderr) != is_allowed


@pytest.mark.parametrize("files, complaint", [
    ({"node/origin/a.c": '#include "node/stats/b.h"', "node/stats/b.h": '#include "node/origin/a.h"'},
     "node/stats/ does not stand on node/origin/"),
    ({"toolchain/fs/a.c": '#include "toolchain/cas/b.h"', "toolchain/cas/b.h": '#include "toolchain/fs/a.h"'},
     "toolchain/fs/ does not stand on toolchain/cas/"),
    ({"node/new/a.c": ""}, "give node/new/ its place"),
    ({"base/a.c": "struct entry {", "node/io/b.c": "enum entry {"}, "entry is also defined at base/a.c:1"),
    ({"base/a.c": "struct ping {", "node/io/b.h": "MESSAGE(ping, 1,"}, "ping is also defined at base/a.c:1"),
])
def test_the_layer_check_finds_cycles_and_tags_defined_twice(tmp_path, files, complaint):
    check = check_layers(tmp_path, files)
    assert check.returncode == 1 and complaint in check.stderr
