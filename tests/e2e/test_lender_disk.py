"""What a lender's disk shows of a project: nothing readable, and nothing at all for long."""

import contextlib
import hashlib
import os
import signal
import time
from pathlib import Path

import pytest

from emulation import wait_until
from lenders import start_spinning

USES_CACHE = True
SECRET = "the_answer_to_homework_7"
PADDING = f"// {'-' * 512}\n"  # a smaller file is never stored
SOURCE = f'{PADDING}#include "a.h"\n#include "tiny.h"\nconst char *{SECRET} = "{SECRET}";\n'


def private_files(pc):
    return sorted(pc.path(".mesh").glob("*/store-v*/origins/*/*"))


def readable(pc):
    """The files that show the secret, among those that have a name and those that the node holds open."""
    paths = [Path(directory, name) for top in (pc.home, "/tmp", "/var/tmp", "/run")
             for directory, _, names in os.walk(pc.path(top)) for name in names]
    if pid := pc.nodes[-1].pid:
        paths += Path(f"/proc/{pid}/fd").iterdir()
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file() and SECRET.encode() in path.read_bytes():
                found.append(path)
    return found


def build(origin, options=""):
    origin.write("app/a.c", SOURCE)
    origin.write("app/a.h", f"{PADDING}// {SECRET}\n")
    origin.write("app/tiny.h", f"// {SECRET}\n")
    origin.assert_same_as_plain(f"gcc {options} -c a.c", ["a.o"], "remote", cwd="app")


@pytest.fixture(scope="module", autouse=True)
def deserted_lender(module_room):
    """TCP takes a minute to miss an unplugged origin, so the other tests run meanwhile."""
    origin, lender = module_room.mesh(0, 1)
    build(origin)
    assert private_files(lender)
    origin.unplug()
    return lender, time.monotonic()


@pytest.fixture
def pair(room):
    return room.mesh(0, 1)


def test_nothing_is_readable_during_a_build(origin, lender):
    build(origin)
    (job,), _ = start_spinning(origin, lender, 1)
    assert private_files(lender) and not readable(lender)
    digest = hashlib.blake2b(SOURCE.encode(), digest_size=32).hexdigest()
    assert digest not in [path.name for path in private_files(lender)]
    job.signal(signal.SIGKILL)


def test_a_large_result_does_not_pass_through_the_disk(origin, lender):
    origin.run(f"mkdir app; (echo {SECRET}; head -c 30M /dev/urandom) >app/blob")
    job = origin.start("mesh run cp blob copy && cmp blob copy", cwd="app")
    held = set()

    def has_ended():
        for descriptor in descriptors.iterdir():
            with contextlib.suppress(OSError):
                held.add(descriptor.readlink().name)
        return job.returncode is not None
    descriptors = Path(f"/proc/{lender.nodes[-1].pid}/fd")
    wait_until(has_ended, "the copy to end")
    assert job.wait() and origin.log()[-1]["where"] == "remote"
    assert not [name for name in held if name.startswith("spill-")] and not readable(lender)


def test_a_second_build_uses_the_stored_files_and_replaces_damaged_ones(origin, lender):
    def renew_sandbox():
        for pid in [pid for pid, name in lender.processes().items() if name == "mesh-sandbox"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not lender.is_running("mesh-sandbox"), "the sandbox to end")
    build(origin)
    stored = {path: path.read_bytes() for path in private_files(lender)}
    renew_sandbox()
    build(origin, "-O1")
    assert stored and stored == {path: path.read_bytes() for path in private_files(lender)}
    for path, content in stored.items():
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    renew_sandbox()
    build(origin, "-O2")


@pytest.mark.slow
def test_files_stay_when_the_origin_renews_its_connection(origin, lender):
    build(origin)
    stored = private_files(lender)
    origin.run("ln -s /bin/true gcc; seq 1000 | xargs -n 1 -P 2 mesh ./gcc -E", cwd="app")
    wait_until(lambda: not lender.is_running("mesh-sandbox"), "the origin to hang up", 5)
    time.sleep(13)  # a lender deletes the files of an origin that has been gone for 10 s
    build(origin, "-O1")
    assert stored and private_files(lender) == stored


def test_files_go_when_the_origin_is_killed(origin, lender):
    build(origin)
    assert private_files(lender)
    origin.kill_node()
    assert not readable(lender)
    wait_until(lambda: not private_files(lender), "the files to be deleted", 20)


def test_a_killed_lender_leaves_nothing_readable_and_clears_up_at_its_next_start(origin, lender):
    build(origin)
    lender.kill_node()
    assert private_files(lender) and not readable(lender)
    lender.write(f".mesh/pc-{lender.name}/store-v1/origins/0123/4567", SOURCE)
    assert readable(lender)
    lender.up("--slots", 1)
    assert not private_files(lender) and not readable(lender)


@pytest.mark.slow
def test_files_go_when_the_origin_is_unplugged(deserted_lender):
    lender, unplugged_at = deserted_lender
    patience = max(1, unplugged_at + 90 - time.monotonic())
    wait_until(lambda: not private_files(lender), "the files to be deleted", patience)
