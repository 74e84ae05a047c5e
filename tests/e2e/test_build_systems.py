"""Each line in the table of docs/using.md builds a project on a peer."""

import re
from pathlib import Path

import pytest
from requirements import need

FILES = {
    "a.c": "int b(void);\nint main(void) { return b(); }\n",
    "b.cpp": 'extern "C" int b(void) { return 0; }\n',
}
MAKE = {"Makefile": "app: a.o b.o\n\t$(CXX) -o $@ $^\n"}
AUTOTOOLS = {"configure.ac": "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_CXX\n"
                             "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
             "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = a.c b.cpp\n"}
CMAKE = {"CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\n"
                           "add_executable(app a.c b.cpp)\n"}
MESON = {"meson.build": "project('app', 'c', 'cpp')\nexecutable('app', 'a.c', 'b.cpp')\n"}
CARGO = {"Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\n', "src/main.rs": "fn main() {}"}
FORTRAN = {"Makefile": "app: f.o\n\t$(FC) -o $@ $^\n", "f.f": "      end\n"}
# Its row, the programs that it needs, its files, how it is configured without mesh, and its sources.
PROJECTS = {
    "make": ("Make", "make", MAKE, "true", FILES),
    "autotools": ("Make", "autoreconf automake", AUTOTOOLS, "autoreconf -i && ./configure", FILES),
    "cmake": ("CMake", "cmake", CMAKE, "cmake -B build", FILES),
    "ninja": ("Ninja", "cmake ninja", CMAKE, "cmake -B build -G Ninja", FILES),
    "meson": ("Meson", "meson ninja", MESON, "CC=cc CXX=c++ meson setup build", FILES),
    "scons": ("SCons", "scons", {"SConstruct": 'Program("app", ["a.c", "b.cpp"])'}, "true", FILES),
    "cargo": ("Rust", "cargo", CARGO, "ln -s target/release build", ["main.rs"]),
    "fortran": ("Fortran", "gfortran", FORTRAN, "true", ["f.f"]),
    "mpi": ("MPI", "mpicc", MAKE, "true", FILES),
    "tidy": ("clang-tidy", "cmake run-clang-tidy", CMAKE,
             "cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON && make -C build", FILES),
}
# See test_drivers.py, test_test_runners.py and test_packaging_tools.py.
TRIED_ELSEWHERE = {"Go", "other", "ctest", "Meson's", "Debian"}
LINES = dict(re.findall(r"^\| \[?([\w'-]+)[^|]*\| `(mesh build [^`]*)` \|",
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
    assert set(LINES) == {row for row, *_ in PROJECTS.values()} | TRIED_ELSEWHERE


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS)
def test_the_documented_line_builds_on_a_peer(origin, lender, project):
    row, programs, files, configure, sources = PROJECTS[project]
    need(*programs.split())
    for name, text in {**FILES, **files}.items():
        origin.write(f"{project}/{name}", text)
    origin.run(configure, cwd=project, timeout=180)
    before = len(origin.log())
    origin.run(LINES[row], cwd=project)
    compiles = [(Path(line["file"]).name, line["where"], line["node"])
                for line in origin.log()[before:] if line["file"]]
    assert sorted(compiles) == [(name, "remote", lender.name) for name in sources]
    origin.run("./app || build/app", cwd=project)
