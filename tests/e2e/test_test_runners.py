"""`mesh build --all-recipes` with ninja's custom commands, and the tests of ctest and Meson."""

import json
import re

import pytest

from emulation import wait_until
from requirements import need

USES_CACHE = True
CUSTOM = """cmake_minimum_required(VERSION 3.16)
project(custom NONE)
add_custom_command(OUTPUT a COMMAND sort -r ${CMAKE_SOURCE_DIR}/in >a.new
                   COMMAND ${CMAKE_COMMAND} -E copy_if_different a.new a DEPENDS in)
add_custom_command(OUTPUT b COMMAND ${CMAKE_COMMAND} -E env N=1 head -1 a >b DEPENDS a)
add_custom_command(OUTPUT c COMMAND echo watched >c DEPENDS b USES_TERMINAL)
add_custom_target(tables ALL DEPENDS c)
"""


@pytest.fixture(scope="module")
def pair(module_room):
    need("cmake", "ctest", "ninja", "meson")
    return module_room.mesh(0, 1)


def build(pc, command, cwd):
    """Returns the job, and the lines that it added to MESH_LOG, but for Meson's own queries."""
    before = len(pc.log())
    job = pc.run(f"mesh build --all-recipes {command}", cwd=cwd, check=False)
    return job, [line for line in pc.log()[before:] if "is a query" not in line["reason"]]


def places(lines):
    return [line["where"] for line in lines]


def declare(pc, directory, tests):
    """`tests` has a shell script and the properties for each name."""
    pc.write(f"{directory}/CMakeLists.txt", "")
    pc.write(f"{directory}/CTestTestfile.cmake", '# Generated (by hand)\nsubdirs("sub")\n')
    pc.write(f"{directory}/sub/CTestTestfile.cmake", "".join(
        f'add_test([=[{name}]=] "sh" "-c" [==[{script}]==])\n'
        f'set_tests_properties([=[{name}]=] PROPERTIES LABELS "a;b" {properties})\n'
        for name, (script, properties) in tests.items()))


def without_times(text):
    return re.sub(r" +[\d.]+ sec", "", text)


def test_custom_commands_run_remotely_unless_they_have_the_console(origin):
    origin.write("custom/CMakeLists.txt", CUSTOM)
    origin.write("custom/in", "x\ny\n")
    origin.run("cmake -GNinja -B b", cwd="custom")
    job, lines = build(origin, "ninja -C b", "custom")
    assert (job.returncode, places(lines)) == (0, ["remote"] * 2), lines
    assert origin.run("cat b c", cwd="custom/b").stdout == "y\nwatched\n"
    assert "no work to do" in origin.run("ninja", cwd="custom/b").stdout


def test_ctest_reports_what_it_does_plainly_and_nothing_is_cached(origin):
    declare(origin, "verdicts", {
        "passes": ("echo out; echo errors >&2; echo 1 >>count", ""),
        "needs": ("test -s count", "DEPENDS passes"),
        "fails": ("echo why; exit 3", ""),
        "skips": ("exit 77", "SKIP_RETURN_CODE 77"),
        "crashes": ("kill -SEGV $$", ""),
        "stays": ("cat /proc/uptime >/dev/null", ""),
        "hangs": ("echo so far; sleep 9", 'TIMEOUT "0.3"')})
    plain = origin.run("ctest -V; echo $?; rm -r Testing", cwd="verdicts")
    for _ in range(2):
        job, lines = build(origin, "sh -c 'ctest -V; echo $?; rm -r Testing'", "verdicts")
        assert without_times(job.stdout) == without_times(plain.stdout)
        assert places(lines) == ["remote"] * 2 + ["local"] * 4, lines
    assert "time-out under 30 s" in origin.run("mesh why", cwd="verdicts").stdout
    assert origin.path("verdicts/sub/count").read_text() == "1\n" * 3


def test_ctest_stays_serial_and_its_own_default_timeout_counts(origin):
    declare(origin, "serial", {name: (f"mkdir lock && echo {name} >>order && rmdir lock", "")
                               for name in "abc"})
    job, lines = build(origin, "ctest --timeout 5", "serial")
    assert (job.returncode, places(lines)) == (0, ["local"] * 3)
    assert origin.path("serial/sub/order").read_text() == "a\nb\nc\n"


def test_a_test_does_not_spend_its_timeout_in_the_queue(origin, lender):
    declare(origin, "queue", {"quick": ("true", "TIMEOUT 30")})
    blocker = origin.start("mesh run sleep 25", cwd="queue")
    wait_until(lambda: lender.is_running("sleep"), "the lender to be busy")
    job, lines = build(origin, "ctest", "queue")
    blocker.signal(15)
    blocker.wait(check=False)
    assert job.returncode == 0 and "all cores were busy" in lines[0]["reason"], lines


def test_meson_sends_its_custom_targets_and_tests_but_no_benchmark(origin):
    origin.write("meson/meson.build", """project('p')
sh = find_program('sh')
table = custom_target(output: 'table', command: ['seq', '3'], capture: true)
test('reads', sh, args: ['-c', 'cat table; echo $N'], env: ['N=7'], depends: table)
test('fails', sh, args: ['-c', 'echo why; false'])
test('hurried', sh, args: ['-c', 'echo hurried'], timeout: 5)
benchmark('timed', sh, args: ['-c', 'true'])
""")
    origin.run("meson setup b", cwd="meson")
    job, lines = build(origin, "meson test -C b --num-processes 1", "meson")
    assert (job.returncode, places(lines)) == (1, ["remote", "remote", "local", "local"]), lines
    logged = map(json.loads, origin.path("meson/b/meson-logs/testlog.json").read_text().splitlines())
    assert [(test["result"], test["stdout"]) for test in logged] == [
        ("OK", "1\n2\n3\n7\n"), ("FAIL", "why\n"), ("OK", "hurried\n")]
    job, lines = build(origin, "meson test -C b --benchmark --no-rebuild", "meson")
    assert (job.returncode, lines) == (0, [])
