"""Which variables go with `mesh run` and with recipes, and what the user is told."""

import os
import re
import shutil

import pytest
from requirements import missing

USES_CACHE = True

SECRETS = {"API_TOKEN": "hunter2", "OPENAI": "sk-proj-abc123", "DB": "9f86d081884c7d65" * 4,
           "NOTIFY": "https://hooks.example.org/services/T0/B0/x"}
SETTINGS = {"SIM_SORT_KEY": "age", "GIT_COMMIT": "a3bf4f1b" * 5}

RECURSIVE = """all:
\techo plain >plain
\t+echo plus >plus
\t$(MAKE) -C sub -j2
\t./show
"""


@pytest.fixture(scope="module")
def origin(module_room):
    pc = module_room.mesh(0, 2)[0]
    pc.write("app/Makefile", "all: a b\na b:\n\t@env >$@.txt\n")
    return pc


def run(pc, command, where, **variables):
    job = pc.run(f"mesh run {command}", cwd="app", env={**SECRETS, **SETTINGS, **variables})
    assert pc.log()[-1]["where"] == where, (pc.log()[-1], job)
    return job


def named_as_withheld(job):
    (names,) = re.findall(r"^mesh: withheld .*secrets?: (.*) \(MESH_PASS=.*$", job.stderr, re.M)
    return sorted(names.split(", "))


def test_settings_are_sent_and_secrets_are_named(origin):
    job = run(origin, "env", "remote")
    assert all(f"{name}={value}\n" in job.stdout for name, value in SETTINGS.items())
    assert not any(value in job.stdout + job.stderr for value in SECRETS.values())
    assert named_as_withheld(job) == sorted(SECRETS) and job.stderr.count("\n") == 1


def test_mesh_pass_sends_them(origin):
    job = run(origin, "printenv DB API_TOKEN", "remote", MESH_PASS="DB,API_TOKEN")
    assert job.stdout.split() == [SECRETS["DB"], SECRETS["API_TOKEN"]]
    assert named_as_withheld(job) == ["NOTIFY", "OPENAI"]
    assert run(origin, "env", "remote", MESH_PASS=",".join(SECRETS)).stderr == ""


def test_nothing_is_withheld_from_a_local_run(origin):
    job = run(origin, "printenv OPENAI", "local")
    assert (job.stdout, job.stderr) == (SECRETS["OPENAI"] + "\n", "")
    assert re.search("OPENAI.*MESH_PASS", origin.log()[-1]["reason"])


def test_a_cached_result_names_them_too(origin):
    for where in "remote", "cache":
        assert named_as_withheld(run(origin, "--cache echo hello", where)) == sorted(SECRETS)


def test_a_name_stays_text(origin):
    job = origin.run("env 'TOKEN\033[2J=x' mesh run true", cwd="app")
    assert named_as_withheld(job) == ["TOKEN?[2J"]


def test_the_summary_names_them_once(origin):
    job = origin.run("mesh build --all-recipes make", cwd="app", env={**SECRETS, "MESH_PASS": "DB"})
    assert named_as_withheld(job) == ["API_TOKEN", "NOTIFY", "OPENAI"]
    seen = origin.path("app/a.txt").read_text()
    assert [name for name, value in SECRETS.items() if value in seen] == ["DB"]


def test_a_compile_says_nothing_of_them(origin):
    origin.write("app/a.c", "int a;\n")
    assert origin.run("mesh gcc -c a.c", cwd="app", env=SECRETS).stderr == ""
    assert origin.log()[-1]["where"] == "remote"


@pytest.fixture(params=["installed", "4.4"])
def make(request, origin):
    """MESH_TEST_MAKE may name a make of 4.4 or later, where the installed one is older."""
    if request.param == "installed":
        return "make"
    with open(os.environ.get("MESH_TEST_MAKE") or shutil.which("make"), "rb") as program:
        origin.write("new/make", program.read(), 0o755)
    if "--jobserver-style" not in origin.run("new/make --help").stdout:
        missing("make is older than 4.4, and MESH_TEST_MAKE names no newer one")
    return "~/new/make"


@pytest.mark.parametrize("jobs", ["-j1", "-j3"])
def test_lines_that_are_given_the_job_server_run_locally(origin, make, jobs):
    origin.write("tree/Makefile", RECURSIVE)
    origin.write("tree/sub/Makefile", "all:\n\t+echo plus >plus\n")
    origin.write("tree/show", '#!/bin/sh\necho "$MAKEFLAGS|$GNUMAKEFLAGS"\n', 0o755)
    before = len(origin.log())
    job = origin.run(f"mesh build --all-recipes {make} {jobs}", cwd="tree", env={"GNUMAKEFLAGS": "s"})
    # A serial make has no job server to give.
    assert [line["where"] for line in origin.log()[before:]] == ["remote"] * (3 if jobs == "-j1" else 2)
    assert job.stdout == "s|\n"


@pytest.mark.parametrize("make", ["4.4"], indirect=True)
def test_a_fifo_that_the_user_asks_for_is_not_sent(origin, make):
    origin.run("mkdir -p 'a b'")
    origin.run(f"TMPDIR=~/'a b' mesh build --all-recipes {make} -C app --jobserver-style=fifo")
    assert origin.log()[-1]["where"] == "remote"
    assert "fifo" not in origin.path("app/a.txt").read_text()
