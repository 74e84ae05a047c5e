"""Single compiles with unusually large inputs, on a peer and plainly, at full size and at a tenth."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import tools
from benchmarks.classroom import TREES, UID, Classroom, Pc, sh
from benchmarks.latency import timed

ROUNDS = 3
# A file that has just been written is hashed again at every check, and sources seldom are that new.
SETTLING_SECONDS = 2.2


def big_array(tree: Path, megabytes: int) -> str:
    (tree / "a.c").write_text(f"char array[{megabytes} * 1000 * 1000] = {{1}};\n")
    return ""


def many_headers(tree: Path, count: int) -> str:
    (tree / "include").mkdir()
    for number in range(count):
        (tree / f"include/header{number}.h").write_text(f"extern int variable{number};\n")
    (tree / "a.c").write_text("".join(f'#include "header{number}.h"\n' for number in range(count)))
    return "-Iinclude"


def many_dirs(tree: Path, count: int) -> str:
    for number in range(count):
        (tree / f"d{number}").mkdir()
    (tree / "a.c").write_text('#include <stdio.h>\nint main(void) { return puts("hello"); }\n')
    return " ".join(f"-Id{number}" for number in range(count))


@dataclass(frozen=True)
class LargeInput:
    label: str  # follows the size
    size: int
    write: Callable[[Path, int], str]  # returns the compile's options


INPUTS = (LargeInput("MB array, nearly all zeros", 200, big_array),
          LargeInput("one-line headers", 20_000, many_headers),
          LargeInput("empty -I directories", 5_000, many_dirs))


def compile_once(pc: Pc, tree: Path, prefix: str, idle: float) -> float:
    (tree / "a.o").unlink(missing_ok=True)
    return timed(pc, f"cd {tree} && . ./options && {prefix} gcc $options -c a.c") - idle


def run_round(pc: Pc, tree: Path, env: str) -> list[float]:
    """Seconds for the plain compile, the first on a peer and the second."""
    log = pc.home / "compiles.jsonl"
    log.unlink(missing_ok=True)
    idle = statistics.median(timed(pc, "true") for _ in range(3))
    plain = statistics.median(compile_once(pc, tree, "", idle) for _ in range(3))
    wanted = (tree / "a.o").read_bytes()
    times = [plain]
    for _ in range(2):
        times.append(compile_once(pc, tree, f"MESH_LOG={log} {env} {tools.MESH}", idle))
        if (tree / "a.o").read_bytes() != wanted:
            raise SystemExit(f"{tree}/a.o differs from the plain compile's")
    if json.loads(log.read_text().splitlines()[0])["where"] != "remote":
        raise SystemExit(f"it did not run on the peer: {log.read_text()}")
    return times


def measure(kind: LargeInput, size: int, env: str) -> dict[str, object]:
    """Each round has fresh nodes, which have compiled one small file."""
    rounds = []
    tree = TREES / "large-input"
    sh(f"rm -rf {tree}; mkdir -p {tree}")
    (tree / "options").write_text(f"options='{kind.write(tree, size)}'\n")
    sh(f"chown -R {UID}:{UID} {tree}")
    time.sleep(SETTLING_SECONDS)
    for _ in range(ROUNDS):
        with Classroom(2, None, "1gbit") as pcs:
            tools.mesh0(pcs)
            timed(pcs[0], f"cd && echo 'int x;' >small.c && {env} {tools.MESH} gcc -c small.c")
            rounds.append(run_round(pcs[0], tree, env))
    sh(f"rm -r {tree}")
    plain = statistics.median(times[0] for times in rounds)
    first, second = (statistics.median(times[at] / times[0] for times in rounds) for at in (1, 2))
    print(f"{f'{size:,} {kind.label}':34} {plain:7.3f} {first:9.1f}x {second:9.1f}x", flush=True)
    return {"input": kind.label, "size": size, "plain": plain, "first": first, "second": second}


def large_inputs(args: argparse.Namespace) -> None:
    print(f"{f'medians of {ROUNDS}':34} plain s  on a peer   and again")
    rows = [measure(kind, size, args.env) for kind in INPUTS for size in (kind.size // 10, kind.size)]
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
