"""The manual's table of limits."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}


def value_of(text):
    number, unit = re.fullmatch(r"\(?([\d,]+)[ *]*(\w*)\)?", text.strip()).groups()
    return int(number.replace(",", "")) * UNITS[unit.lower()]


def test_the_manual_gives_every_limit_as_the_code_has_it():
    header = (ROOT / "base/limits.h").read_text().replace("\\\n", "")
    defined = re.findall(r"^#define LIMIT_(\w+) ([^/\n]+)", header, re.M)
    manual = (ROOT / "docs/reference.md").read_text().split("\n## Limits\n")[1]
    stated = re.findall(r"^\| `(\w+)` \|([^|]+)\|[^|]+\|$", manual, re.M)
    assert len(defined) == header.count("#define LIMIT_") > 0
    assert {n: value_of(text) for n, text in stated} == {n: value_of(text) for n, text in defined}
