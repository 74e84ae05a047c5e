"""Who gets a user's source: a PC that came through the door must be accepted first."""

import hashlib
import json
import os

import pytest

from emulation import SHARED, wait_until
from gated_builds import MAKEFILE, Build, write_sources

USES_CACHE = True
SECRET = "homework_of_ada"
QUESTION = "[y/N]"


def start_strangers(room, *slots):
    pcs = [room.pc(has_own_host_key=True) for _ in slots]
    for pc, count in zip(pcs, slots):
        pc.up("--slots", count, "--policy", "dedicated")
    room.wait_for_mesh()
    return pcs


def compile_on(pc, name="a", cache="off"):
    pc.write(f"app/{name}.c", f"int {SECRET};\n")
    pc.run(f"mesh gcc -c {name}.c", cwd="app", env={"MESH_CACHE": cache})
    return pc.log()[-1]


def states(pc):
    return {entry["name"]: entry["trust"] for entry in json.loads(pc.run("mesh trust --json").stdout)}


def at_terminal(pc, command, typed=""):
    pc.write("job", command)
    return pc.run("script -qec 'sh job' /dev/null", stdin=typed, env={"SHELL": "/bin/sh"}).stdout


def received_bytes(pc):
    return int(pc.run("ip -j -s link show eth0", root=True).stdout.split('"rx":{"bytes":')[1].split(",")[0])


def test_a_pc_at_the_door_gets_no_source_until_it_is_accepted(room):
    origin, lender = start_strangers(room, 0, 1)
    origin.write("app/big.c", f"// {os.urandom(300_000).hex()}\n")
    before = received_bytes(lender)
    summary = origin.run("mesh build gcc -c big.c", cwd="app").stderr
    origin.run("mesh run cat big.c", cwd="app")
    each = origin.run("mesh each cat big.c", cwd="app", check=False)
    assert [line["where"] for line in origin.log()] == ["local"] * 2 and each.returncode
    assert received_bytes(lender) - before < 100_000
    others = [origin.run(f"mesh {word}").stdout for word in ("status", "why", "up")]
    for said in summary, each.stderr, *others:
        assert "mesh trust" in said
    assert origin.run("mesh trust", check=False).returncode and states(origin) == {lender.name: "new"}

    assert lender.status()["self"]["fingerprint"] in origin.run("mesh trust --yes").stdout
    origin.run("mesh gcc -c big.c", cwd="app", env={"MESH_CACHE": "off"})
    assert origin.log()[-1]["node"] == lender.name and received_bytes(lender) - before > 300_000


def test_an_answer_outlasts_restarts_and_does_not_cover_a_namesake(room):
    origin, lender = start_strangers(room, 0, 1)
    origin.run("mesh trust --yes")
    for pc, slots in (origin, 0), (lender, 1):
        pc.down()
        pc.up("--slots", slots, "--policy", "dedicated")
    room.wait_for_mesh()
    assert compile_on(origin)["where"] == "remote"
    lender.down()
    room.pc(has_own_host_key=True).up("--slots", 1, "--policy", "dedicated", "--name", lender.name)
    wait_until(lambda: "mesh trust" in origin.run("mesh status").stdout, "the namesake")
    assert compile_on(origin)["where"] == "local"
    assert "several PCs" in origin.run(f"mesh trust --yes {lender.name}", check=False).stderr


@pytest.mark.parametrize("command", ["build gcc -c a.c", "run true", "each true", "trust"])
def test_one_question_covers_all_new_pcs(room, command):
    command = f"mesh {command}"
    origin, *lenders = start_strangers(room, 0, 1, 1)
    origin.write("a.c", "int a;\n")
    shown = at_terminal(origin, command, "what?\nyes\n")
    assert shown.count(QUESTION) == 2 and all(pc.address in shown for pc in lenders)
    assert set(states(origin).values()) == {"accepted"}
    assert all(line["where"] == "remote" for line in origin.log())
    assert QUESTION not in at_terminal(origin, command)


