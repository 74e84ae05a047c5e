"""The default: a few of each peer's results are made again on an idle core, after the build."""

import signal

import pytest

from emulation import send_signal, wait_until
from requirements import needs_root
from test_guests import Service
from test_verify import entries, start_liar, wait_until_blocked  # noqa: F401

USES_CACHE = True
DEBUG = "env MESH_DEBUG=1"
LENDS = "--slots", 1, "--policy", "dedicated"  # idle priority would starve on a busy machine
NAMES = "abcdefgh"
MAKEFILE = f"all: {' '.join(f'{name}.o' for name in NAMES)}\n%.o: %.c\n\tgcc -c $<\n"
SLOW = 'asm(".rept 3000\\n.rept 1000\\n.set x, 1\\n.endr\\n.endr");\n'

pytestmark = pytest.mark.slow


def write_project(pc):
    pc.write("app/Makefile", MAKEFILE)
    for name in NAMES:
        pc.write(f"app/{name}.c", f"int {name} = 1;\n")


def forged(pc):
    return sorted(f"{pc.home}/app/{path.name}" for path in pc.path("app").glob("*.o")
                  if path.read_bytes() == b"forged")


def to_rebuild(pc):
    return sorted(pc.status()["self"]["rebuild"])


def tree(pc):
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in pc.path("app").rglob("*")}


def wait_for_log(pc, text, count=1):
    wait_until(lambda: pc.node_logs().count(text) >= count, f"the log to say '{text}'")


def fill_cache(room, origin, command):
    """A lone compile would stay on a free core, so peers' results are had from the cache."""
    origin.up("--slots", 0)
    room.wait_for_mesh()
    origin.run(command, cwd="app")
    assert {line["where"] for line in origin.log()} == {"remote"}
    origin.down()
    origin.up(*LENDS, prefix=DEBUG)
    room.wait_for_mesh()


def honest_pair(room):
    origin, lender = room.pc(), room.pc()
    lender.up(*LENDS)
    write_project(origin)
    return origin, lender


@pytest.fixture
def liar(room, start_liar):  # noqa: F811
    return start_liar(room.pc(), "bytes")


def test_a_liar_is_caught_and_its_objects_are_named(room, liar):
    origin = room.pc()
    origin.up(*LENDS)
    write_project(origin)
    room.wait_for_mesh()
    origin.run("mesh build make -j8", cwd="app")
    wrong, files, log = forged(origin), tree(origin), origin.log()
    assert wrong and len(log) == len(NAMES)
    wait_until_blocked(origin, liar)
    assert (tree(origin), origin.log()) == (files, log)
    assert to_rebuild(origin) == wrong
    summary = origin.run("mesh build make", cwd="app").stderr
    for told in origin.node_logs(), origin.run("mesh status").stdout, summary:
        assert all(f" {path}\n" in told for path in wrong)
    wait_until(lambda: entries(origin) <= len(NAMES) - len(wrong), "the liar's results to be dropped")

    origin.down()
    origin.up(*LENDS)
    assert to_rebuild(origin) == wrong
    origin.run(f"rm {' '.join(wrong)}")
    assert "warning" not in origin.run("mesh build make -j8", cwd="app").stderr
    assert not forged(origin) and not to_rebuild(origin)


def test_a_result_that_leaves_out_the_object_is_caught(room, start_liar):  # noqa: F811
    origin, liar = room.pc(), start_liar(room.pc(), "nothing")
    origin.up(*LENDS)
    write_project(origin)
    room.wait_for_mesh()
    origin.run("mesh build make -j8", cwd="app")
    wait_until_blocked(origin, liar)


def test_a_forged_program_is_caught(room, liar):
    origin = room.pc()
    origin.up(*LENDS, prefix=DEBUG)
    origin.write("app/main.c", "int main(void) { return 0; }\n")
    room.wait_for_mesh()
    origin.run("gcc -c main.c && MESH_LINK=remote mesh gcc main.o -o main", cwd="app")
    wait_until_blocked(origin, liar)
    assert to_rebuild(origin) == [f"{origin.home}/app/main"]


