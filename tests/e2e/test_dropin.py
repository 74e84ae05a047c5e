"""The cases in tests/dropin, on a lender that has neither the files nor a compiler.

Each runs twice, so the second run meets the cache.
"""

from pathlib import Path

import pytest

USES_CACHE = True
SUITE = Path(__file__).parents[1] / "dropin"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def origin(module_room):
    origin, lender = module_room.mesh(0, 2)
    lender.hide_compilers()
    assert lender.run("gcc --version", check=False).returncode != 0
    origin.copy_in(SUITE, "dropin")
    return origin


@pytest.mark.parametrize("case", sorted(path.stem for path in SUITE.glob("cases/*.sh")))
def test_same_result_as_the_plain_compiler(origin, case):
    report = origin.run(f"dropin/run --require-remote --only {case} -- mesh", timeout=120).stdout
    if report.startswith("SKIP"):
        pytest.skip(report.splitlines()[1].strip())
    assert report.startswith(f"PASS {case}\n")