def test_a_no_is_remembered_and_a_newcomer_is_asked_about(room):
    origin, refused = start_strangers(room, 0, 1)
    assert QUESTION in at_terminal(origin, "mesh each true || true", "\n")
    assert QUESTION in at_terminal(origin, "mesh run true", "n\n")
    assert QUESTION not in at_terminal(origin, "mesh run true")
    (newcomer,) = start_strangers(room, 1)
    shown = at_terminal(origin, "mesh run true", "y\n")
    assert newcomer.address in shown and refused.address not in shown
    assert [line["node"] for line in origin.log()] == [origin.name, origin.name, newcomer.name]
    origin.run("mesh trust --yes")
    assert states(origin)[refused.name] == "refused"
    origin.run(f"mesh trust --yes {refused.name}")
    assert states(origin)[refused.name] == "accepted"


def test_commands_that_start_together_ask_once_and_none_in_the_background(room):
    origin, _ = start_strangers(room, 0, 2)
    assert QUESTION not in at_terminal(origin, "set -m; mesh run true & wait")
    assert at_terminal(origin, "seq 4 | xargs -P4 -n1 mesh run true", "y\n").count(QUESTION) == 1
    assert [line["where"] for line in origin.log()] == ["local"] + ["remote"] * 4


def test_cached_results_count_only_while_their_pc_is_accepted(room):
    origin, maker = start_strangers(room, 0, 1)
    for name in "ab":
        compile_on(maker, name, "on")
    assert compile_on(origin, "a", "on")["where"] == "local"
    origin.run("mesh trust --yes")
    assert compile_on(origin, "b", "on")["where"] == "cache"
    assert [compile_on(origin, "c", "on")["where"] for _ in range(2)] == ["remote", "cache"]
    origin.run(f"mesh trust --remove {maker.name}")
    assert [compile_on(origin, name, "on")["where"] for name in "bc"] == ["local"] * 2


def test_a_member_that_only_claims_an_accepted_fingerprint_gets_nothing(room, mesh_binary):
    origin, lender = start_strangers(room, 0, 1)
    origin.run("mesh trust --yes")
    fingerprint = lender.status()["self"]["fingerprint"]
    lender.down()
    lender.write("key", origin.run("mesh invite").stdout, 0o600)
    lender.write("false_lender", (mesh_binary.parent / "false_lender").read_bytes(), 0o755)
    impostor = lender.start("exec ./false_lender key impostor orders", env={"FINGERPRINT": fingerprint})
    wait_until(lambda: states(origin) == {"impostor": "accepted"}, "the impostor to join")
    assert compile_on(origin)["where"] == "local" and "finished" not in impostor.stdout
    assert "does not hold the host key" in origin.node_logs()


@pytest.mark.parametrize("way", ["key file", "code"])
def test_nothing_is_asked_until_a_door_opens(room, way):
    origin, lender = [room.pc(has_own_host_key=True) for _ in range(2)]
    origin.run(f"umask 077; mesh keygen >{SHARED}/key")
    origin.up("--slots", 0, *(["--private"] if way == "code" else ["--key-file", f"{SHARED}/key"]))
    entry = origin.run("mesh invite").stdout.split() if way == "code" else ["--key-file", f"{SHARED}/key"]
    lender.up("--slots", 1, "--policy", "dedicated", *entry)
    room.wait_for_mesh()
    assert QUESTION not in at_terminal(origin, "mesh run true") and origin.log()[-1]["where"] == "remote"
    lender.run("mesh invite --open; mesh invite --close")
    wait_until(lambda: states(origin) == {lender.name: "new"}, "news of the door")
    assert compile_on(origin)["where"] == "local"


def test_a_new_key_does_not_hide_that_there_was_a_door(room):
    origin, lender = start_strangers(room, 0, 1)
    wait_until(lambda: origin.run("mesh rekey", check=False).returncode == 0, "the rekey")
    origin.down()
    origin.up("--slots", 0)
    room.wait_for_mesh()
    assert states(origin) == {lender.name: "new"}


