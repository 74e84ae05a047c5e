"""Students build their own copies of libavformat one after another, with MESH_REPRODUCIBLE=1."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import signal
import time
from pathlib import Path

from benchmarks.classroom import BASE, UID, Classroom, Pc, sh
from benchmarks.tools import mesh
from benchmarks.workloads import WORKLOADS

WORK = WORKLOADS["avformat"]
PCS = 5
CHECKED_OBJECTS = 12


def digests(objects: list[Path]) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in objects]


def run(pc: Pc, command: str) -> None:
    status, output = pc.run(command)
    if status:
        raise SystemExit(f"{output[-2000:]}\nfailed: {command}")


def build_copy(pc: Pc, launcher: str, who: str, build_id: int, env: str) -> dict[str, object]:
    """Some of the objects are made again plainly, and compared."""
    tree, log = pc.home / f"work-of-{pc.name}" / ("f" * build_id), pc.home / "compiles.jsonl"
    sh(f"mkdir -p {tree} && tar -xf {BASE}/pristine/{WORK.name}.tar -C {tree} && chown -R {UID}:{UID} {tree}")
    make = f"make -j{16 * PCS} ECFLAGS=-DBUILD_ID={build_id}"
    cpu, started = pc.cpu_seconds(), time.monotonic()
    run(pc, f"cd {tree} && MESH_REPRODUCIBLE=1 MESH_LOG={log} {env} {make} CC='{launcher} gcc' "
            "libavformat/libavformat.a")
    wall, cpu = time.monotonic() - started, pc.cpu_seconds() - cpu
    places = [json.loads(line)["where"] for line in log.read_text().splitlines()]

    objects = sorted(tree.rglob("*.o"))
    sample = objects[::len(objects) // CHECKED_OBJECTS]
    made = digests(sample)
    names = " ".join(str(path.relative_to(tree)) for path in sample)
    run(pc, f"cd {tree} && rm {names} && "
            f"SOURCE_DATE_EPOCH=0 {make} CC='gcc -ffile-prefix-map={tree}=.' {names}")
    same = sum(ours == plain for ours, plain in zip(made, digests(sample)))
    print(f"{who:44}{wall:7.1f}{cpu:14.1f}{places.count('cache'):8}/{len(places)}{same:8}/{len(sample)}",
          flush=True)
    return {"who": who, "wall": wall, "cpu": cpu, "cached": places.count("cache"), "compiles": len(places)}


def shared_cache(args: argparse.Namespace) -> None:
    WORK.prepare()
    with Classroom(PCS, link=args.link) as pcs:
        if args.delay:
            pcs[0].delay(args.delay)
        setup = mesh(pcs)
        print(f"{'':44} wall s  origin CPU s  from cache  identical", flush=True)
        rows = [build_copy(pcs[0], setup.launcher, "the first", 1, args.env),
                build_copy(pcs[1], setup.launcher, "another PC and directory", 1, args.env),
                build_copy(pcs[2], setup.launcher, "with another -DBUILD_ID", 22, args.env)]
        os.kill(setup.nodes[0], signal.SIGKILL)
        rows.append(build_copy(pcs[3], setup.launcher, "with a third, the first PC off", 33, args.env))
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
