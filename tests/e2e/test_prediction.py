"""How `mesh build` learns which compiles are coming."""

import json

import pytest
from emulation import SHARED, wait_until
from gated_builds import GATE, MAKEFILE, NAMES, Build
from gated_builds import pair  # noqa: F401 (a fixture)
from requirements import need

OBJECTS = " ".join(f"{name}.o" for name in NAMES)
SCRIPT = f"cc -c first.c -o first.o\n{GATE}\nfor n in a b c d; do cc -c $n.c -o $n.o; done\n"
HANGS_WHEN_DRY = "$(if $(findstring n,$(firstword -$(MAKEFLAGS))),$(shell tail -f /dev/null))\n"
ADVICE = "could not be predicted"


def assert_predicted(pc, command, **options):
    build = Build(pc, command, **options).wait_for_results()
    assert build.finish() == len(NAMES) and ADVICE not in build.job.stderr


@pytest.mark.parametrize("command", [
    "make -s CC=/usr/bin/gcc", "make CC='mesh gcc'", "sh -c 'cd .. && make -sC app'", "sh build.sh",
    "python3 -c 'import os; os.system(\"make\")'", "--reproducible make CFLAGS=-g"])
def test_make_is_asked_however_it_was_started(origin, command):
    origin.write("app/build.sh", "cd /\nmake --directory ~/app -j1\n")
    assert_predicted(origin, command, compares="--reproducible" not in command and "mesh" not in command)


@pytest.mark.parametrize("recipe", [
    "@echo CC $<; $(CC) -c `test -f '$<' || echo ./`$< -DTEXT='\"a; b\"' \\\n\t-o $@ && touch $@.stamp",
    "mkdir -p out && cd out && $(CC) -c ../$< -o ../$@",
    "base=`echo $@ | sed 's/.o$$//'`; if $(CC) -MF $$base.Tpo -MD -c $<; then mv $$base.Tpo $$base.Po; fi",
    "LC_ALL=C $(CC) -c $< # a comment"])
def test_recipes_are_read_as_shell(origin, recipe):
    origin.write("app/Makefile", f"{MAKEFILE}%.o: %.c\n\t{recipe}\n")
    assert_predicted(origin, "make")


@pytest.mark.parametrize("rule", [
    "a.o: export MESH = off", "a.o:\n\tMESH=off cc -c a.c", "a.o:\n\texport MESH=off; cc -c a.c"])
def test_a_target_that_is_kept_from_the_mesh_is_not_sent_ahead(origin, rule):
    origin.write("app/Makefile", f"{MAKEFILE}{rule}\n")
    build = Build(origin, "make").wait_for_results(NAMES[1:])
    assert build.finish() == 3 and "a.c" not in build.node_log()


def test_the_dry_run_starts_from_the_program_that_apparmor_names(origin):
    origin.write("app/Makefile", "$(if $(findstring n,$(firstword -$(MAKEFLAGS))),"
                 "$(if $(filter %/mesh-sandbox,$(shell readlink /proc/1/exe)),,$(error not the helper)))\n"
                 + MAKEFILE)
    assert_predicted(origin, "make")


def test_recursive_makes_are_followed(origin):
    origin.run("mkdir one two && mv a.c b.c one && mv c.c d.c two", cwd="app")
    origin.write("app/one/Makefile", "all: a.o b.o\n")
    origin.write("app/two/Makefile", "all: c.o d.o\n")
    origin.write("app/Makefile", f"MAKEFLAGS += --no-print-directory\nall: first.o\n\t@{GATE}\n"
                 "\t$(MAKE) -C one\n\tcd two && $(MAKE)\n")
    assert_predicted(origin, "make CFLAGS=-g")


def test_a_make_that_cleans_first_is_predicted_from_the_last_build(origin):
    assert_predicted(origin, "make")
    assert_predicted(origin, "make clean all")


