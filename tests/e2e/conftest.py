"""Fixtures for the end-to-end tests; emulation.py has what a Room, a Pc and a Job can do.

    MESH_BIN=build/mesh /usr/bin/python3 -m pytest tests/e2e

    def test_a_compile_runs_on_the_lender(origin, lender):
        origin.write("app/a.c", "int a;")
        line = origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="remote", cwd="app")
        assert line["node"] == lender.name
"""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("emulation")
from emulation import NoNamespaces, Room  # noqa: E402
from requirements import missing, need  # noqa: E402


@pytest.fixture(scope="session")
def mesh_binary():
    path = Path(os.environ.get("MESH_BIN", Path(__file__).parents[2] / "build/mesh")).resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist: build it, or set MESH_BIN", returncode=2)
    return path


def run_room(binary, request):
    """Most tests repeat one compile to see where it runs, so a file must ask for the cache."""
    try:
        room = Room(binary, uses_cache=getattr(request.module, "USES_CACHE", False))
    except NoNamespaces as error:
        missing(f"cannot make namespaces here (try as root): {error}")
    try:
        yield room
        faults = room.stop_and_find_faults()
    finally:
        room.close()
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture
def room(mesh_binary, request):
    """An empty room: `room.pc()` adds a PC, `room.mesh(0, 2)` two that run nodes with those slots."""
    yield from run_room(mesh_binary, request)


@pytest.fixture(scope="module")
def module_room(mesh_binary, request):
    """A room that a whole file shares, so that its lender fetches each compiler only once."""
    yield from run_room(mesh_binary, request)


@pytest.fixture
def pc(room):
    """A PC with no node."""
    return room.pc()


@pytest.fixture
def pair(room):
    origin, lender = room.mesh(0, 2)
    lender.hide_compilers()
    return origin, lender


@pytest.fixture
def origin(pair):
    """A PC whose node has no slots, so that all that can go to `lender` does."""
    return pair[0]


@pytest.fixture
def lender(pair):
    """A PC that lends two slots, and has no compiler and none of the origin's files."""
    return pair[1]


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        need(*mark.args)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown":
        for room in Room.open_rooms:
            report.sections += [(f"log of {name}", text) for name, text in room.logs()]
