"""Who gets into a mesh: the door, join codes and key files."""

import pytest

from emulation import SHARED, wait_until
from sources import assert_hello_runs


def invite(pc):
    wait_until(lambda: pc.status()["self"]["joined"], f"{pc.name} to be in a mesh")
    (code,) = pc.run("mesh invite").stdout.split()
    return code


def make_key(pc, name):
    pc.run(f"umask 077; mesh keygen >{SHARED}/{name}")
    return f"{SHARED}/{name}"


@pytest.fixture
def shut_mesh(room):
    """Two members with no slots: a task of theirs could only go to an outsider."""
    members = room.mesh(0, 0)
    for member in members:
        member.run("mesh invite --close")
    return members


def test_nine_bare_nodes_become_one_mesh(room):
    pcs = [room.pc() for _ in range(9)]
    for job in [pc.start("mesh up") for pc in pcs]:
        job.wait()
    room.wait_for_mesh()
    for pc in pcs:
        pc.down()


def test_a_latecomer_walks_through_the_open_door(room, origin, lender):
    assert_hello_runs(origin, "remote")
    latecomer = room.pc()
    latecomer.up("--slots", 0)
    room.wait_for_mesh()
    assert assert_hello_runs(latecomer, "remote")["node"] == lender.name


def test_two_unused_meshes_merge_when_they_meet(room):
    first, second = room.pc(), room.pc()
    second.unplug()
    first.up()
    second.up()
    room.assert_apart(first, second)
    second.plug()
    room.wait_for_mesh()


@pytest.mark.parametrize("has_wrong_key", [False, True], ids=["no key", "wrong key"])
def test_an_outsider_gets_no_task_file_or_member_list(room, shut_mesh, has_wrong_key):
    member, outsider = shut_mesh[0], room.pc()
    key = ["--key-file", make_key(outsider, "other")] if has_wrong_key else []
    outsider.up("--slots", 2, "--peer", member.address, *key)
    room.assert_apart(member, outsider)

    member.write("app/a.c", 'const char word[] = "confidential";')
    member.assert_same_as_plain("gcc -c a.c", ["a.o"], where="local", cwd="app")
    assert outsider.status()["peers"] == []
    assert member.peers() == [shut_mesh[1].name]
    assert outsider.run('grep -rl confidential "$MESH_HOME"', check=False).stdout == ""


def test_an_outsider_cannot_borrow(room, origin, lender):
    for member in origin, lender:
        member.run("mesh invite --close")
    outsider = room.pc()
    outsider.up("--slots", 0, "--peer", lender.address)
    room.assert_apart(lender, outsider)
    assert_hello_runs(outsider, "local")


def test_a_node_at_a_shut_door_says_what_to_do_and_enters_when_it_opens(room, shut_mesh):
    outsider = room.pc()
    outsider.up()
    wait_until(lambda: "mesh invite" in outsider.run("mesh status").stdout, "advice in the status")
    shut_mesh[0].run("mesh invite --open")
    room.wait_for_mesh()


def test_one_member_shuts_the_door_for_all(room):
    first, second = room.mesh(0, 0)
    first.run("mesh invite --close")
    wait_until(lambda: second.status()["self"]["door"] == "shut", "the news to spread")
    outsider = room.pc()
    outsider.up()
    room.assert_apart(second, outsider)


