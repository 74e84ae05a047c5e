"""Measurements taken from outside the PCs, at no cost to their quotas."""

from __future__ import annotations

import ctypes
import math
import os
import struct
import threading
import time
from pathlib import Path

from benchmarks.classroom import Pc

FAN_UNLIMITED_QUEUE, FAN_NONBLOCK, FAN_CLOEXEC = 0x10, 0x2, 0x1
FAN_MARK_ADD, FAN_MARK_MOUNT, FAN_OPEN_EXEC = 0x1, 0x10, 0x1000
FAN_EVENT = struct.Struct("=16xi4x")  # struct fanotify_event_metadata, of which only `fd` matters
TIMELINE_WIDTH = 100


def node_cpu_seconds(pid: int) -> float:
    """Of all its threads, without its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def node_peak_mb(pid: int) -> float | None:
    """None if the node has died."""
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(peak.split()[0]) * 1024 / 1e6 if peak else None


class Compiles:
    """Counts the starts of a PC's own cc1, cc1plus and f951; `count` is None if the kernel cannot.

    MESH_LOG would tell too, but it costs the wrapper a fork for each command.
    """

    def __init__(self, pc: Pc) -> None:
        self.directory = f"/proc/{pc.holder.pid}/root/usr/lib".encode()
        self.count: int | None = None

    def __enter__(self) -> Compiles:
        libc = ctypes.CDLL(None)
        self.events = libc.fanotify_init(FAN_UNLIMITED_QUEUE | FAN_NONBLOCK | FAN_CLOEXEC, os.O_RDONLY)
        self.watching = self.events >= 0 and not libc.fanotify_mark(
            self.events, FAN_MARK_ADD | FAN_MARK_MOUNT, ctypes.c_uint64(FAN_OPEN_EXEC), -1, self.directory)
        return self

    def started_programs(self) -> list[str]:
        names = []
        try:
            while True:
                for (file,) in FAN_EVENT.iter_unpack(os.read(self.events, 100 * FAN_EVENT.size)):
                    names.append(Path(os.readlink(f"/proc/self/fd/{file}")).name)
                    os.close(file)
        except BlockingIOError:
            return names

    def __exit__(self, *_: object) -> None:
        if self.watching:
            self.count = sum(name in ("cc1", "cc1plus", "f951") for name in self.started_programs())
        if self.events >= 0:
            os.close(self.events)


class Timeline:
    """While open, samples the CPU time of every PC each second."""

    def __init__(self, pcs: list[Pc]) -> None:
        self.pcs = pcs
        self.samples: list[tuple[float, list[float]]] = []
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.keep_sampling)

    def __enter__(self) -> Timeline:
        self.sample()
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.join()
        self.sample()

    def sample(self) -> None:
        self.samples.append((time.monotonic(), [pc.cpu_seconds() for pc in self.pcs]))

    def keep_sampling(self) -> None:
        while not self.done.wait(1):
            self.sample()

    def use(self, index: int, step: int) -> list[float]:
        """The part of its quota that one PC used in every `step` seconds."""
        samples = [*self.samples[:-1:step], self.samples[-1]]
        return [(after[index] - before[index]) / (end - start) / (self.pcs[index].share or 1)
                for (start, before), (end, after) in zip(samples, samples[1:])]

    def table(self) -> str:
        lines = [["seconds", *(pc.name for pc in self.pcs)]]
        columns = [self.use(index, 1) for index in range(len(self.pcs))]
        for (moment, _), *used in zip(self.samples[1:], *columns):
            lines.append([f"{value:.2f}" for value in (moment - self.samples[0][0], *used)])
        return "".join("\t".join(line) + "\n" for line in lines)

    def picture(self) -> str:
        step = math.ceil((len(self.samples) - 1) / TIMELINE_WIDTH)
        lines = [f"  tenths of each PC's quota in use, a digit per {step} s"]
        for index, pc in enumerate(self.pcs):
            digits = "".join(str(min(9, int(10 * used))) for used in self.use(index, step))
            lines.append(f"  {pc.name:6}{digits}  {self.use(index, len(self.samples))[0]:4.0%}")
        return "\n".join(lines)