def test_a_code_tells_of_the_door_though_no_member_does(room):
    (inviter,) = start_strangers(room, 0)
    wait_until(lambda: inviter.status()["self"]["joined"], "a mesh")
    code = inviter.run("mesh invite").stdout.strip()
    inviter.down()
    origin, silent = room.pc(has_own_host_key=True), room.pc(has_own_host_key=True)
    silent.write("key", code, 0o600)
    silent.up("--key-file", "key")
    origin.up(code)
    origin.wait_for_peers(silent)
    assert states(origin) == {silent.name: "new"}


def test_a_guest_is_asked_too(room):
    (lender,) = start_strangers(room, 1)
    wait_until(lambda: lender.status()["self"]["joined"], "a mesh")
    guest = room.pc(has_own_host_key=True)
    guest.up("--slots", 0, lender.run("mesh invite --guest").stdout.strip())
    guest.wait_for_peers(lender)
    assert compile_on(guest)["where"] == "local"
    guest.run("mesh trust --yes")
    assert compile_on(guest)["where"] == "remote"


def test_a_damaged_host_key_is_named_and_kept(pc):
    pc.run("mkdir -m 700 -p .mesh; echo nonsense >.mesh/host-key")
    assert "host-key" in pc.run("mesh up", check=False).stderr
    assert pc.path(".mesh/host-key").read_text() == "nonsense\n"


def test_a_mesh_stored_by_the_first_release_trusts_its_members_until_a_door_opens(room):
    fields = b"\x83\xa7version\x01\xa3key\xc4\x20" + os.urandom(32) + b"\xa1c\x92\x01\xce\x00\x01\x00\x07"
    origin, lender = pcs = [room.pc(has_own_host_key=True) for _ in range(2)]
    for pc, slots in zip(pcs, (0, 1)):
        pc.run("mkdir -m 700 .mesh")
        pc.write(".mesh/membership", fields + hashlib.blake2b(fields, digest_size=32).digest(), 0o600)
        pc.up("--slots", slots, "--policy", "dedicated")
    room.wait_for_mesh()
    assert compile_on(origin)["node"] == lender.name
    origin.run("mesh invite --open")
    assert compile_on(origin)["where"] == "local"


@pytest.mark.parametrize("first, is_accepted, is_published", [
    ("gcc -c first.c", False, True), ("run true", False, False), ("run true", True, True)])
def test_a_sandbox_that_ran_a_strangers_code_does_not_publish(room, first, is_accepted, is_published):
    origin, lender = start_strangers(room, 0, 1)
    origin.run("mesh trust --yes")
    if is_accepted:
        lender.run(f"mesh trust --yes {origin.name}")
    origin.write("app/first.c", "int first;\n")
    origin.run(f"mesh {first}", cwd="app", env={"MESH_CACHE": "off"})
    compile_on(origin, cache="on")
    assert [line["node"] for line in origin.log()] == [lender.name] * 2
    assert json.loads(lender.run("mesh cache --json").stdout)["entries"] == is_published


@pytest.mark.parametrize("then, used, where", [("--json", 4, "remote"), ("--remove pc1", 0, "local")])
def test_a_result_made_ahead_counts_only_while_its_pc_is_accepted(room, then, used, where):
    origin, lender = [room.pc(has_own_host_key=True) for _ in range(2)]
    origin.up("--slots", 0, prefix="env MESH_DEBUG=1")
    lender.up("--slots", 2, "--policy", "dedicated")
    room.wait_for_mesh()
    origin.run("mesh trust --yes")
    write_sources(origin)
    origin.write("app/Makefile", MAKEFILE)
    build = Build(origin, "make", env={"MESH_CACHE": "off"}).wait_for_results()
    origin.run(f"mesh trust {then}")
    assert build.finish() == used
    assert [line["where"] for line in build.log()] == ["remote"] + [where] * 4