def test_a_forged_result_from_the_cache_is_caught_unless_checks_are_off(room, liar):
    origin = room.pc()
    write_project(origin)
    origin.write(f"{origin.env['MESH_HOME']}/mesh.conf", "verify = 0\n")
    fill_cache(room, origin, "mesh gcc -c a.c && mesh gcc -c b.c")
    origin.run("mesh gcc -c a.c", cwd="app")
    origin.write(f"{origin.env['MESH_HOME']}/mesh.conf", "verify = auto\nidle-after = 77\n")
    wait_until(lambda: origin.status()["self"]["idle_after_seconds"] == 77, "the settings to be read")
    origin.run("mesh gcc -c b.c", cwd="app")
    wait_until_blocked(origin, liar)
    assert "result for a.c" not in origin.node_logs()
    assert to_rebuild(origin) == forged(origin)


def test_an_honest_lender_passes_and_nothing_is_counted(room):
    origin, _ = honest_pair(room)
    build = "mesh gcc -g -MD -c a.c && mesh gcc -g -gsplit-dwarf -c b.c"
    fill_cache(room, origin, build)
    origin.run(f"mesh pause && {build}", cwd="app")

    def counted():
        return origin.log(), tree(origin), origin.run("mesh cache --json && mesh why").stdout
    before = counted()
    origin.run("mesh resume")
    wait_for_log(origin, "is verified", 2)
    assert counted() == before


@pytest.mark.parametrize("source, flags, then, why", [
    ('#include "h.h"\n', "", "echo 'int h = 2;' >h.h", "its inputs have changed"),
    ("int a; int f(void) { return a; }\n", "-S -dP", "true", "two runs here differ from each other too"),
    ('#if __has_include("a.d")\nint a;\n#endif\n', "-MD", "true", "it reads its own output"),
])
def test_an_honest_lender_is_not_blamed(room, source, flags, then, why):
    origin, _ = honest_pair(room)
    origin.write("app/a.c", source)
    origin.write("app/h.h", "int h = 1;\n")
    origin.write("app/hold.c", '#include "fifo"\n')
    origin.up(*LENDS, prefix=DEBUG)
    room.wait_for_mesh()
    origin.run("mkfifo fifo && mesh pause", cwd="app")
    hold = origin.start("mesh gcc -c hold.c", cwd="app", env={"MESH_CACHE": "off"})
    wait_until(lambda: origin.is_running("cc1"), "a compile to take the only slot")
    origin.run(f"mesh gcc {flags} -c a.c && : >fifo && {then}", cwd="app")
    hold.wait()
    assert "remote" in [line["where"] for line in origin.log()]
    origin.run("mesh resume")
    wait_for_log(origin, why)
    assert origin.status()["self"]["shunned"] == ""


def stop_check(origin):
    """Suspends the check's assembler, so that only mesh can end it."""
    def assemblers():
        return [pid for pid, name in origin.processes().items() if name == "as"]
    wait_until(assemblers, "the check to start")
    found = assemblers()
    send_signal(found, signal.SIGSTOP)
    return found[0]


def test_a_check_gives_way_to_its_users_build_and_to_others(room):
    origin, other = honest_pair(room)
    origin.write("app/a.c", SLOW)
    fill_cache(room, origin, "mesh gcc -c a.c")
    origin.run("mesh gcc -c a.c", cwd="app")
    check = stop_check(origin)
    assert [origin.status()["self"][key] for key in ("running", "lent", "borrowed")] == [0, 0, 0]
    origin.run("mesh gcc -c b.c", cwd="app")
    wait_until(lambda: check not in origin.processes(), "the check to give way")

    check = stop_check(origin)
    other.run("mesh pause && mesh run true")
    assert other.log()[-1]["node"] == origin.name
    wait_until(lambda: check not in origin.processes(), "the check to give way")
    wait_for_log(origin, "for a.c is verified")


@needs_root
def test_a_guest_checks_in_the_services_sandboxes(room, liar):
    pc = room.pc()
    wait_until(lambda: liar.status()["self"]["joined"], "a mesh to be founded")
    Service(pc).start(f"--policy dedicated {liar.run('mesh invite').stdout.strip()}")
    write_project(pc)
    wait_until(lambda: liar.peers() == [pc.name], "the service to join")

    def gets_forgery():
        pc.run("rm -f *.o; mesh trust --yes; mesh build make -j8", cwd="app", env={"MESH_CACHE": "off"})
        return forged(pc)
    wait_until(gets_forgery, "the liar to be lent a task")
    wait_until(lambda: "delete them" in pc.run("mesh status").stdout, "the liar to be caught")
    assert all(path in pc.run("mesh build make", cwd="app").stderr for path in forged(pc))
