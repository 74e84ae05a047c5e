"""ripgrep: a cold build against its longest chain of crates, and a second student's against sccache."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import compare, tools
from benchmarks.classroom import BASE, PERIOD_US, UID, Classroom, Pc, sh
from benchmarks.workloads import Workload

PCS, SHARE = 9, 0.2
CARGO = "cargo build --offline --release --features pcre2"
# Debian has neither of these two options, and other versions than the lock file's. With ahash's
# random seeds, one plain build in seven gets other tables from unicode-linebreak's build script.
WORK = Workload("ripgrep", "rust-ripgrep", """set -e
    sed -i '/^simd-accel/d; /jemallocator/,+1d' Cargo.toml; rm Cargo.lock
    cp -rL /usr/share/cargo/registry vendor
    sed -i 's/pub fn new() -> RandomState {/& return Self::with_seeds(1, 2, 3, 4);/' \\
        vendor/ahash-*/src/random_state.rs
    printf '[source.crates-io]\\nreplace-with = "debian"\\n[source.debian]\\ndirectory = "vendor"\\n' \\
        >.cargo/config.toml""", CARGO,
                outputs=("target/release/deps/*", "target/release/build/*/build_script_*"))


@dataclass(frozen=True)
class Finish:
    """When a crate's outputs would be there, with a core for every crate."""

    metadata: float
    code: float
    code_of_all: float  # its own and that of all it depends on, which a link needs


def longest_chain(crates: list[dict[str, Any]]) -> float:
    """Running a build script counts as free."""
    by_name = {crate["name"]: crate for crate in crates}
    scripts = {crate["package"]: crate["name"] for crate in crates
               if crate["name"].startswith("build_script_")}
    finishes: dict[str, Finish] = {}

    def finish(name: str) -> Finish:
        if name not in finishes:
            crate = by_name[name]
            externs = [(finish(Path(file).stem.removeprefix("lib")), file.endswith(".rmeta"))
                       for file in crate["externs"]]
            waits = [other.metadata if is_pipelined else other.code_of_all for other, is_pipelined in externs]
            if scripts.get(crate["package"], name) != name:
                waits.append(finish(scripts[crate["package"]]).code)
            start = max(waits, default=0)
            end = start + crate["in_all"]
            finishes[name] = Finish(start + (crate["to_metadata"] or crate["in_all"]), end,
                                    max([end, *(other.code_of_all for other, _ in externs)]))
        return finishes[name]

    return max(finish(name).code for name in by_name)


def plain_build() -> tuple[compare.Run, list[dict[str, Any]]]:
    """Times each crate under one PC's quota, where rustc needs more CPU time than on a whole core."""
    timer = shutil.copy(Path(__file__).with_name("rustc_timer.py"), tools.MESH.parent)
    Path(timer).chmod(0o755)
    with Classroom(1) as pcs:
        pc, times = pcs[0], pcs[0].home / "times.jsonl"
        os.chown(pc.cpu, UID, UID)
        pc.run("mkdir /run/cpu && mount -t cgroup -o cpu none /run/cpu", root=True)
        env = (f"CARGO_BUILD_JOBS={PCS} RUSTC_WRAPPER={timer} RUSTC_TIMES={times} "
               f"RUSTC_CGROUP=/run/cpu/{pc.cpu.name} RUSTC_QUOTA='{PERIOD_US} {SHARE * PERIOD_US:.0f}'")
        run = compare.build(pcs, WORK, tools.Setup("", PCS), env)
        return run, [json.loads(line) for line in times.read_text().splitlines()]


def cold_build(args: argparse.Namespace) -> dict[str, object]:
    plain, crates = plain_build()
    outputs, chain = WORK.objects(), longest_chain(crates)
    total = sum(crate["in_all"] for crate in crates)
    print(f"ripgrep: {len(crates)} crates take one PC {total:.1f} s, and their longest chain {chain:.1f} s",
          flush=True)
    with Classroom(PCS, SHARE, args.link) as pcs:
        if args.delay:
            pcs[0].delay(args.delay)
        run = compare.build(pcs, WORK, tools.build(pcs), f"MESH_CACHE=off {args.env}")
    drift = run.sample_cpu / plain.sample_cpu
    speedup, limit = total * drift / run.wall, total / chain
    identical = len(outputs.items() & WORK.objects().items())
    print(f"cold, {PCS} PCs: {run.wall:.1f} s, drift {drift:.2f}, {speedup:.2f}x; the chain allows "
          f"{limit:.2f}x ({speedup / limit:.0%}); {identical}/{len(outputs)} identical", flush=True)
    return {"who": "cold", "wall": run.wall, "speedup": speedup, "limit": limit, "identical": identical,
            "objects": len(outputs)}


def build_in_home(pc: Pc, prefix: str, share: float | None) -> float:
    """Seconds for a clean build in the PC's own home, with the dependencies where cargo keeps them."""
    tree, registry = pc.home / f"work-of-{pc.name}", pc.home / ".cargo/registry/src"
    sh(f"""set -e; rm -rf {tree} {registry}; mkdir -p {tree} {registry.parent}; cd {tree}
        tar -xf {BASE}/pristine/{WORK.name}.tar; mv vendor {registry}
        sed -i 's#"vendor"#"{registry}"#' .cargo/config.toml; chown -R {UID}:{UID} {tree} {pc.home}/.cargo""")
    pc.set_share(share)
    started = time.monotonic()
    status, output = pc.run(f"cd {tree} && {prefix} {CARGO}")
    if status:
        raise SystemExit(f"{output[-2000:]}\nthe build failed with {prefix}")
    return time.monotonic() - started


def second_student(args: argparse.Namespace) -> dict[str, object]:
    """The first build only fills the cache, so it has no quota. The second has a core, like sccache's."""
    with Classroom(PCS, link=args.link) as pcs:
        prefix = f"{args.env} {tools.build(pcs).prefix} --reproducible"
        build_in_home(pcs[0], prefix, None)
        for pc in pcs:
            pc.set_share(SHARE)
        log = pcs[1].home / "compiles.jsonl"
        wall = build_in_home(pcs[1], f"MESH_LOG={log} {prefix}", 1)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    crates = [line for line in lines if line["file"].endswith(".rs")]
    compiled = [line["file"] for line in crates if line["where"] != "cache"]
    print(f"a second student: {wall:.1f} s, {len(crates) - len(compiled)}/{len(crates)} from the cache",
          *(f"  compiled {file}" for file in compiled), sep="\n", flush=True)
    return {"who": "second student", "wall": wall, "compiled": compiled}


def sccache_rebuild() -> dict[str, object]:
    root = BASE / "sccache"
    if not (root / "bin/sccache").exists():
        sh(f"micromamba create -q -y -p {root} --always-copy -c conda-forge sccache")
    with Classroom(1) as pcs:
        pcs[0].start(f"{root}/bin/sccache --start-server").wait(timeout=60)
        prefix = f"RUSTC_WRAPPER={root}/bin/sccache"
        build_in_home(pcs[0], prefix, None)
        wall = build_in_home(pcs[0], prefix, 1)
    print(f"sccache, the same PC and directory again: {wall:.1f} s", flush=True)
    return {"who": "sccache", "wall": wall}


def rust(args: argparse.Namespace) -> None:
    rows = [cold_build(args), second_student(args), sccache_rebuild()]
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
