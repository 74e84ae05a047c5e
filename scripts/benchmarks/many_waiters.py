"""What a waiting task costs the origin, with as many at once as `make -j10000` starts."""

from __future__ import annotations

import argparse
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.classroom import TREES, UID, Classroom, Pc, sh
from benchmarks.tools import mesh0

TASKS = 10_000
TREE = TREES / "many_waiters"
MAKEFILE = "all: $(patsubst %.s,%.o,$(wildcard *.s))\n%.o: %.s\n\t@$(CC) -c $< -o $@\n"
PATIENCE_SECONDS = 600


def prepare() -> None:
    sh(f"rm -rf {TREE}; mkdir -p {TREE}")
    (TREE / "Makefile").write_text(MAKEFILE)
    for number in range(TASKS + TASKS // 20):  # some end while make is still starting the rest
        (TREE / f"t{number}.s").write_text(f"t{number}:\n")
    sh(f"chown -R {UID}:{UID} {TREE}")


def private_kb(pid: int) -> int:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return sum(map(int, re.findall(r"Private_\w+: +(\d+)", text)))
    return 0


def await_wrappers(origin: Pc, before: set[int]) -> list[int]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(pids := [pid for pid in origin.pids() if pid not in before]) < TASKS:
        if time.monotonic() > deadline:
            raise SystemExit(f"only {len(pids)} tasks were waiting after {PATIENCE_SECONDS} s")
        time.sleep(0.5)
    return pids


def follow_make(pid: int) -> float:
    """Its own CPU time, which grows with the number of its children, once it has ended."""
    deadline = time.monotonic() + 2 * PATIENCE_SECONDS
    while time.monotonic() < deadline:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        if fields[0] == "Z":
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        time.sleep(0.5)
    raise SystemExit("the build does not end")


def many_waiters(args: argparse.Namespace) -> None:
    prepare()
    make = f"cd {TREE} && exec env {args.env} make -r -j{TASKS}"
    with Classroom(3, link=args.link) as pcs:
        origin, count = pcs[0], len(list(TREE.glob("*.s")))
        setup = mesh0(pcs)
        for lender in pcs[1:]:
            lender.set_share(0.02)
        before, node_kb, cpu = set(origin.pids()), private_kb(setup.nodes[0]), origin.cpu_seconds()
        build = origin.start(f"{make} CC='{setup.launcher} gcc'")
        wrappers = sorted(await_wrappers(origin, before))[TASKS // 4::TASKS // 100]
        row = {"wrapper_kb": max(map(private_kb, wrappers)),
               "node_kb": (private_kb(setup.nodes[0]) - node_kb) / TASKS}
        for lender in pcs[1:]:
            lender.set_share(None)
        own_cpu = follow_make(build.pid)
        if build.wait() or len(list(TREE.glob("*.o"))) != count:
            raise SystemExit(f"the build failed:\n{origin.log.read_text()[-2000:]}")
        row["origin_ms"] = 1000 * (origin.cpu_seconds() - cpu - own_cpu) / count
    print("a waiting task: {wrapper_kb} kB in its wrapper, {node_kb:.1f} kB in the node; "
          "{origin_ms:.2f} ms of the origin's CPU beyond make's own".format(**row))
    if args.json:
        args.json.write_text(json.dumps(row))
