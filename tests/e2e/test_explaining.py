"""mesh why and mesh trace."""

import html
import json
import os
import re
import subprocess

import pytest

from emulation import wait_until
from requirements import need
from sources import SLOW

USES_CACHE = True
NASTY = ["<script>.c", "</script><img src=x>.c", "\"it's\" & <!--.c"]


@pytest.fixture(scope="module")
def pcs(module_room):
    alone, origin, lender = (module_room.pc() for _ in range(3))
    origin.up("--slots", 0)
    # At normal priority: idle tasks would starve beside other tests.
    lender.up("--slots", 2, "--policy", "dedicated", prefix="prlimit --rtprio=0")
    module_room.wait_for_mesh(origin, lender)
    alone.up("--private", "--slots", 2)
    return {"local": alone, "remote": origin, "lender": lender}


@pytest.fixture(params=["local", "remote"])
def where(request):
    return request.param


def project(pc, name):
    pc.run("rm -rf app other; mkdir -p app/first")
    pc.write("app/Makefile", "")
    pc.write("app/second/value.h", "#define VALUE 1\n")
    pc.write(f"app/{name}.c", f'#include <stddef.h>\n#include "value.h"\nint {name} = VALUE;\n')
    return pc


def why(pc, command, cwd="app", **options):
    """The one task of a build of its own."""
    pc.run(f"mesh build {command}", cwd=cwd, **options)
    (task,) = json.loads(pc.run("mesh why --json").stdout)["tasks"]
    return task


def test_a_miss_names_its_cause(pcs, where):
    pc = project(pcs[where], where)
    compile = f"gcc -g -MD -Ifirst -Isecond -c {where}.c"

    def assert_miss(name, text, flags="", **options):
        task = why(pc, f"{compile} {flags}", **options)
        assert (task["where"], task["miss"]) == (where, name) and text in task["miss_text"], task

    assert_miss("first", "first time")
    verb = {"local": "ran here, on", "remote": "ran on"}[where]
    assert f"{where}.c: {verb} " in pc.run(f"mesh why {where}.c").stdout
    assert why(pc, compile)["where"] == "cache"
    assert f"{where}.c: came from the cache of " in pc.run(f"mesh why {where}.c").stdout
    pc.write("app/second/value.h", "#define VALUE 2\n")
    assert_miss("changed", "second/value.h changed")
    assert "second/value.h changed" in pc.run(f"mesh why ./{where}.c", cwd="app").stdout
    pc.write("app/first/value.h", "#define VALUE 3\n")
    assert_miss("appeared", "first/value.h appeared")
    pc.run("rm app/first/value.h; echo '#define VALUE 4' >app/second/value.h")
    assert_miss("vanished", "first/value.h vanished")
    pc.run(f"echo 'int more;' >>app/{where}.c")
    assert_miss("source", "the source changed")
    assert_miss("command", "added -O1", "-O1")
    assert_miss("variable", "CPATH", "-O1", env={"CPATH": "first"})
    assert_miss("off", "MESH_CACHE", env={"MESH_CACHE": "off"})
    pc.run("cp -r app other")
    assert_miss("folder", f"{pc.home}/app", cwd="other")
    assert "MESH_REPRODUCIBLE" in pc.run("mesh why").stdout


def test_a_header_is_named_after_a_hit_on_another_pc(pcs):
    first, second = project(pcs["lender"], "shared"), project(pcs["remote"], "shared")
    why(first, "gcc -Isecond -c shared.c")
    assert why(second, "gcc -Isecond -c shared.c")["where"] == "cache"
    second.write("app/second/value.h", "#define VALUE 2\n")
    assert why(second, "gcc -Isecond -c shared.c")["miss_text"] == "second/value.h changed"


def test_the_clock_and_a_link_are_explained(pcs, where):
    pc = project(pcs[where], "unused")
    pc.write("app/now.c", "const char *now = __TIME__;\nint main(void) { return 0; }\n")
    task = why(pc, "gcc -c now.c")
    assert task["where"] == "local" and "clock" in task["miss_text"]
    assert "SOURCE_DATE_EPOCH" in task["miss_help"]
    task = why(pc, "gcc now.o -o now")
    assert task["file"].endswith("/now") and "links" in task["reason"] and task["miss"] == "never"


def test_advice_follows_the_cause_and_not_its_words(pcs):
    pc = project(pcs["remote"], "unused")
    pc.write("app/clock.c", "int broken = ;\n")
    task = why(pc, "gcc -c clock.c || true")
    assert "errors" in task["reason"] and "peer" not in task["reason"] + task["reason_help"]
    task = why(pc, "gcc -c no_clock.c || true")
    assert "no_clock.c" in task["reason"] and "SOURCE_DATE_EPOCH" not in task["reason_help"]
    pc.write("app/now.c", "const char *now = __TIME__;\n")
    assert "SOURCE_DATE_EPOCH" in why(pc, "gcc -c now.c")["reason_help"]


