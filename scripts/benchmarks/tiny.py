"""A generated project of small C files, where the cost of a task is nearly all overhead."""

from __future__ import annotations

from dataclasses import dataclass

from benchmarks.classroom import UID, sh
from benchmarks.workloads import Workload

HEADERS = 20
MAKEFILE = """\
MAKEFLAGS += -r
all: $(patsubst %.c,%.o,$(sort $(wildcard src/*.c)))
%.o: %.c
\t@$(CC) -O2 -g -Iinclude -c $< -o $@
"""


def header(number: int) -> str:
    return (f"#pragma once\n#include <stdint.h>\n"
            f"static inline uint32_t mix{number}(uint32_t x) {{ return x * {2 * number + 3}u ^ x >> 7; }}\n")


def source(number: int) -> str:
    used = [(number + step) % HEADERS for step in (0, 3, 7)]
    includes = ["<stdio.h>", "<stdlib.h>", "<string.h>", *(f'"mix{n}.h"' for n in used)]
    total = " + ".join(f"mix{n}(strlen(text))" for n in used)
    return ("".join(f"#include {name}\n" for name in includes)
            + f'int task{number}(const char *text) {{ return printf("{number} %u", {total}); }}\n')


@dataclass(frozen=True)
class Tiny(Workload):
    """A file does not depend on how many there are, so a small plain build checks a large one."""

    name: str = "tiny"
    package: str = ""
    configure: str = ""
    build: str = "make -j{jobs} CC='{launcher} gcc'"
    tasks: int = 500

    def prepare(self) -> None:
        sh(f"rm -rf {self.tree}; mkdir -p {self.tree}/src {self.tree}/include")
        (self.tree / "Makefile").write_text(MAKEFILE)
        for number in range(HEADERS):
            (self.tree / f"include/mix{number}.h").write_text(header(number))
        for number in range(self.tasks):
            (self.tree / f"src/task{number:05}.c").write_text(source(number))
        # As old as a real project's files: tools distrust those that have only just been written.
        sh(f"chown -R {UID}:{UID} {self.tree}; find {self.tree} -exec touch -d '1 hour ago' {{}} +")
