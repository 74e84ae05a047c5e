#!/usr/bin/env python3
"""A RUSTC_WRAPPER that runs each crate as on a PC of its own, and appends its times to $RUSTC_TIMES.

Such a PC is a new cgroup below $RUSTC_CGROUP, with $RUSTC_QUOTA: a period and a quota in microseconds.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def values(command: list[str], option: str) -> list[str]:
    return [value for name, value in zip(command, command[1:]) if name == option]


def make_cgroup() -> Path:
    group = Path(os.environ["RUSTC_CGROUP"], str(os.getpid()))
    group.mkdir()
    for name, value in zip(("period", "quota"), os.environ["RUSTC_QUOTA"].split()):
        (group / f"cpu.cfs_{name}_us").write_text(value)
    return group


def main(command: list[str]) -> int:
    suffixes = [value.partition("=")[2] for value in values(command, "-C")
                if value.startswith("extra-filename=")]
    if not suffixes:  # a query of cargo's, or a build script's probe
        os.execvp(command[0], command)
    group, started = make_cgroup(), time.monotonic()
    rustc = subprocess.Popen(command, stderr=subprocess.PIPE, close_fds=False,
                             preexec_fn=lambda: (group / "cgroup.procs").write_text("0"))
    assert rustc.stderr
    to_metadata = None
    for line in rustc.stderr:
        if b'"emit":"metadata"' in line:
            to_metadata = time.monotonic() - started
        os.write(2, line)
    status = rustc.wait()
    with open(os.environ["RUSTC_TIMES"], "a") as times:
        print(json.dumps({
            "name": values(command, "--crate-name")[0] + suffixes[0],
            "package": os.environ["CARGO_MANIFEST_DIR"],
            "externs": [Path(value).name for value in values(command, "--extern") if "=" in value],
            "to_metadata": to_metadata, "in_all": time.monotonic() - started}), file=times)
    group.rmdir()
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
