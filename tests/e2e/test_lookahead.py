"""What the node does with the compiles that a build is expected to ask for."""

import signal

import pytest
from emulation import wait_until
from gated_builds import GATE, MAKEFILE, NAMES, Build, objects, start_mesh, write_sources
from gated_builds import pair  # noqa: F401 (a fixture)
from sources import SLOW


def test_results_are_held_unapplied_until_the_build_asks(origin, lender):
    build = Build(origin, "make CFLAGS='-g -MD'").wait_for_results()
    assert [path.name for path in objects(origin)] == ["first.o"] and len(build.log()) == 1
    assert build.finish() == 4
    assert sorted(build.results()) == [*NAMES, "first"]
    assert [(line["file"], line["where"], line["node"]) for line in build.log()] == [
        (f"{name}.c", "remote", lender.name) for name in ["first", *NAMES]]


def test_a_guess_that_the_build_never_asks_for_leaves_nothing(origin):
    origin.write("app/Makefile", MAKEFILE.replace(GATE, f"{GATE}; false"))
    build = Build(origin, "make").wait_for_results()
    assert build.finish() == 0 and build.job.returncode == 2
    assert [line["file"] for line in build.log()] == ["first.c"]


def test_warnings_and_errors_appear_in_the_order_of_the_build(origin):
    origin.write("app/a.c", "#warning early\n")
    origin.write("app/c.c", "#error late\n")
    build = Build(origin, "make").wait_for_results()
    assert build.job.stderr == ""
    assert build.finish() == 2 and "#error late" in build.job.stderr


def test_a_compile_starts_again_when_its_header_has_been_generated(origin):
    origin.write("app/b.c", '#include "made.h"\n')
    origin.write("app/Makefile", "all: first.o gate a.o b.o c.o d.o made.c\nmade.c:\n"
                 f"gate:\n\t@{GATE}\n")
    build = Build(origin, "make", compares=False).wait_for_results()
    origin.write("app/made.h", "int made = 7;\n")
    build.wait_for_results(["b"], times=2)
    assert build.finish() == 4
    assert "made" in origin.run("nm app/b.o").stdout


def test_a_generated_source_is_compiled_once_it_exists(origin):
    origin.run("mv app/b.c b.in")
    origin.write("app/Makefile", MAKEFILE + "b.c:\n\ttest -e $@\n")
    build = Build(origin, "make", compares=False).wait_for_results(["a", "c", "d"])
    origin.run("cp b.in app/b.c")
    build.wait_for_results(["b"])
    assert build.finish() == 4


@pytest.mark.parametrize("change", [
    "echo 'int v = 2;' >value.h", "echo 'int v = 2;' >near/value.h", "rm value.h",
    "cp -p value.h old && echo 'int v = 2;' >value.h && touch -r old value.h"])
def test_a_result_whose_input_changes_just_before_it_is_asked_for_is_not_used(origin, change):
    origin.write("app/value.h", "int v = 1;\n")
    origin.write("app/a.c", "#include <value.h>\n")
    origin.write("app/Makefile", f"CFLAGS = -Inear -I.\n$(shell mkdir -p near)\n{MAKEFILE}"
                 .replace(GATE, f"{GATE}; {change}"))
    Build(origin, "make").wait_for_results().finish()


@pytest.mark.parametrize("recipe", [
    "umask 077; $(CC) -c a.c", ". ./variables; $(CC) -c a.c", "$(CC) -c a.c 2>&1 | cat",
    ". ./path; cc -c a.c"])
def test_a_result_for_other_circumstances_is_not_used(origin, recipe):
    origin.write("app/a.c", "#if __has_include(<extra.h>)\nint extra;\n#endif\n#warning here\n")
    origin.write("app/include/extra.h", "")
    origin.write("app/variables", "export CPATH=include\n")
    origin.write("app/path", "PATH=$PWD/bin:$PATH\n")
    origin.run("mkdir app/bin && ln -s /usr/bin/g++ app/bin/cc")
    origin.write("app/Makefile", f"all: first.o gate a.o\ngate:\n\t@{GATE}\na.o:\n\t{recipe}\n")
    assert Build(origin, "make").wait_for_results(["a"]).finish() == 0


@pytest.mark.parametrize("making, used", [
    ("mkdir -p $(@D)", 4), ("mkdir -p $(@D); echo 'int made;' >$(@D)/made.h", None), ("true", 0),
    ("mkdir -p obj elsewhere; ln -s ../elsewhere $(@D)", 0)])
