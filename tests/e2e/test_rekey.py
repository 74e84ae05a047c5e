"""mesh rekey."""

import pytest

from emulation import wait_until
from test_verify import entries

USES_CACHE = True


def rekey(pc, arguments=""):
    return pc.run(f"mesh rekey {arguments}", check=False)


def listed(job, label):
    return sorted(line.split()[-2] for line in job.stdout.splitlines() if line.startswith(label))


def wait_until_told(pc):
    wait_until(lambda: "the mesh has a new key" in pc.status()["self"]["advice"], f"{pc.name} to be told")


def compile_on(pc, name):
    pc.write(f"app/{name}.c", f"int {name};\n")
    return pc.assert_same_as_plain(f"gcc -c {name}.c", [f"{name}.o"], cwd="app")


@pytest.mark.slow
def test_the_excluded_the_absent_and_guests_are_left_out(room):
    leader, member, excluded, absent = room.mesh(0, 1, 1, 0)
    member.run("mesh pause")
    assert compile_on(leader, "a")["node"] == excluded.name
    assert entries(leader)
    guest = room.pc()
    guest.up(leader.run("mesh invite --guest").stdout.strip(), "--slots", 0)
    wait_until(guest.peers, "the guest to learn of the members")
    assert "guest" in guest.run("mesh rekey", check=False).stderr
    member.run("mesh resume")
    absent.down()

    job = rekey(leader, f"--without {excluded.name}")
    assert [listed(job, label) for label in ("got the key:", "excluded:", "missed it:")] == [
        [member.name], [excluded.name], [absent.name]], job
    room.wait_for_mesh(leader, member)
    assert member.status()["self"]["door"] == "shut"
    wait_until(lambda: not entries(leader) and not entries(member), "the excluded node's results to go")
    assert compile_on(leader, "b")["node"] == member.name
    wait_until_told(excluded)
    assert compile_on(guest, "c")["node"] != member.name

    member.down()
    member.up()
    leader.run("mesh invite --open")
    absent.up()
    wait_until_told(absent)
    room.wait_for_mesh(leader, member)
    absent.down()
    absent.up(leader.run("mesh invite").stdout.strip())
    room.wait_for_mesh(leader, member, absent)


@pytest.mark.slow
def test_bad_names_and_a_rival_change_nothing_and_a_silent_member_misses_it(room):
    leader, rival, frozen = room.mesh(0, 0, 0)
    twin = room.pc()
    twin.up("--name", rival.name)
    wait_until(lambda: len(leader.peers()) == len(rival.peers()) == 3, "the twin to be known")
    code = leader.run("mesh invite").stdout
    for name, complaint in [("nobody", "no member is called"), (rival.name, "2 nodes are called"),
                            (leader.name, "is this PC")]:
        job = rekey(leader, f"--without {frozen.name} --without {name}")
        assert job.returncode == 1 and complaint in job.stderr, job
    assert leader.run("mesh rekey --without", check=False).returncode == 2
    assert leader.run("mesh invite").stdout == code
    assert "no member is called" in rekey(rival, "--without nobody").stderr

    frozen.freeze()
    first = leader.start(f"mesh rekey --without {twin.status()['self']['id']}")
    wait_until(lambda: "is under way" in rival.run("mesh rekey --without nobody", check=False).stderr,
               "the rival to be refused")
    first.wait()
    assert (listed(first, "got the key:"), listed(first, "missed it:")) == ([rival.name], [frozen.name])
    frozen.thaw()
    wait_until_told(frozen)
    room.wait_for_mesh(leader, rival)


def test_a_member_with_a_key_file_stops_it(room):
    filed, other = room.pc(), room.pc()
    filed.run("umask 077; mesh keygen >room.key")
    filed.up("--key-file", "room.key")
    other.up(filed.run("mesh invite").stdout.strip())
    room.wait_for_mesh()
    for pc in (filed, other):
        job = rekey(pc)
        assert job.returncode == 1 and "`mesh keygen`" in job.stderr, job
    room.wait_for_mesh()
