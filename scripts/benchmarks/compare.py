"""Builds a workload plainly, then in each scenario, and prints a row for each build."""

from __future__ import annotations

import argparse
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.classroom import BASE, Classroom, Pc
from benchmarks.tools import TOOLS, Setup
from benchmarks.metrics import Compiles, Timeline, node_cpu_seconds, node_peak_mb
from benchmarks.calibrate import Calibration
from benchmarks.scenario import Scenario
from benchmarks.tiny import Tiny
from benchmarks.workloads import WORKLOADS, Workload

PLAIN_VERSION = 1
MOST_PLAIN_TINY_TASKS = 100
# key in a row, heading, format
COLUMNS = [("run", "run", "{}"), ("wall", "wall s", "{:.1f}"), ("drift", "drift", "{:.2f}"),
           ("speedup", "speed-up", "{:.2f}x"), ("origin", "origin CPU", "{:.1%}"),
           ("total", "total CPU", "{:.0%}"), ("wire_mb", "wire MB", "{:.1f}"), ("sent_mb", "tx MB", "{:.1f}"),
           ("received_mb", "rx MB", "{:.1f}"), ("peak_mb", "peak MB", "{:.0f}"),
           ("node_cpu", "node s", "{:.2f}"), ("local", "local", "{}"), ("matches", "identical", "{}")]
PER_TASK_COLUMNS = [("node_ms", "node ms/task", "{:.2f}"), ("origin_ms", "origin ms/task", "{:.2f}")]

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    wall: float
    origin_cpu: float
    total_cpu: float
    sent_mb: float
    received_mb: float
    sample_cpu: float
    local: int | None
    node_cpu: float | None


@dataclass(frozen=True)
class Plain:
    cpu: float
    sample_cpu: float
    objects: dict[str, str]


def build(pcs: list[Pc], work: Workload, setup: Setup, env: str = "",
          timeline: Timeline | None = None) -> Run:
    work.prepare()
    command = work.build_command(pcs[0], setup, env)
    cpu, wire = [pc.cpu_seconds() for pc in pcs], pcs[0].wire_bytes()
    node_before = node_cpu_seconds(setup.nodes[0]) if setup.nodes else 0
    with Compiles(pcs[0]) as compiles, Calibration() as calibration, timeline or nullcontext():
        started = time.monotonic()
        status, output = pcs[0].run(f"cd {work.tree} && {command}")
        wall = time.monotonic() - started
        used = [pc.cpu_seconds() - before for pc, before in zip(pcs, cpu)]
        node_cpu = node_cpu_seconds(setup.nodes[0]) - node_before if setup.nodes else None
    if status:
        raise SystemExit(f"{output[-2000:]}\nthe build failed with {setup.launcher}")
    sent, received = ((after - before) / 1e6 for after, before in zip(pcs[0].wire_bytes(), wire))
    local = compiles.count if setup.nodes else None  # other tools start cc1 locally to preprocess
    return Run(wall, used[0], sum(used), sent, received, calibration.seconds, local, node_cpu)


def plain_build(work: Workload, reuse: bool) -> Plain:
    saved = BASE / "plain" / f"{work.name}.json"
    identity = [PLAIN_VERSION, repr(work)]
    if reuse:
        try:
            last = json.loads(saved.read_text())
            if last["identity"] == identity:
                return Plain(last["cpu"], last["sample_cpu"], last["objects"])
        except (OSError, ValueError, KeyError, TypeError):
            pass
        print("no earlier plain build to reuse: making one", flush=True)
    with Classroom(1) as pcs:
        run = build(pcs, work, Setup("env", 2))
    plain = Plain(run.total_cpu, run.sample_cpu, work.objects())
    saved.parent.mkdir(exist_ok=True)
    saved.write_text(json.dumps({"identity": identity, **asdict(plain)}))
    return plain


