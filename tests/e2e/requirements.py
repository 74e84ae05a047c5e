"""What a test needs of the machine, and what happens without it.

`pytest.skip` is for what a machine cannot be given, such as root or a newer kernel. What can be installed
or downloaded goes through here, and fails under MESH_TEST_STRICT, which CI sets.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from emulation import IS_ROOT, SYSTEM_PATH

ROOTS = Path(os.environ.get("MESH_TEST_ROOTS", f"/var/tmp/mesh-test-roots-{os.geteuid()}"))

needs_root = pytest.mark.skipif(not IS_ROOT, reason="it needs root")


def missing(reason):
    if os.environ.get("MESH_TEST_STRICT"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def need(*programs):
    """To do this before a test's fixtures, use `@pytest.mark.needs(*programs)`."""
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            missing(f"{program} is not installed; scripts/setup --test installs it")


def debian_root(name, architecture, *packages):
    """The directory where these packages of Debian 13 are unpacked. They are downloaded once."""
    script = Path(__file__).parents[2] / "scripts/debian-root"
    maker = subprocess.run([script, "trixie", architecture, ROOTS / name, *packages],
                           capture_output=True, text=True, timeout=300)
    if maker.returncode:
        missing(f"cannot download a Debian root: {maker.stderr[-500:]}")
    return ROOTS / name
