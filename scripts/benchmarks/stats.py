"""How long `mesh stats` takes in a room whose nodes all have long histories."""

from __future__ import annotations

import argparse
import json
import random
import statistics
import struct
import time

from benchmarks.classroom import Classroom
from benchmarks.tools import mesh

PCS, TASKS, RUNS = 30, 100_000, 5
LINGER_SECONDS = 6  # after this the connections are gone, so every run pays for its handshakes


def entry(ended: int, ms: int, amount: int, kind: int) -> bytes:
    """As node/stats/history_record.c writes it."""
    check = 0xcbf29ce484222325
    for word in ended, ms, amount, kind:
        check = (check ^ word) * 0x100000001b3 % 2**64
        check ^= check >> 32
    return struct.pack("<4I", ended, ms, amount, (check << 8 | kind) % 2**32)


def make_history() -> bytes:
    """Tasks spread over the last 20 hours."""
    chance, start = random.Random(1), int(time.time()) - 72_000
    durations = (int(chance.lognormvariate(6, 1)) for _ in range(TASKS))
    return b"".join(entry(start + number * 72_000 // TASKS, ms, ms, chance.randrange(3))
                    for number, ms in enumerate(durations))


def stats(args: argparse.Namespace) -> None:
    history, seconds = make_history(), []
    with Classroom(PCS, link=args.link) as pcs:
        setup = mesh(pcs)
        for pc in pcs:
            (pc.home / "mesh" / f"pc-{pc.name}" / "history-v1").write_bytes(history)
        for _ in range(RUNS):
            time.sleep(LINGER_SECONDS)
            started = time.monotonic()
            status, output = pcs[0].run(f"{setup.launcher} stats --json")
            seconds.append(time.monotonic() - started)
            if status or json.loads(output)["total"]["tasks"] != PCS * TASKS:
                raise SystemExit(f"mesh stats did not count every task:\n{output[-2000:]}")
    row = {"median_seconds": statistics.median(seconds), "slowest_seconds": max(seconds)}
    print(f"mesh stats over {PCS} nodes of {TASKS} tasks: "
          "{median_seconds:.2f} s, and {slowest_seconds:.2f} s at worst".format(**row))
    if args.json:
        args.json.write_text(json.dumps(row))
