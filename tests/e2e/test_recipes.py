"""`mesh build --all-recipes make`: every recipe line is a task."""

import pytest

from emulation import wait_until

PIPELINE = """PARTS := $(shell seq 6)
report.txt: $(PARTS:%=out/%.gz) total.py
\tpython3 total.py $(filter %.gz,$^) >$@
out/%.gz: out/%.sum
\tgzip -nc $< >$@
out/%.sum: out/%.sorted
\tawk '{ total += $$1 } END { print total }' $< >$@
out/%.sorted: %.txt | out
\tsort -n -o $@ $<
out:
\tmkdir -p out
.SECONDARY:
"""
TOTAL = "import gzip, sys, helper\nprint(helper.add(gzip.open(name).read() for name in sys.argv[1:]))\n"


@pytest.fixture(scope="module")
def origin(module_room):
    return module_room.mesh(0, 2)[0]


def build(pc, directory, arguments="", **options):
    """Returns the job, and the lines that it added to MESH_LOG."""
    before = len(pc.log())
    job = pc.run(f"mesh build --all-recipes make {arguments}", cwd=directory, **options)
    return job, pc.log()[before:]


def places(lines):
    return [line["where"] for line in lines]


def test_a_pipeline_gives_the_same_files_from_peers(origin):
    origin.write("plain/Makefile", PIPELINE)
    origin.write("plain/total.py", TOTAL)
    origin.write("plain/helper.py", "def add(texts):\n    return sum(map(int, texts))\n")
    origin.run("for n in $(seq 6); do seq 900 -$n 1 >$n.txt; done; cp -r . ../data; make", cwd="plain")
    job, lines = build(origin, "data")
    origin.run("diff -r -x '*.pyc' plain data")
    assert len(lines) == 20 and places(lines).count("remote") >= 18, lines
    assert lines[-1]["where"] == "remote", lines[-1]
    assert "mesh: 20 recipes in" in job.stderr


@pytest.mark.parametrize("jobs", ["-j1", "-j4 -O"])
def test_make_shell_and_compilers_stand_aside(origin, jobs):
    origin.write("tree/Makefile", "SHELL = /bin/bash\nN := $(shell echo 7)\n"
                 "all:\n\tcd sub && $(MAKE) N=$(N)\n\ttrue && /usr/bin/gcc -c a.c\n")
    origin.write("tree/sub/Makefile", "all:\n\techo $(N) >n\n")
    origin.write("tree/a.c", "int a;\n")
    job, lines = build(origin, "tree", jobs)
    assert [(line["program"], line["where"]) for line in lines] == [
        ("/bin/sh", "remote"), ("/usr/bin/gcc", "remote")]
    assert origin.path("tree/sub/n").read_text() == "7\n" and "1 compile and 1 recipe in" in job.stderr


def test_appends_all_land_once(origin):
    origin.write("log/Makefile", "all: a b c d e f\na b c d e f:\n\tmkdir -p out/$@ && echo $@ >>log\n")
    build(origin, "log", "-j6")
    assert sorted(origin.path("log/log").read_text().split()) == list("abcdef")


@pytest.mark.parametrize("rest, status", [("echo x >../elsewhere", 0), ("cat /proc/uptime", 0), ("false", 2)])
def test_a_line_that_falls_back_takes_effect_once(origin, rest, status):
    origin.write("once/Makefile", f"all:\n\techo x >>count; {rest}\n")
    origin.run("rm -f once/count")
    job, lines = build(origin, "once", check=False)
    assert (job.returncode, places(lines)) == (status, ["local"])
    assert origin.path("once/count").read_text() == "x\n"


def test_hooks_are_not_sent(origin):
    origin.write("hooks/Makefile", "all:\n\tenv >seen\n")
    assert places(build(origin, "hooks", "-j3")[1]) == ["remote"]
    seen = origin.path("hooks/seen").read_text()
    assert not [mark for mark in ["MESH_BUILD", "/wrappers/", "jobserver"] if mark in seen]


def test_a_line_takes_effect_once_if_the_node_dies(room):
    origin, lender = room.mesh(0, 1)
    origin.write("app/Makefile", "all:\n\techo x >>count; test -e go || sleep 20\n")
    job = origin.start("mesh build --all-recipes make", cwd="app")
    wait_until(lambda: lender.is_running("sleep"), "the recipe to start")
    origin.write("app/go", "")
    origin.kill_node()
    job.wait()
    assert origin.path("app/count").read_text() == "x\n"
