"""Lenders without a compiler pass it on to each other, so the origin uploads it once."""

import os
import re
from pathlib import Path

import pytest
from emulation import wait_until

MB = 1 << 20
RESUMED = re.compile(r"the origin sends the file from byte [1-9]")


def traffic(pc, direction):
    return int(pc.path(f"/sys/class/net/eth0/statistics/{direction}_bytes").read_text())


def limit_uplink(pc, rate):
    pc.run(f"tc qdisc replace dev eth0 root tbf rate {rate} burst 64kb latency 50ms", root=True)


def bare_room(room, count):
    origin, *lenders = room.mesh(0, *[1] * count)
    for lender in lenders:
        lender.hide_compilers()
    return origin, lenders


def start_compiles(origin, numbers):
    for n in numbers:
        origin.write(f"app/{n}.c", f'#include <stdio.h>\nint f{n}(void) {{ return puts("{n}"); }}\n')
    return {n: origin.start(f"mesh gcc -c {n}.c", cwd="app") for n in numbers}


def assert_remote_and_right(origin, jobs):
    for n, job in jobs.items():
        job.wait()
        origin.run(f"gcc -c {n}.c -o plain.o && cmp {n}.o plain.o", cwd="app")
    assert [line["where"] for line in origin.log()] == ["remote"] * len(jobs)


def start_chain(room):
    """Three lenders in a known order, all in the middle of receiving the compiler."""
    origin, lenders = bare_room(room, 3)
    limit_uplink(origin, "20mbit")
    jobs, chain = {}, []
    for n in range(3):
        jobs.update(start_compiles(origin, [n]))
        chain.append(wait_until(
            lambda: next((pc for pc in lenders if pc not in chain and traffic(pc, "rx") > 3 * MB), None),
            "another lender to receive the compiler"))
        if len(chain) == 1:
            limit_uplink(origin, "4mbit")
    return origin, chain, jobs


def test_five_lenders_cost_the_origin_one_compiler(room):
    origin, lenders = bare_room(room, 5)
    limit_uplink(origin, "100mbit")
    assert_remote_and_right(origin, start_compiles(origin, range(10)))
    received = [traffic(lender, "rx") for lender in lenders]
    assert min(received) > 5 * MB, "each lender was to fetch the compiler"
    assert traffic(origin, "tx") < 2 * min(received), received
    assert not any("a relay failed" in lender.node_logs() for lender in lenders)


@pytest.mark.parametrize("fault", ["kill_node", pytest.param("freeze", marks=pytest.mark.slow)])
def test_a_broken_relay_costs_only_time(room, fault):
    origin, (first, second, third), jobs = start_chain(room)
    getattr(first, fault)()
    limit_uplink(origin, "1gbit")
    assert_remote_and_right(origin, jobs)
    assert RESUMED.search(second.node_logs())
    assert not RESUMED.search(third.node_logs()), "the rest of the chain was to hold"


@pytest.mark.slow
def test_a_slow_relay_lets_those_behind_it_go(room):
    origin, (first, second, third), jobs = start_chain(room)
    limit_uplink(first, "3mbit")
    limit_uplink(origin, "1gbit")
    wait_until(lambda: RESUMED.search(third.node_logs()), "the last lender to turn to the origin")
    limit_uplink(first, "1gbit")
    assert_remote_and_right(origin, jobs)


def test_a_damaged_spool_costs_only_time(room):
    origin, (first,) = bare_room(room, 1)
    second = room.pc()
    second.hide_compilers()
    jobs = start_compiles(origin, [0])
    jobs[0].wait()
    try:
        descriptors = Path(f"/proc/{first.nodes[-1].pid}/fd").iterdir()
        spools = [fd for fd in descriptors if "/scratch." in os.readlink(fd)]
    except PermissionError:
        pytest.skip("only root can reach a node's unlinked files")
    for spool in spools:
        with spool.open("r+b") as file:
            file.seek(spool.stat().st_size // 2)
            for _ in range(8):
                byte = file.read(1)[0]
                file.seek(-1, os.SEEK_CUR)
                file.write(bytes([byte ^ 1]))
    second.up("--slots", 1, "--policy", "dedicated")
    origin.wait_for_peers(first, second)

    def second_has_compiled():
        jobs.update(start_compiles(origin, range(len(jobs), len(jobs) + 4)))
        assert_remote_and_right(origin, jobs)
        return any(line["node"] == second.name for line in origin.log())
    wait_until(second_has_compiled, "the second lender to finish a task")
    assert "a relay failed" in second.node_logs()
