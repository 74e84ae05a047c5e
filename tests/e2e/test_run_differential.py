"""Random programs give the same output, status and files through a peer as plainly.

    MESH_SEEDS=20000 pytest -s test_run_differential.py -k random                  # a long run
    MESH_FIRST_SEED=123 MESH_SEEDS=1 pytest test_run_differential.py -k random     # one seed again

Programs follow each other in the same directory, so a stale file shows only with the seeds before it.
"""

import json
import os
import shlex
import warnings
from pathlib import Path

import pytest

from differential import MOST_TIMEOUTS, TIMEOUT_SECONDS, WORKERS

FIRST_SEED = int(os.environ.get("MESH_FIRST_SEED", 1))
SEEDS = int(os.environ.get("MESH_SEEDS", 600))
LEAST_SHARE = 0.6  # that must run remotely
LEAST_SAMPLE = 100  # in which that share means something


@pytest.fixture(scope="module")
def origin(module_room):
    pc = module_room.mesh(0, WORKERS)[0]
    for name in ("differential.py", "random_programs.py", "fakes/operations.c"):
        pc.write(f"tools/{Path(name).name}", (Path(__file__).parent / name).read_text())
    pc.run("mkdir bin && gcc -O1 -D_GNU_SOURCE operations.c -o bin/operations", cwd="tools")
    return pc


def compare(pc, wrapper, first, count):
    job = pc.run(f"cd $(mktemp -d runXXXX) && exec /usr/bin/python3 ~/tools/differential.py "
                 f"~/tools/bin/operations {first} {count} {wrapper}",
                 timeout=(MOST_TIMEOUTS + 2) * TIMEOUT_SECONDS + count / 5)
    return json.loads(job.stdout)


def summary(report):
    differing = sum(map(len, report["kinds"].values()))
    kinds = sorted(report["kinds"].items(), key=lambda item: -len(item[1]))
    return "\n".join([
        f"{report['ran']} programs from seed {FIRST_SEED}: {report['remote']} ran remotely",
        *(f"{count:7} local: {reason}" for reason, count in report["reasons"][:15]),
        f"{differing} differ",
        *(f"{len(seeds):7} {kind}, as in seeds {seeds[:5]}" for kind, seeds in kinds)])


def test_random_programs_end_as_they_do_plainly(origin):
    report = compare(origin, "mesh run --", FIRST_SEED, SEEDS)
    if not report["has_xattrs"]:
        warnings.warn("extended attributes were skipped: this kernel's tmpfs has none")
    if report["failures"]:
        pytest.fail("\n\n".join([*report["failures"], summary(report)]), pytrace=False)
    print(summary(report))
    assert report["ran"] == SEEDS
    assert SEEDS < LEAST_SAMPLE or report["remote"] >= LEAST_SHARE * SEEDS, summary(report)


@pytest.mark.parametrize("seed", [4115, 5142, 5638, 5714, 5757, 7923, 8297, 9938, 12988, 13671, 15707, 16174])
def test_programs_that_once_differed(origin, seed):
    assert not compare(origin, "mesh run --", seed, 1)["failures"]


@pytest.mark.parametrize("fault, kind", [
    ("status=42", "status"),
    ("cp -a ../tree ../copy && chmod -R u+rwx ../tree && rm -r ../tree && mv ../copy ../tree", "identity"),
    ("touch -c c", "mtime"),
    ("cat >/dev/null", "input left"),
])
def test_the_comparison_notices_a_fault(origin, fault, kind):
    script = f'"$@"; status=$?; {{ {fault}; }} 2>/dev/null; exit $status'
    kinds = compare(origin, f"bash -c {shlex.quote(script)} bash", 1, 20)["kinds"]
    assert kind in kinds