@pytest.mark.parametrize("generator, options", [("Unix Makefiles", ""), ("Ninja", "-j1 -- --quiet")])
def test_cmake_is_predicted_across_targets(origin, generator, options):
    need("cmake", "ninja")
    origin.write("app/gate", GATE)
    origin.write("app/CMakeLists.txt", """cmake_minimum_required(VERSION 3.16)
project(app C)
add_library(first first.c)
add_custom_target(gate sh ${CMAKE_SOURCE_DIR}/gate)
add_dependencies(gate first)
add_library(one a.c b.c)
add_library(two c.c d.c)
add_dependencies(one gate)
add_dependencies(two one)
""")
    origin.run(f"cmake -B out -G '{generator}'", cwd="app")
    assert_predicted(origin, f"cmake --build out {options}")


@pytest.mark.parametrize("first", ["first.lo", "first.o"])
def test_libtool_is_predicted_with_both_its_compiles(origin, first):
    need("libtool")
    origin.write("app/Makefile", f"all: {first} gate a.lo b.lo c.lo d.lo\ngate:\n\t@{GATE}\n%.lo: %.c\n"
                 "\t/bin/bash /usr/bin/libtool --tag=CC --mode=compile gcc -g -MD -MF $*.Tpo -c -o $@ $<\n")
    assert Build(origin, "make").wait_for_results(times=2).finish() >= 2 * len(NAMES)


def test_a_script_is_predicted_the_second_time_and_advised_the_first(origin):
    origin.write("app/build.sh", SCRIPT)
    first = Build(origin, "sh build.sh")
    assert first.finish() == 0 and ADVICE in first.job.stderr and "-j" in first.job.stderr
    assert_predicted(origin, "sh build.sh")


@pytest.mark.parametrize("key, start", [("arguments", ""), ("command", "\ufeff")])
def test_a_compilation_database_predicts_a_script(origin, key, start):
    def entry(name):
        words = ["cc", "-c", f"{name}.c", "-o", f"{name}.o"]
        return {"directory": f"{origin.home}/app", "file": f"{name}.c",
                key: words if key == "arguments" else " ".join(words)}
    origin.write("app/build.sh", SCRIPT)
    origin.write("app/compile_commands.json", start + json.dumps([7, *map(entry, ["first", *NAMES]), {}]))
    assert_predicted(origin, "sh build.sh")


def test_a_dry_run_changes_nothing_and_reaches_nobody(origin):
    """The makefile acts only in a dry run, and makes the compiles depend on what it saw there."""
    origin.write("listen.py", """import socket
unix = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
unix.bind("socket")
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 4000))
open("listening", "w").close()
print(__import__("select").select([unix, udp, open("fifo")], [], [], 100))
""")
    origin.run("mkfifo fifo && echo kept >precious")
    origin.start("exec sleep 100 3<>fifo")
    listener = origin.start("exec python3 listen.py")
    wait_until(origin.path("listening").exists, "the listener")
    origin.write("app/act.sh", f"""exec 2>/dev/null
for dir in . ~ /tmp /var/tmp /dev/shm {SHARED}; do touch $dir/trace; done
rm first.c; echo lost >~/precious; echo sent 1<>~/fifo
python3 -c 'from socket import *; socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "{origin.home}/socket")'
python3 -c 'from socket import *; socket(type=SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 4000))'
ipcmk -Q >/dev/null; pkill -f listen.py
test -e trace && ! read -r _ && ! (: </dev/tty) && echo {OBJECTS}
""")
    origin.write("app/Makefile", f"""ifneq ($(findstring n,$(firstword -$(MAKEFLAGS))),)
OBJECTS := $(shell sh act.sh)
endif
all: first.o gate $(or $(OBJECTS),$(if $(findstring n,$(firstword -$(MAKEFLAGS))),,{OBJECTS}))
gate:\n\t@{GATE}
""")
    assert_predicted(origin, "make", stdin="typed\n")
    traces = origin.run(f"find ~ /tmp /var/tmp /dev/shm {SHARED} -maxdepth 2 -name trace; ipcs -q | grep 0x",
                        check=False)
    assert traces.stdout == "" and origin.path("precious").read_text() == "kept\n"
    assert origin.path("app/first.c").exists() and listener.returncode is None


