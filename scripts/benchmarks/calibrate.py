"""How fast the machine is right now. A shared machine drifts by up to 2x between runs."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import threading
from pathlib import Path

HEADERS = ("stdio", "stdlib", "string", "math", "time")
SOURCE = "".join(f"#include <{name}.h>\n" for name in HEADERS) + "".join(
    f"int f{n}(int *a, int n) {{ int s = {n}; while (n--) s += a[n] * (s ^ {n}) / (n | 1); return s; }}\n"
    for n in range(12))


class Calibration:
    """While open, compiles one fixed file every second; `seconds` is its mean CPU time."""

    def __enter__(self) -> Calibration:
        self.samples: list[float] = []
        self.done = threading.Event()
        self.directory = tempfile.TemporaryDirectory(prefix="calibration")
        Path(self.directory.name, "sample.c").write_text(SOURCE)
        self.thread = threading.Thread(target=self.sample)
        self.thread.start()
        return self

    def sample(self) -> None:
        while True:
            compiler = subprocess.Popen(["gcc", "-O2", "-g", "-c", "sample.c"], cwd=self.directory.name)
            _, compiler.returncode, usage = os.wait4(compiler.pid, 0)
            self.samples.append(usage.ru_utime + usage.ru_stime)
            if self.done.wait(1):
                return

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.join()
        self.directory.cleanup()
        self.seconds = statistics.mean(self.samples)
