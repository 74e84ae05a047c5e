"""Long trials of faults in emulated rooms, outside CI. docs/performance.md has the figures."""

import argparse
import os
import sys
from pathlib import Path

import soak_builds
import soak_measures
from emulation import IS_ROOT


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parts = parser.add_subparsers(required=True)

    def add(name, function):
        part = parts.add_parser(name, help=function.__doc__, description=function.__doc__)
        part.set_defaults(run=function)
        return part

    builds = add("builds", soak_builds.soak)
    builds.add_argument("--builds", type=int, default=200)
    builds.add_argument("--rooms", type=int, default=8, help="how many run side by side")
    builds.add_argument("--seed", type=int, default=1)
    builds.add_argument("--fault", action="append", choices=soak_builds.FAULTS, help="only these")
    builds.add_argument("--logs", type=Path, metavar="DIR", help="keep the nodes' logs")
    add("losses", soak_measures.losses)
    add("shares", soak_measures.shares)
    add("leaks", soak_measures.leaks).add_argument("--tasks", type=int, default=20000)
    options = parser.parse_args()
    options.binary = Path(os.environ.get("MESH_BIN", Path(__file__).parents[2] / "build/mesh"))
    if not options.binary.is_file():
        sys.exit(f"{options.binary} does not exist: build it, or set MESH_BIN")
    if not IS_ROOT:
        sys.exit("the soak needs root")
    passed = options.run(options)
    print("passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
