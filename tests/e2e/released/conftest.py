"""For the files here, which scripts/check-upgrade runs, and CI does not."""

import os
import shutil

import pytest
from emulation import BIN, SYSTEM_PATH


@pytest.fixture
def released_path(room):
    """A PATH on which `mesh` is the last release."""
    os.mkdir(f"{room.root}{BIN}/released")
    shutil.copy(os.environ["MESH_RELEASED_BIN"], f"{room.root}{BIN}/released/mesh")
    return f"{BIN}/released:{SYSTEM_PATH}"
