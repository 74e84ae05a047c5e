"""The last release beside this tree's mesh. Whether or not they work together, no build is harmed."""

import json

import pytest
from emulation import BIN, SHARED, SYSTEM_PATH, wait_until
from sources import HELLO, assert_hello_runs

USES_CACHE = True
RELEASES = ["old", "new"]
LENDS = "--slots", 1, "--policy", "dedicated"


@pytest.fixture
def paths(released_path):
    """The PATH for each release."""
    return {"old": released_path, "new": f"{BIN}:{SYSTEM_PATH}"}


def add_pc(room, path):
    pc = room.pc(has_own_host_key=True)
    pc.env["PATH"] = path
    return pc


def assert_builds_rightly(pc, **options):
    """By each way in: a wrapped compile, `mesh run` and `mesh build`. Returns their lines of MESH_LOG."""
    pc.write("app/Makefile", "app: a.o\n\t@$(CC) -o $@ $^\n")
    pc.write("app/a.c", HELLO)
    before = len(pc.log())
    pc.assert_same_as_plain("gcc -g -c a.c", ["a.o"], cwd="app", **options)
    pc.assert_same_as_plain("sort -o sorted a.c", ["sorted"], wrapper="mesh run", cwd="app", **options)
    pc.run("make -B && mv app plain && mesh build make -B && cmp app plain", cwd="app", timeout=20, **options)
    return pc.log()[before:]


@pytest.mark.parametrize("way", ["key file", "code"])
@pytest.mark.parametrize("origin_is, lender_is", [RELEASES, RELEASES[::-1]])
def test_nodes_of_the_two_releases_refuse_each_other_and_say_so(room, paths, origin_is, lender_is, way):
    pcs = {release: add_pc(room, paths[release]) for release in RELEASES}
    origin, lender = pcs[origin_is], pcs[lender_is]
    lender.run(f"umask 077; mesh keygen >{SHARED}/key")
    by_file = ["--key-file", f"{SHARED}/key"]
    lender.up(*LENDS, *(by_file if way == "key file" else ["--private"]))
    origin.up("--slots", 0, *(by_file if way == "key file" else lender.run("mesh invite").stdout.split()))

    for pc, other in (origin, lender), (lender, origin):
        said = wait_until(lambda: "upgrade" in (text := pc.run("mesh status").stdout).lower() and text,
                          f"{pc.name} to ask for an upgrade", 20)
        assert other.address in said or other.name in said
    for pc in origin, lender:
        assert {line["where"] for line in assert_builds_rightly(pc)} == {"local"}
        assert not pc.peers()

    pcs["old"].down()
    pcs["old"].env["PATH"] = paths["new"]
    pcs["old"].up(*(LENDS if lender_is == "old" else ["--slots", 0]), *(by_file if way == "key file" else []))
    room.wait_for_mesh(origin, lender)
    assert assert_hello_runs(origin, "remote")["node"] == lender.name


@pytest.mark.parametrize("node_is, wrapper_is", [RELEASES, RELEASES[::-1]])
def test_a_wrapper_runs_locally_beside_a_node_of_the_other_release(room, paths, node_is, wrapper_is):
    origin, lender = (add_pc(room, paths[node_is]) for _ in range(2))
    lender.up("--private", *LENDS)
    origin.up("--slots", 0, lender.run("mesh invite").stdout.strip())
    room.wait_for_mesh(origin, lender)
    other = {"PATH": paths[wrapper_is]}

    lines = assert_builds_rightly(origin, env=other)
    assert {line["where"] for line in lines} == {"local"} and "version" in lines[0]["reason"]
    status = origin.run("mesh status", env=other, check=False)
    assert status.returncode == 1 and "mesh down" in status.stderr
    assert_hello_runs(origin, "remote")
    origin.run("mesh down", env=other)
    origin.nodes[-1].wait()


@pytest.mark.parametrize("slots, where", [(1, "local"), (0, "remote")])
def test_a_new_node_hits_what_the_old_one_cached(room, paths, slots, where):
    pc, lender = (add_pc(room, paths["old"]) for _ in range(2))
    pc.up("--private", "--slots", slots)
    code = pc.run("mesh invite").stdout
    if where == "remote":
        lender.up(code.strip(), *LENDS)
        room.wait_for_mesh(pc, lender)
    pc.write("app/Makefile", "")
    pc.write("app/a.c", f"#warning old\n{HELLO}")
    pc.write("app/b.cc", "#include <utility>\nstd::pair<int, int> b;\n")
    compiles = [("gcc -g -MD -c a.c", ["a.o", "a.d"]), ("clang -O2 -c a.c", ["a.o"]),
                ("g++ -c b.cc", ["b.o"])]

    def compile_all(place, build_id):
        for command, outputs in compiles:
            pc.assert_same_as_plain(command, outputs, place, cwd="app")
        # The second build's macro is unused, so it hits by the preprocessor's key.
        pc.run(f"MESH_REPRODUCIBLE=1 mesh gcc -g -DBUILD_ID={build_id} -c b.cc && cksum b.o >>sums",
               cwd="app")
        assert pc.log()[-1]["where"] == place

    compile_all(where, 1)
    wait_until(lambda: json.loads(pc.run("mesh cache --json").stdout)["entries"] > len(compiles), "the cache")
    if where == "remote":
        lender.down()
    pc.down()

    pc.env["PATH"] = paths["new"]
    pc.up("--slots", 1)
    assert pc.run("mesh invite").stdout == code
    assert len(json.loads(pc.run("mesh why --json").stdout)["tasks"]) == len(compiles) + 1
    assert json.loads(pc.run("mesh stats --json").stdout)["total"][where] == len(compiles) + 1
    compile_all("cache", 2)
    assert len(set(pc.path("app/sums").read_text().splitlines())) == 1
