"""Lenders that lie: fakes/liar.c is one, built from the product's own libraries."""

import json
import shutil

import pytest

from emulation import BIN, wait_until
from requirements import missing

USES_CACHE = True
VERIFIED = "a peer's result is being verified"


@pytest.fixture
def start_liar(room, mesh_binary):
    binary = mesh_binary.with_name("mesh_liar")
    if not binary.is_file():
        missing(f"{binary} is built only with the tests")
    shutil.copy(binary, f"{room.root}{BIN}/mesh-liar")

    def start(pc, lie):
        command = "exec mesh-liar up --foreground --slots 1 --policy dedicated"
        pc.share_host_key()
        pc.nodes.append(pc.start(command, env={"LIE": lie}))
        pc.wait_for_node()
        return pc
    return start


def start_origin(room, percent):
    pc = room.pc()
    pc.up("--slots", 0, "--verify", percent)
    for name in "abc":
        pc.write(f"app/{name}.c", f"int {name} = 1;\n")
    return pc


def compile_rightly(pc, name, where):
    return pc.assert_same_as_plain(f"gcc -c {name}.c", [f"{name}.o"], where=where, cwd="app")


def wait_until_blocked(origin, liar):
    wait_until(lambda: origin.status()["self"]["shunned"] == liar.name, "the liar to be blocked")
    assert f"blocking {liar.name}" in origin.node_logs()


def entries(pc):
    return json.loads(pc.run("mesh cache --json").stdout)["entries"]


@pytest.mark.parametrize("lie, fault", [("signature", "does not bear its lender's signature"),
                                        ("blind", "did not observe /usr/bin/gcc")])
def test_an_unsound_result_is_the_lenders_fault(room, start_liar, lie, fault):
    origin = start_origin(room, 0)
    start_liar(room.pc(), lie)
    room.wait_for_mesh()
    origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="local", cwd="app", env={"MESH_CACHE": "off"})
    assert fault in origin.node_logs()


@pytest.mark.slow
@pytest.mark.parametrize("lie", ["bytes", "nothing"])
def test_a_liar_is_blocked_even_after_it_restarts(room, start_liar, lie):
    origin = start_origin(room, 100)
    liar = start_liar(room.pc(), lie)
    room.wait_for_mesh()
    assert compile_rightly(origin, "a", "local")["reason"] == VERIFIED
    wait_until_blocked(origin, liar)
    assert f"Blocked for wrong results: {liar.name}" in origin.run("mesh status").stdout
    assert compile_rightly(origin, "b", "local")["reason"] != VERIFIED
    liar.down()
    start_liar(liar, lie)
    room.wait_for_mesh()
    assert compile_rightly(origin, "c", "local")["reason"] != VERIFIED


@pytest.mark.slow
def test_a_forged_result_in_a_cache_is_caught_and_its_makers_others_go(room, start_liar):
    origin = start_origin(room, 0)
    liar = start_liar(room.pc(), "bytes")
    room.wait_for_mesh()
    origin.run("mesh gcc -c a.c && mesh gcc -c b.c", cwd="app")
    assert origin.path("app/b.o").read_bytes() == b"forged"
    origin.down()
    origin.up("--slots", 0, "--verify", 100)
    room.wait_for_mesh()
    liar.run("mesh pause")
    assert compile_rightly(origin, "a", "local")["reason"] == VERIFIED
    wait_until_blocked(origin, liar)
    wait_until(lambda: not entries(origin), "the liar's results to be dropped")
    assert compile_rightly(origin, "b", "local")["reason"] != VERIFIED


@pytest.mark.slow
def test_an_honest_lender_is_never_blocked(room):
    origin = start_origin(room, 100)
    room.pc().up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    origin.write("app/w.c", "int f(void) { int unused; return 0; }\n")
    origin.write("app/h.h", "int h;\n")
    for _ in range(2):  # from the lender, then from the cache
        line = origin.assert_same_as_plain("gcc -Wall -g -MD -c w.c", ["w.o", "w.d"], cwd="app")
        assert line["reason"] == VERIFIED
    for command in ["gcc -flto -c a.c", "gcc --coverage -c a.c", "gcc h.h", "run sh -c 'echo once >>count'"]:
        origin.run(f"mesh {command}", cwd="app")
        assert origin.log()[-1]["where"] == "remote", command
    assert origin.path("app/count").read_text() == "once\n"
    # The plan does not look for time stamps behind -Wp.
    origin.run("mesh gcc -Wp,-fprofile-arcs -c w.c", cwd="app")
    wait_until(lambda: "two runs here differ from each other too" in origin.node_logs(), "the second run")
    assert origin.status()["self"]["shunned"] == ""
