"""A node finds all that the last release left. released/make_fixture.py shows what that did."""

import json
import platform
from pathlib import Path

import pytest

USES_CACHE = True


@pytest.fixture
def pc(room):
    """The first PC, as it was then: a node's own directory is named for its host."""
    pc = room.pc(has_own_host_key=True)
    pc.run("tar -xz", stdin=(Path(__file__).parent / "released/state.tar.gz").read_bytes())
    pc.up()
    return pc


def ask(pc, command):
    return json.loads(pc.run(f"mesh {command} --json").stdout)


def test_the_membership_and_its_join_code(room, pc):
    newcomer = room.pc(has_own_host_key=True)
    newcomer.up(pc.path("code").read_text())
    pc.wait_for_peers(newcomer)
    assert pc.status()["self"]["door"] == "shut"


def test_the_settings_and_the_saved_choices(pc):
    own = pc.status()["self"]
    assert (own["name"], own["idle_after_seconds"], own["config_error"]) == ("veteran", 420, "")
    assert ask(pc, "cache")["cap_bytes"] == 1 << 30
    # A pause that cannot be read holds too, but has no policy with it.
    assert (own["paused"], own["pause_seconds"], own["policy"]) == (True, 0, "away-only")


def test_the_history(pc):
    total = ask(pc, "stats --since 3650d")["total"]
    assert [total[key] for key in ("tasks", "local", "remote", "cache")] == [4, 2, 1, 1]


def test_the_last_build(pc):
    def tasks(report):
        return [[task[key] for key in ("file", "where", "node", "ms", "reason", "miss")]
                for task in report["tasks"]]

    then = tasks(json.loads(pc.path("why.json").read_text()))
    assert len(then) == 3 and tasks(ask(pc, "why")) == then


@pytest.mark.parametrize("name", "ab", ids=["traced", "from a peer"])
def test_the_cache(pc, name):
    assert ask(pc, "cache")["entries"] == json.loads(pc.path("cache.json").read_text())["entries"] > 0
    if platform.machine() != "x86_64":
        pytest.skip("the entries' compiler is for x86-64")
    pc.assert_same_as_plain(f"tools/gcc -c {name}.c", [f"{name}.o"], "cache", cwd="app")
