"""What mesh adds where commands run one at a time: configuring, and rebuilding one file."""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.classroom import TREES, UID, Classroom, Pc, sh
from benchmarks.tools import build, mesh
from benchmarks.workloads import FFMPEG, WORKLOADS, source_file

PCS = 3
MOST_PAIRS = 20
EDITED = "libavformat/utils"
HEADING = f"{'medians':20} pairs  plain s  mesh s   ratio  range"


@dataclass(frozen=True)
class Chore:
    name: str
    package: str
    command: str  # with {cc}
    seconds: float  # no further pair of runs starts if it would end later than this


# The edit needs the tree that the chore before it has configured.
CHORES = (
    Chore("configure, FFmpeg", "ffmpeg", FFMPEG + " --cc='{cc}'", 36),
    Chore("edit one file", "ffmpeg", f"touch {EDITED}.c && make CC='{{cc}}' {EDITED}.o", 6),
    Chore("configure, Autoconf", "libogg", "./configure CC='{cc}'", 9),
)


def scratch(pc: Pc) -> Path:
    """Among the trees, which only the origin sees."""
    return TREES / f"scratch-{pc.netns}"


def timed(pc: Pc, command: str) -> float:
    started = time.monotonic()
    status, output = pc.run(command, timeout=300)
    if status:
        raise SystemExit(f"{output[-2000:]}\nfailed: {command}")
    return time.monotonic() - started


def alternate(pc: Pc, plain: str, wrapped: str, seconds: float) -> list[tuple[float, float]]:
    """Pairs of times. The two take turns to go first, so that drift favours neither."""
    pairs: list[tuple[float, float]] = []
    while len(pairs) < MOST_PAIRS:
        order = (wrapped, plain) if len(pairs) % 2 else (plain, wrapped)
        times = {command: timed(pc, command) for command in order}
        pairs.append((times[plain], times[wrapped]))
        if sum(sum(pair) for pair in pairs) + sum(pairs[-1]) > seconds:
            break
    return pairs


def measure(pc: Pc, launcher: str, env: str, chore: Chore) -> dict[str, object]:
    tree = scratch(pc) / chore.package
    if not tree.exists():
        sh(f"mkdir -p {tree} && tar -xf {source_file(chore.package)} -C {tree} --strip-components=1 && "
           f"chown -R {UID}:{UID} {tree}")
    plain, wrapped = (f"cd {tree} && export MESH_CACHE=off {env} && {chore.command.format(cc=cc)}"
                      for cc in ("gcc", f"{launcher} gcc"))
    return report(chore.name, alternate(pc, plain, wrapped, chore.seconds))


def report(name: str, pairs: list[tuple[float, float]]) -> dict[str, object]:
    ratios = [with_mesh / without for without, with_mesh in pairs]
    without, with_mesh = map(statistics.median, zip(*pairs))
    print(f"{name:20}{len(pairs):6}{without:9.3f}{with_mesh:8.3f}{statistics.median(ratios):7.2f}x"
          f"  {min(ratios):.2f} to {max(ratios):.2f}", flush=True)
    return {"chore": name, "pairs": pairs, "ratio": statistics.median(ratios)}


def latency(args: argparse.Namespace) -> None:
    with Classroom(PCS, link=args.link) as pcs:
        if args.delay:
            pcs[0].delay(args.delay)
        launcher = mesh(pcs).launcher
        print(HEADING, flush=True)
        try:
            rows = [measure(pcs[0], launcher, args.env, chore) for chore in CHORES]
        finally:
            shutil.rmtree(scratch(pcs[0]), ignore_errors=True)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))


def rebuild(args: argparse.Namespace) -> None:
    """`mesh build make` against `make` in a tree that is built, on the usual nine PCs."""
    work = WORKLOADS["avformat"]
    work.prepare()
    chores = (("nothing to do", "true", 30), ("edit one file", f"touch {EDITED}.c", 70))
    goal = "libavformat/libavformat.a"
    with Classroom(9, 0.2, args.link) as pcs:
        start, prefix = f"cd {work.tree} && export MESH_CACHE=off {args.env}", build(pcs).prefix
        timed(pcs[0], f"{start} && {prefix} make {goal}")
        print(HEADING, flush=True)
        rows = [report(name, alternate(pcs[0], f"{start} && {edit} && make {goal}",
                                       f"{start} && {edit} && {prefix} make {goal}", seconds))
                for name, edit, seconds in chores]
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
