"""Each line in the table of docs/using.md builds a project on a peer."""

import re
from pathlib import Path

import pytest
from requirements import need

FILES = {
    "a.c": "int b(void);\nint main(void) { return b(); }\n",
    "b.cpp": 'extern "C" int b(void) { return 0; }\n',
}
CMAKE = {"CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\n"
                           "add_executable(app a.c b.cpp)\n"}
# The programs that it needs, its files, and how it is configured without mesh.
PROJECTS = {
    "Make": ("make", {"Makefile": "app: a.o b.o\n\t$(CXX) -o $@ $^\n"}, "true"),
    "Autotools": ("autoreconf automake", {
        "configure.ac": "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_CXX\n"
                        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = a.c b.cpp\n"}, "autoreconf -i && ./configure"),
    "CMake": ("cmake", CMAKE, "cmake -B build"),
    "Ninja": ("cmake ninja", CMAKE, "cmake -B build -G Ninja"),
    "Meson": ("meson ninja", {
        "meson.build": "project('app', 'c', 'cpp')\nexecutable('app', 'a.c', 'b.cpp')\n"},
        "CC=cc CXX=c++ meson setup build"),
}
LINES = dict(re.findall(r"^\| (\w+) \| `(mesh build [^`]*)` \|",
                        (Path(__file__).parents[2] / "docs/using.md").read_text(), re.M))


@pytest.fixture(scope="module")
def pair(module_room):
    origin, lender = module_room.pc(), module_room.pc()
    origin.up("--slots", 0)
    lender.up("--slots", 2, "--policy", "dedicated")  # at idle priority, a busy machine would starve it
    module_room.wait_for_mesh()
    lender.hide_compilers()
    return origin, lender


def test_every_line_is_tried():
    assert set(LINES) == set(PROJECTS)


@pytest.mark.slow
@pytest.mark.parametrize("system", PROJECTS)
def test_the_documented_line_builds_on_a_peer(origin, lender, system):
    programs, files, configure = PROJECTS[system]
    need(*programs.split())
    for name, text in {**FILES, **files}.items():
        origin.write(f"{system}/{name}", text)
    origin.run(configure, cwd=system, timeout=180)
    before = len(origin.log())
    origin.run(LINES[system], cwd=system)
    compiles = [(Path(line["file"]).name, line["where"], line["node"])
                for line in origin.log()[before:] if line["file"]]
    assert sorted(compiles) == [(name, "remote", lender.name) for name in FILES]
    origin.run("./app || build/app", cwd=system)