def test_a_join_code_passes_a_shut_door(room, shut_mesh):
    newcomer = room.pc()
    newcomer.up(invite(shut_mesh[0]), "--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    assert assert_hello_runs(shut_mesh[1], "remote")["node"] == newcomer.name


def test_a_mistyped_join_code_is_refused(room):
    (member,), newcomer = room.mesh(0), room.pc()
    code = invite(member)
    middle = len(code) // 2
    for damaged in code[:-4], code[:middle] + ("7" if code[middle] != "7" else "4") + code[middle + 1:]:
        refusal = newcomer.run(f"mesh up {damaged}", check=False)
        assert refusal.returncode > 0 and "code" in refusal.stderr
    assert newcomer.run("mesh status", check=False).returncode > 0


def test_a_key_file_joins_its_holders_and_nobody_else(room):
    first, second, bare = room.pc(), room.pc(), room.pc()
    key = make_key(first, "key")
    first.up("--key-file", key, "--slots", 0)
    second.up("--key-file", key, "--slots", 1, "--policy", "dedicated")
    bare.up()
    room.wait_for_mesh(first, second)
    room.assert_apart(first, bare)
    assert assert_hello_runs(first, "remote")["node"] == second.name


def test_keygen_prints_a_new_key_alone(pc):
    keys = [pc.run("mesh keygen").stdout for _ in range(2)]
    assert keys[0] != keys[1]
    assert all(len(key.splitlines()) == 1 for key in keys)


def test_a_private_node_joins_only_by_invitation(room):
    private, other = room.pc(), room.pc()
    other.up()
    private.up("--private")
    room.assert_apart(private, other)
    other.down()
    other.up(invite(private))
    room.wait_for_mesh()


@pytest.fixture
def routed_pair(room):
    """Two PCs on different networks, so that neither hears the other's multicast or broadcast."""
    pcs = room.pc(), room.pc()
    for pc in pcs:
        pc.move_behind_router()
    return pcs


def test_peer_option_finds_a_node_that_multicast_cannot(room, routed_pair):
    first, second = routed_pair
    key = make_key(first, "key")
    first.up("--key-file", key, "--port", 7001, "--name", first.name, "--slots", 1)
    second.up("--key-file", key)
    room.assert_apart(first, second)
    second.down()
    second.up("--key-file", key, "--peer", f"{first.address}:7001", "--slots", 0)
    room.wait_for_mesh()
    assert_hello_runs(second, "remote")


def test_a_join_code_carries_the_address(room, routed_pair):
    first, second = routed_pair
    first.up("--private")
    second.up(invite(first))
    room.wait_for_mesh()


def test_a_restart_keeps_the_key_and_the_shut_door(room, shut_mesh):
    for member in shut_mesh:
        member.down()
    for member in shut_mesh:
        member.up()
    room.wait_for_mesh()
    outsider = room.pc()
    outsider.up()
    room.assert_apart(shut_mesh[0], outsider)


def test_leave_forgets_the_key(room, shut_mesh):
    stays, leaves = shut_mesh
    leaves.run("mesh leave")
    leaves.nodes[-1].wait()
    stays.wait_for_peers()
    leaves.up()
    room.assert_apart(stays, leaves)


@pytest.mark.parametrize("layout", ["cloned", "shared"])
def test_two_pcs_with_one_state_directory_are_two_nodes(room, layout):
    first, second = room.pc(), room.pc()
    first.run(f"mkdir {SHARED}/first")
    first.env.update(HOME=f"{SHARED}/first", MESH_HOME=None)
    second.env.update(HOME=f"{SHARED}/{'first' if layout == 'shared' else 'second'}", MESH_HOME=None)
    first.up("--slots", 0)
    invite(first)
    first.run("mesh invite --close")
    if layout == "cloned":
        second.run(f"cp -a {first.env['HOME']} $HOME")
    second.up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    assert assert_hello_runs(first, "remote")["node"] == second.name


def test_three_nodes_on_loopback_stay_on_their_pc(room):
    pc, neighbour = room.pc(), room.pc()
    neighbour.up()
    for name, slots in ("one", 1), ("two", 1), ("three", 0):
        pc.env["MESH_HOME"] = f"{pc.home}/.{name}"
        pc.up("--interface", "lo", "--name", name, "--slots", slots)
    wait_until(lambda: pc.peers() == ["one", "two"], "three nodes on loopback")
    assert assert_hello_runs(pc, "remote")["node"] in ("one", "two")
    assert neighbour.status()["peers"] == []
