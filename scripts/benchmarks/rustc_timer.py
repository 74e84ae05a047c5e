#!/usr/bin/env python3
"""A RUSTC_WRAPPER that appends each crate's processor time and dependencies to $RUSTC_TIMES."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path


def cpu_seconds_so_far(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def values(command: list[str], option: str) -> list[str]:
    return [value for name, value in zip(command, command[1:]) if name == option]


def main(command: list[str]) -> int:
    suffixes = [value.partition("=")[2] for value in values(command, "-C")
                if value.startswith("extra-filename=")]
    if not suffixes:  # a query of cargo's, or a build script's probe
        os.execvp(command[0], command)
    rustc = subprocess.Popen(command, stderr=subprocess.PIPE, close_fds=False)
    assert rustc.stderr
    to_metadata = None
    for line in rustc.stderr:
        if b'"emit":"metadata"' in line:
            to_metadata = cpu_seconds_so_far(rustc.pid)
        os.write(2, line)
    _, status, usage = os.wait4(rustc.pid, 0)
    with open(os.environ["RUSTC_TIMES"], "a") as times:
        print(json.dumps({
            "name": values(command, "--crate-name")[0] + suffixes[0],
            "package": os.environ["CARGO_MANIFEST_DIR"],
            "externs": [Path(value).name for value in values(command, "--extern") if "=" in value],
            "to_metadata": to_metadata, "in_all": usage.ru_utime + usage.ru_stime}), file=times)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
