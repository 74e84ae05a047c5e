"""`mesh cache` and the cache-size setting. Neither reads an entry, so plain files stand in for them."""

import json

import pytest

from emulation import wait_until

MIB = 1 << 20
SETTINGS = ".mesh/mesh.conf"


def cache(pc, arguments=""):
    return json.loads(pc.run(f"mesh cache {arguments} --json").stdout)


def fill(pc, count):
    """Entries of 1 MiB, of which the first was used longest ago. Returns their paths."""
    directory = cache(pc)["folder"]
    paths = [f"{directory}/{number:064x}-{0:064x}.k" for number in range(count)]
    for time, path in enumerate(paths, 1000):
        pc.run(f"mkdir -p {directory} && head -c {MIB} /dev/urandom >{path} && touch -d @{time} {path}")
    return paths


@pytest.mark.parametrize("with_node", [False, True])
def test_it_shows_trims_and_clears(pc, with_node):
    assert cache(pc)["entries"] == 0
    pc.write(SETTINGS, "cache-size = 1G\n")
    pc.up("--slots", 0)
    if not with_node:
        pc.down()
    paths = fill(pc, 4)
    shown = cache(pc, "trim")
    assert (shown["entries"], shown["bytes"] // MIB, shown["cap_bytes"]) == (4, 4, 1024 * MIB)
    assert "4.0 MiB of 1.0 GiB" in pc.run("mesh cache").stdout
    assert cache(pc, "--trim 2M")["entries"] in (1, 2)  # some disks add a block to each
    pc.run(f"test ! -e {paths[0]} && test -e {paths[-1]}")
    assert cache(pc, "clear")["bytes"] == 0


def test_a_running_node_follows_a_lower_cap(pc):
    pc.up("--slots", 0)
    fill(pc, 4)
    pc.write(SETTINGS, "cache-size = 3M\n")
    wait_until(lambda: cache(pc)["entries"] == 2, "the node to evict")


def test_bad_arguments_are_explained(pc):
    for arguments, cause in ("trim 500", "needs a unit"), ("clear 1G", "'1G'"), ("--all", "unknown flag"):
        job = pc.run(f"mesh cache {arguments}", check=False)
        assert job.returncode == 2 and cause in job.stderr
