"""mesh stats."""

import json
import math
from collections import Counter

import pytest

from emulation import wait_until
from sources import HELLO

USES_CACHE = True


def stats(pc, flags="", missing=()):
    """A busy machine can make a node late, so this asks until only `missing` are."""
    def ask():
        report = json.loads(pc.run(f"mesh stats --json {flags}").stdout)
        return [each["name"] for each in report["missing"]] == list(missing) and report
    return wait_until(ask, f"only {missing} to be missing")


def assert_adds_up(figures, lines):
    places = Counter(line["where"] for line in lines)
    assert {where: figures[where] for where in ("local", "remote", "cache")} == \
        {where: places[where] for where in ("local", "remote", "cache")}
    assert (figures["tasks"], figures["ms"]) == (len(lines), sum(line["ms"] for line in lines))


@pytest.mark.slow
def test_totals_over_nine_pcs_are_the_sums_of_their_logs(room):
    pcs = [room.pc() for _ in range(9)]
    for pc, slots in zip(pcs, [0] * 7 + [1, 1]):
        pc.start_node("--slots", slots, "--policy", "dedicated")
    for pc in pcs:
        pc.wait_for_node()
    room.wait_for_mesh()
    for pc in pcs:
        pc.write("app/main.c", f"{HELLO}int {pc.name};\n")
        pc.write("app/bad.c", "int = ;\n")
    commands = ["mesh gcc -c main.c", "mesh gcc -c main.c", "mesh gcc main.o", "mesh gcc --version",
                "! mesh gcc -c bad.c", "mesh run true"]
    for job in [pc.start(" && ".join(commands[:6 - n % 4]), cwd="app") for n, pc in enumerate(pcs)]:
        job.wait()

    report, lines = stats(pcs[3]), [line for pc in pcs for line in pc.log()]
    total = report["total"]
    assert [each["name"] for each in report["pcs"]] == [pc.name for pc in pcs]
    for figures, pc in zip(report["pcs"], pcs):
        assert_adds_up(figures, pc.log())
    assert_adds_up(total, lines)
    assert total["local"] and total["remote"] and total["cache"]
    median = sorted(line["ms"] for line in lines)[math.ceil(len(lines) / 2) - 1]
    assert total["p50_ms"] == pytest.approx(median, rel=0.07)
    assert total["hit_rate"] == pytest.approx(total["cache"] / total["lookups"], abs=0.001)
    assert total["lent"] >= total["remote"] and not any(each["lent"] for each in report["pcs"][:7])
    assert 0 < total["borrowed_cpu_ms"] <= total["lent_cpu_ms"]
    assert total["saved_ms"] > total["borrowed_cpu_ms"]
    assert total["used_ms"] == total["periods"][-1]["used_ms"] > 0 and total["idle_ms"] > 0

    pcs[8].freeze()
    assert_adds_up(stats(pcs[3], missing=["pc8"])["total"], [line for pc in pcs[:8] for line in pc.log()])
    table = pcs[3].run("mesh stats").stdout
    assert "Missing: pc8 (" in table and "\ntotal " in table and max(map(len, table.splitlines())) <= 80


def test_history_outlasts_a_restart_and_names_no_file(room):
    asker, pc = room.mesh(0, 0)
    # With no log the wrapper becomes the command, and the node times it.
    pc.run("mesh sleep 0.3", env={"MESH_LOG": None})
    assert stats(asker)["total"]["ms"] >= 300
    pc.down()
    assert stats(asker, missing=[pc.name])["total"]["tasks"] == 0
    assert b"sleep" not in pc.path(f".mesh/pc-{pc.name}/history-v1").read_bytes()
    pc.up("--slots", 0)
    assert stats(asker)["total"]["local"] == stats(pc)["total"]["local"] == 1
    wait_until(lambda: not stats(asker, "--since 1s")["total"]["tasks"], "the task to be too old")
    for flags in "--since", "--since soon", "--since 0", "today":
        assert pc.run(f"mesh stats {flags}", check=False).returncode == 2
