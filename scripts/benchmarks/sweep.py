"""A parameter sweep: Python jobs under `mesh run`, each writing its own file beside the script."""

from __future__ import annotations

import argparse
import json
import re
import time
from collections import Counter

from benchmarks.classroom import TREES, UID, Classroom, Pc, sh
from benchmarks.tools import mesh0

JOBS = 64
PLAIN_JOBS = 2
LENDERS = 8
SHARE = 0.2
TREE = TREES / "sweep"
# About six seconds on such a PC.
SCRIPT = """import json, random, sys, time

started = time.process_time()
random.seed(int(sys.argv[1]))
position = furthest = 0.0
for _ in range(4_000_000):
    position += random.random() - 0.5
    furthest = max(furthest, abs(position))
with open(f"result-{sys.argv[1]}.json", "w") as result:
    json.dump({"position": position, "furthest": furthest}, result)
print("computed", time.process_time() - started)
"""


def run(pc: Pc, jobs: int, at_once: int, launcher: str = "") -> tuple[float, float, dict[str, str]]:
    """The wall time, the CPU time of the jobs' own computing, and the results."""
    sh(f"rm -rf {TREE}; mkdir -p {TREE}")
    (TREE / "sim.py").write_text(SCRIPT)
    sh(f"chown -R {UID}:{UID} {TREE}")
    started = time.monotonic()
    status, output = pc.run(f"cd {TREE} && seq {jobs} | xargs -n1 -P{at_once} {launcher} python3 sim.py")
    wall = time.monotonic() - started
    results = {path.name: path.read_text() for path in TREE.glob("result-*.json")}
    if status or len(results) != jobs:
        raise SystemExit(f"{output[-2000:]}\nthe sweep failed, with {len(results)} of {jobs} results")
    return wall, sum(map(float, re.findall(r"computed ([0-9.]+)", output))), results


def sweep(args: argparse.Namespace) -> None:
    with Classroom(1 + LENDERS, SHARE, args.link) as pcs:
        origin, log = pcs[0], pcs[0].home / "sweep.jsonl"
        if args.delay:
            origin.delay(args.delay)
        _, _, plain = run(origin, PLAIN_JOBS, 1)
        launcher = f"env MESH_LOG={log} {args.env} {mesh0(pcs).launcher} run"
        wall, computed, results = run(origin, JOBS, args.jobs or 2 * LENDERS, launcher)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    reasons = Counter(line["reason"] for line in lines if line["where"] != "remote")
    # The jobs time themselves, since this machine's speed drifts more than mesh costs.
    job_seconds = computed / JOBS / SHARE
    speedup = JOBS * job_seconds / wall
    row = {"job_seconds": job_seconds, "wall": wall, "speedup": speedup,
           "of_ideal": speedup / LENDERS, "remote": sum(line["where"] == "remote" for line in lines),
           "identical": len(plain.items() & results.items()), "reasons": reasons}
    print(f"{JOBS} jobs of {job_seconds:.1f} s on {LENDERS} lenders of {SHARE} core, {args.link}")
    print("wall s  speed-up  of ideal  remote  identical")
    print(f"{wall:6.1f}{speedup:9.2f}x{row['of_ideal']:10.0%}{row['remote']:5}/{JOBS}"
          f"{row['identical']:9}/{PLAIN_JOBS}")
    for reason, count in reasons.most_common(5):
        print(f"{count:6} local: {reason}")
    if args.json:
        args.json.write_text(json.dumps(row, indent=1))