def test_the_record_is_private_and_outlives_the_node(pc):
    assert "no build has been recorded" in pc.run("mesh why", check=False).stderr
    pc.up("--private")
    pc.write("app/Makefile", "")
    pc.write("app/value.h", "")
    pc.run("""echo '#include "value.h"' >a.c; echo 'int b;' >b.c; mesh gcc -c a.c; mesh gcc -c b.c""",
           cwd="app")
    pc.down()
    assert pc.run("mesh why").stdout.startswith("2 tasks")
    assert pc.run("find .mesh/*/logbook -perm /077").stdout == ""
    absent = pc.run("mesh why c.c", check=False)
    assert absent.returncode == 1 and "c.c was not in the last build" in absent.stderr
    assert pc.run("mesh trace --json", check=False).returncode == 2
    pc.up("--private")
    pc.write("app/value.h", "int a;")
    assert why(pc, "gcc -c a.c")["miss_text"] == "value.h changed"
    pc.run("mesh gcc --version; mesh why a.c")
    pc.run("mesh cache clear")
    assert why(pc, "gcc -c a.c")["miss"] == "gone"


def test_a_trace_has_a_track_for_each_core(pcs):
    pc, lender = project(pcs["remote"], "unused"), pcs["lender"]
    pc.write("app/Makefile", "all: 1.o 2.o 3.o 4.o 5.o 6.o\n")
    # The origin cannot prefetch such a header, so the lender has to wait for it.
    pc.run(r"""for n in 1 2 3 4 5 6; do
            seq -f "// $n %g" 100000 >$n.h; printf '#define NAME "%s.h"\n#include NAME\n' $n >$n.c
        done; mesh build make -j6""", cwd="app")
    events = json.loads(pc.run("mesh trace").stdout)["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = sorted((e for e in events if e["ph"] == "X"), key=lambda span: (span["tid"], span["ts"]))
    assert {span["cat"] for span in spans} == {"waiting", "fetching", "running", "returning"}
    running = [span for span in spans if span["cat"] == "running"]
    assert sorted(span["name"] for span in running) == [f"{n}.c" for n in range(1, 7)]
    assert {names[span["tid"]] for span in running} == {f"{lender.name} core {n}" for n in (1, 2)}
    for before, after in zip(spans, spans[1:]):
        assert before["tid"] != after["tid"] or before["ts"] + before["dur"] <= after["ts"]


def test_a_run_that_was_handed_back_is_shown(pcs):
    pc, lender = project(pcs["remote"], "unused"), pcs["lender"]
    pc.write("app/slow.c", SLOW)
    job = pc.start("mesh build gcc -O2 -c slow.c", cwd="app")
    wait_until(lambda: lender.is_running("cc1"), "the compiler to run")
    lender.run("mesh pause")
    job.wait()
    lender.run("mesh resume")
    assert "handed back: slow.c" in pc.run("mesh trace").stdout
    assert f"{lender.name}, for" in pc.run("mesh why slow.c").stdout


@pytest.mark.slow
def test_the_page_draws_itself_and_names_stay_text(pcs, tmp_path):
    need("chromium")
    pc = project(pcs["local"], "unused")
    for name in NASTY:
        pc.write(f"app/{name}", "int a;")
    pc.write("app/all.sh", r"""echo 'int b;' >"$(printf 'bad\377.c')"
        for file in *.c */*.c; do gcc -Isecond -c "$file" -o out.o; done""")
    pc.run("mesh build sh all.sh; mesh trace --html page.html", cwd="app")
    page = tmp_path / "page.html"
    page.write_text(pc.path("app/page.html").read_text(encoding="utf-8"), encoding="utf-8")
    as_root = os.geteuid() == 0
    dom = subprocess.run(
        ["unshare", "--net", *([] if as_root else ["--map-current-user"]), "chromium", "--headless",
         "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}/profile",
         *(["--no-sandbox"] if as_root else []), "--dump-dom", page.as_uri()],
        check=True, capture_output=True, text=True, timeout=90).stdout
    assert re.search(r'<body data-tracks="[1-9]', dom)
    assert "This build was limited by" in dom.split("<script")[0]
    assert {*NASTY, "bad?.c"} <= {html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", dom)}
    assert len(re.findall("<script", dom)) == 2 and "<img" not in dom