def test_what_a_dry_run_runs_takes_effect_once(origin):
    origin.write("app/Makefile", f"$(shell echo parsed >>count)\n-include made.mk\n{MAKEFILE}"
                 "all:\n\t+echo forced >>count\nmade.mk:\n\techo included >>count; touch $@\n")
    assert_predicted(origin, "make -s")
    assert origin.path("app/count").read_text().split() == ["parsed", "included", "parsed", "forced"]


def test_a_dry_run_that_hangs_neither_delays_nor_outlives_the_build(origin):
    origin.write("app/Makefile", HANGS_WHEN_DRY + MAKEFILE)
    build = Build(origin, "make")
    wait_until(lambda: origin.is_running("tail"), "the dry run")
    assert build.finish() == 0
    wait_until(lambda: not origin.is_running("tail"), "the dry run to end")


def test_a_dry_run_that_recurses_without_end_is_cut_short(origin):
    origin.write("app/Makefile", f"all: first.o gate deep {OBJECTS}\ngate:\n\t@{GATE}\n"
                 "deep:\nifeq ($(wildcard stamp)$(filter 400,$(MAKELEVEL)),)\n\ttouch stamp\n"
                 "\t$(MAKE) deep\nelse\n\t+test -e stamp || sleep 100\nendif\n")
    assert_predicted(origin, "make")


def test_without_namespaces_there_is_no_dry_run(origin):
    need("bwrap")
    origin.write("app/Makefile", f"$(shell echo parsed >>count)\n{MAKEFILE}")
    origin.run("touch go")
    job = origin.run("bwrap --dev-bind / / --unshare-user --disable-userns mesh build make", cwd="app")
    assert origin.path("app/count").read_text() == "parsed\n" and ADVICE in job.stderr


def test_a_single_edited_file_and_test_compiles_start_no_dry_run(origin):
    origin.write("app/Makefile", HANGS_WHEN_DRY + MAKEFILE +
                 f"conftest:\n\techo 'int i;' >conftest.c; cc -c conftest.c; {GATE}\n")
    origin.run("touch ../go && make && touch -d @1 first.o", cwd="app")
    for goal in ("all", "conftest"):
        build = Build(origin, f"make {goal}", compares=False)
        assert len(build.log()) == 1 and list(origin.processes().values()).count("mesh-predictor") == 1
        build.finish()


@pytest.mark.parametrize("rule", ["", "large.o: export MESH=off"])
def test_a_parallel_build_starts_its_largest_source_early_unless_a_rule_may_forbid_it(room, rule):
    origin, lender = room.pc(), room.pc()
    origin.env["MESH_DEBUG"] = "1"
    origin.up("--slots", 0)
    lender.up("--slots", 4, "--policy", "dedicated")
    room.wait_for_mesh()
    names = [f"small{number}" for number in range(20)]
    for name in names:
        origin.write(f"app/{name}.c", f"int {name};\n")
    origin.write("app/large.c", "".join(f"int v{number} = {number};\n" for number in range(2000)))
    origin.write("app/Makefile", "CFLAGS = -MD -MF $*.dep\nall: large.o\n"
                 f"large.o: | pause\npause: {' '.join(f'{name}.o' for name in names)}\n\tsleep 2\n{rule}\n")
    summary = origin.run("mesh build make -j50", cwd="app").stderr
    assert ("1 started ahead" in summary) == ("takes large.c" in origin.node_logs()) == (not rule)
    made = [origin.path(f"app/large.{suffix}").read_bytes() for suffix in ("o", "dep")]
    origin.run("rm large.o large.dep; cc -MD -MF large.dep -c -o large.o large.c", cwd="app")
    assert made == [origin.path(f"app/large.{suffix}").read_bytes() for suffix in ("o", "dep")]
