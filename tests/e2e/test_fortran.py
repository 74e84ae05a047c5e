"""Fortran projects under `mesh build`. tests/dropin/cases has the single compiles."""

from pathlib import Path

import pytest
from gated_builds import GATE, Build, start_mesh
from requirements import need

SOURCES = {
    "sizes.f90": "module sizes\ninteger, parameter :: n = 3\nend\n",
    "twice.F90": "module twice\nuse sizes\ninteger :: m = 2 * n\nend\n",
    "main.f": "      USE TWICE\n      PRINT '(I0)', M\n      END\n",
}


@pytest.fixture(scope="module")
def pair(module_room):
    need("gfortran")
    origin, lender = start_mesh(module_room, 0, 2)
    lender.hide_compilers()
    return origin, lender


@pytest.fixture(autouse=True)
def project(origin):
    origin.run("rm -rf app")
    for name, text in SOURCES.items():
        origin.write(f"app/{name}", text)


def test_what_was_compiled_ahead_against_an_old_module_is_not_used(origin):
    origin.write("app/first.f", "      END\n")
    origin.write("app/Makefile", f"all: first.o gate sizes.o twice.o main.o\ngate:\n\t@{GATE}\n"
                                 "%.o: %.f90\n\t$(FC) -c $<\n%.o: %.F90\n\t$(FC) -c $<\n")
    origin.run("sed s/3/4/ sizes.f90 >old.f90 && gfortran -fsyntax-only old.f90 twice.F90", cwd="app")
    build = Build(origin, "make")
    for name in SOURCES:
        build.wait_for_log(f" ran {name}: ")
    assert build.finish() >= 1
    assert [line["where"] for line in build.log()] == ["remote"] * 4
    assert origin.run("gfortran sizes.o twice.o main.o && ./a.out", cwd="app").stdout == "6\n"


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_cmake_recompiles_no_user_of_an_unchanged_module(origin, generator):
    need("cmake", "ninja")
    origin.write("app/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(app Fortran)\n"
                                       "set(CMAKE_Fortran_MODULE_DIRECTORY mods)\n"
                                       f"add_executable(app {' '.join(SOURCES)})\n")
    origin.run(f"cmake -B build -G '{generator}'", cwd="app", timeout=120)

    def build():
        before = len(origin.log())
        origin.run("mesh build cmake --build build", cwd="app")
        return [Path(line["file"]).name.split(".")[0] for line in origin.log()[before:]
                if line["where"] == "remote"]

    assert build() == ["sizes", "twice", "main"]
    assert origin.run("build/app", cwd="app").stdout == "6\n"
    origin.write("app/sizes.f90", SOURCES["sizes.f90"] + "! a comment\n")
    assert build() == ["sizes"]
    assert build() == []
