"""Changes a project's headers at random between builds, and compares each with a plain build.

Usage: header_churn.py SEED STEPS COMPILER DIR...
The directories take turns. States are drawn from few choices, so that old ones return and are hit.
"""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

NAMES = ["a.h", "b.h", "c.h"]
DIRS = ["first", "second", "spare"]
ONE_SECOND = 1_600_000_000
SOURCE = """#include <a.h>
#if __has_include("b.h")
#include "b.h"
#endif
#if __has_include(<c.h>)
#include <c.h>
#endif
"""
TEXTS = [f"#pragma once\nenum {{ CAT(v, __COUNTER__) = {n} }}; int CAT(w, __COUNTER__) = {n};\n"
         for n in (1, 2)]


def change(rng, root):
    path, other = (root / rng.choice(DIRS) / rng.choice(NAMES) for _ in range(2))
    kind = rng.choice(["edit", "edit", "replace", "remove", "rename", "symlink", "hard link",
                       "swap", "touch"])
    if kind == "edit" and path.exists():  # in place: the same inode, size and second
        with path.open("r+") as file:
            file.write(rng.choice(TEXTS))
        os.utime(path, (ONE_SECOND, ONE_SECOND))
    elif kind in ("edit", "replace"):
        path.unlink(missing_ok=True)
        path.write_text(rng.choice(TEXTS))
        os.utime(path, (ONE_SECOND, ONE_SECOND))
    elif kind == "remove":
        path.unlink(missing_ok=True)
    elif kind == "touch" and path.exists():
        os.utime(path, (ONE_SECOND + 5, ONE_SECOND + 5))
    elif kind == "swap":
        (root / "current").unlink()
        (root / "current").symlink_to(rng.choice(DIRS[1:]))
    elif other != path and other.is_file() and not other.is_symlink():
        path.unlink(missing_ok=True)
        if kind == "rename":
            other.rename(path)
        elif kind == "symlink":
            path.symlink_to(os.path.relpath(other, path.parent))
        else:
            os.link(other, path)
    return f"{kind} {path} {other}"


def reset(root):
    for directory in DIRS:
        shutil.rmtree(root / directory, ignore_errors=True)
        (root / directory).mkdir(parents=True)
    (root / "current").unlink(missing_ok=True)
    (root / "current").symlink_to("second")
    for name, text in (("Makefile", ""), ("second/a.h", TEXTS[0]), ("spare/a.h", TEXTS[1]),
                       ("second/c.h", TEXTS[0]),
                       ("main.c", "#define CAT_(a, b) a##b\n#define CAT(a, b) CAT_(a, b)\n" + SOURCE)):
        (root / name).write_text(text)
        os.utime(root / name, (ONE_SECOND, ONE_SECOND))


def build(root, command, **env):
    outputs = [root / "main.o", root / "main.d"]
    for path in outputs:
        path.unlink(missing_ok=True)
    done = subprocess.run([*command, "-g", "-MD", "-Ifirst", f"-I{root}/current", "-c", "main.c"], cwd=root,
                          capture_output=True, env={**os.environ, "PWD": str(root), **env}, timeout=60)
    return done.returncode, done.stdout, done.stderr, [p.exists() and p.read_bytes() for p in outputs]


def main():
    rng, steps, compiler = random.Random(int(sys.argv[1])), int(sys.argv[2]), sys.argv[3]
    roots = [Path(name).resolve() for name in sys.argv[4:]]
    history = []
    for step in range(steps):
        seed = rng.random()
        for root in roots:
            if step % 4 == 0:
                reset(root)
            else:
                history.append(change(random.Random(seed), root))
        root = roots[step % len(roots)] if step % 4 else rng.choice(roots)
        maps = [f"-ffile-prefix-map={root}=."] if os.environ.get("MESH_REPRODUCIBLE") else []
        if build(root, ["mesh", compiler]) != build(root, [compiler, *maps], SOURCE_DATE_EPOCH="0"):
            sys.exit(f"step {step} in {root} differs from the plain build, after {history[-8:]}")


if __name__ == "__main__":
    main()