def figures(scenario: Scenario, work: Workload, run: Run, plain: Plain) -> Row:
    tasks = work.tasks if isinstance(work, Tiny) else len(plain.objects)
    drift = run.sample_cpu / plain.sample_cpu
    needed = plain.cpu * drift * tasks / len(plain.objects)
    identical = len(plain.objects.items() & work.objects().items())
    return {**asdict(run), "scenario": scenario.label, "tool": scenario.tool, "drift": drift,
            "speedup": needed / (scenario.quota or 1) / run.wall, "origin": run.origin_cpu / needed,
            "total": run.total_cpu / needed, "wire_mb": run.sent_mb + run.received_mb,
            "identical": identical, "objects": len(plain.objects),
            "matches": f"{identical}/{len(plain.objects)}",
            "node_ms": None if run.node_cpu is None else 1000 * run.node_cpu / drift / tasks,
            "origin_ms": 1000 * run.origin_cpu / drift / tasks}


def peak_mb(pcs: list[Pc], setup: Setup) -> float | None:
    peaks = [node_peak_mb(pid) for pid in setup.nodes]
    for pc, peak in zip(pcs, peaks):
        if peak is None:
            print(f"the node of {pc.name} died:\n{pc.log.read_text(errors='replace')[-500:]}", flush=True)
    return max(filter(None, peaks), default=None)


def keep_logs(pcs: list[Pc], directory: Path) -> None:
    for pc in pcs:
        if pc.log.exists():
            shutil.copy(pc.log, directory / f"{pc.name}.log")
    for log in pcs[0].home.glob("run*.jsonl"):
        shutil.copy(log, directory)


def play(scenario: Scenario, work: Workload, plain: Plain, args: argparse.Namespace,
         directory: Path | None) -> Iterator[tuple[Row, Timeline | None]]:
    with Classroom(scenario.pcs, scenario.quota, scenario.link) as pcs:
        try:
            scenario.furnish(pcs)
            for pc in pcs if args.debug else ():
                pc.env["MESH_DEBUG"] = "1"
            setup = TOOLS[scenario.tool](pcs)
            setup = replace(setup, jobs=scenario.jobs or setup.jobs)
            pcs[0].env.pop("MESH_DEBUG", None)
            for number in range(1, scenario.runs + 1):
                log = f"MESH_LOG={pcs[0].home}/run{number}.jsonl" if directory else ""
                timeline = Timeline(pcs) if directory else None
                run = build(pcs, work, setup, f"MESH_CACHE=off {log} {args.env}", timeline)
                if directory and timeline:
                    (directory / f"run{number}-cpu.tsv").write_text(timeline.table())
                row = figures(scenario, work, run, plain)
                yield {**row, "run": number, "peak_mb": peak_mb(pcs, setup)}, timeline
        finally:
            if directory:
                keep_logs(pcs, directory)


def compare(scenarios: list[Scenario], args: argparse.Namespace) -> None:
    tiny = args.workload == "tiny"
    fewest = min(MOST_PLAIN_TINY_TASKS, *(scenario.tasks for scenario in scenarios))
    work = Tiny(tasks=fewest) if tiny else WORKLOADS[args.workload]
    plain = plain_build(work, args.reuse_plain)
    columns = COLUMNS + PER_TASK_COLUMNS if tiny else COLUMNS
    width = max(len("scenario"), *(len(scenario.label) for scenario in scenarios))
    print(f"{work.name}: {len(plain.objects)} objects, {plain.cpu:.1f} CPU s plain")
    print("scenario".ljust(width), *(heading for _, heading, _ in columns), sep="  ", flush=True)
    rows = []
    for position, scenario in enumerate(scenarios, 1):
        directory = args.keep / f"{position}-{scenario.label}" if args.keep else None
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
        sized = Tiny(tasks=scenario.tasks) if tiny else work
        for row, timeline in play(scenario, sized, plain, args, directory):
            cells = (("-" if row[key] is None else form.format(row[key])).rjust(len(heading))
                     for key, heading, form in columns)
            print(scenario.label.ljust(width), *cells, sep="  ", flush=True)
            if timeline:
                print(timeline.picture(), flush=True)
            rows.append(row)
            if args.json:
                args.json.write_text(json.dumps(rows, indent=1))