def test_a_compile_does_not_wait_for_its_output_directory(origin, making, used):
    for name in NAMES:
        origin.write(f"app/{name}.c", "#if __has_include(<made.h>)\n#include <made.h>\n#endif\n")
    origin.write("app/Makefile", f"all: first.o gate {' '.join(f'obj/{n}/x.o' for n in NAMES)}\n"
                 f"gate:\n\t@{GATE}\nobj/%/x.o: %.c\n\t@{making}\n\t$(CC) -MD -I$(@D) -c $< -o $@\n")
    build = Build(origin, "make").wait_for_results()
    assert not origin.path("app/obj").exists()
    assert build.finish() == used or used is None


def test_why_blames_the_serial_steps_and_says_what_was_ahead(origin):
    build = Build(origin, "make", compares=False).wait_for_results()
    origin.run("sleep $(($(ps -o etimes= -C make) * 2 + 2))")
    build.finish()
    assert "Limited by the origin" in origin.run("mesh why", cwd="app").stdout
    assert "ahead of the build" in origin.run("mesh why a.c", cwd="app").stdout


def test_one_odd_recipe_does_not_spoil_the_other_results(origin):
    origin.write("app/Makefile", f"{MAKEFILE}b.o:\n\tumask 077; $(CC) -c b.c\n")
    assert Build(origin, "make").wait_for_results().finish() == 3


def test_an_output_that_a_recipe_removes_first_is_no_obstacle(origin):
    origin.write("app/Makefile", f"{MAKEFILE}%.o: %.c\n\trm -f $@\n\t$(CC) -c -MD $<\n")
    origin.run("touch go && make -C app")
    assert Build(origin, "make -B").wait_for_results().finish() == 4


def test_an_output_that_has_become_a_symlink_is_written_as_the_compiler_would(origin):
    origin.write("app/Makefile", MAKEFILE.replace(GATE, f"{GATE}; touch -d @0 e.o; ln -s e.o a.o"))
    assert Build(origin, "make").wait_for_results().finish() == 3


def test_work_ahead_stops_with_the_build(origin, lender):
    origin.write("app/a.c", "".join(SLOW.replace("int f", f"int g{n}_") for n in range(60)))
    build = Build(origin, "make CFLAGS=-O2", compares=False).wait_for_results(["b", "c", "d"])
    wait_until(lambda: lender.is_running("cc1"), "the long compile")
    build.job.signal(signal.SIGINT)
    build.job.wait(check=False)
    wait_until(lambda: not lender.is_running("cc1"), "the lender to stop")
    assert "a" not in build.results() and not origin.is_running("mesh-predictor")


def test_work_ahead_gives_way_to_a_compile_that_somebody_waits_for(room):
    origin, classmate, lender = start_mesh(room, 0, 0, 1)
    write_sources(origin)
    origin.write("app/a.c", "".join(SLOW.replace("int f", f"int g{n}_") for n in range(120)))
    origin.write("app/Makefile", f"all: first.o gate a.o\ngate:\n\t@{GATE}\n")
    build = Build(origin, "make CFLAGS=-O2", compares=False)
    wait_until(lambda: lender.is_running("cc1"), "the long compile")
    classmate.write("b.c", "int b;\n")
    classmate.assert_same_as_plain("gcc -c b.c", ["b.o"], where="remote")
    assert "a" not in build.results()


def test_a_pc_alone_looks_ahead_on_its_own_cores(room):
    (pc,) = start_mesh(room, 2)
    wait_until(lambda: "founded a new mesh" in pc.node_logs(), "the node to have a key")
    write_sources(pc)
    pc.write("app/Makefile", MAKEFILE)
    build = Build(pc, "make CFLAGS=-g").wait_for_results()
    assert [path.name for path in objects(pc)] == ["first.o"]
    assert build.finish() == 4
    assert [line["where"] for line in build.log()] == ["local"] * 5


def test_the_build_outlives_the_node_and_its_results(origin):
    build = Build(origin, "make").wait_for_results()
    origin.kill_node()
    assert build.finish() == 0


def test_held_results_are_taken_from_the_cache_too(origin):
    cache = {"MESH_CACHE": "shared"}
    assert Build(origin, "make", env=cache).wait_for_results().finish() == 4
    origin.run("make -C app clean")
    again = Build(origin, "make", env=cache)
    again.finish()
    assert [line["where"] for line in again.log()] == ["cache"] * 5 and not again.results()
