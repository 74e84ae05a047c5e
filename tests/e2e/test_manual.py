"""Links within the manual, and the pages that the code names."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, *link) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
             for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors_of(target), f"{page.name} links to {path}#{anchor}"


def test_every_page_that_the_code_names_exists():
    named = {name for layer in ("base", "crypto", "gossip", "sched", "toolchain", "node")
             for source in (ROOT / layer).rglob("*.[ch]")
             for name in re.findall(r"docs/[\w-]+\.md", source.read_text())}
    assert named
    assert not {name for name in named if not (ROOT / name).exists()}


def test_every_source_file_that_a_page_names_exists():
    top = "base|crypto|gossip|sched|toolchain|node|scripts|tests"
    named = {(page.name, path) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
             for path in re.findall(rf"`((?:{top})/[\w./-]*)", prose_of(page))}
    assert named
    assert not {(page, path) for page, path in named if not (ROOT / path).exists()}
