"""MESH_REPRODUCIBLE and SOURCE_DATE_EPOCH, with compilers that do and do not know of them."""

import pytest

from requirements import need

USES_CACHE = True
REPRODUCIBLE = {"MESH_REPRODUCIBLE": "1"}
DATED = "const char *when = __DATE__ __TIME__ __TIMESTAMP__;\n"


@pytest.fixture(params=["local", "remote"])
def where(request):
    return request.param


@pytest.fixture
def builder(room, where):
    return room.mesh(*{"local": [1], "remote": [0, 1]}[where])[0]


@pytest.fixture
def old_gcc(pc):
    need("avr-gcc")
    if int(pc.run("avr-gcc -dumpversion").stdout.split(".")[0]) >= 8:
        pytest.skip("this avr-gcc has -ffile-prefix-map")
    return "avr-gcc"


def test_an_old_gcc_is_given_no_map(builder, where, old_gcc):
    builder.write("app/a.c", "const char *name = __FILE__;\n")
    for place in where, "cache":
        builder.assert_same_as_plain(f"{old_gcc} -g -c a.c", ["a.o"], place, cwd="app", env=REPRODUCIBLE)


def test_a_script_named_gcc_may_hide_an_old_one(pc, old_gcc):
    pc.write("app/a.c", "int a;\n")
    pc.write("app/gcc", f'#!/bin/sh\nexec {old_gcc} "$@"\n', mode=0o755)
    pc.assert_same_as_plain("./gcc -c a.c", ["a.o"], cwd="app", env=REPRODUCIBLE)


@pytest.mark.parametrize("clang", ["clang-14", "clang-16"])
def test_clang_is_given_the_map(pc, clang):
    need(clang)
    pc.write("app/a.c", "const char *name = __FILE__;\n")
    pc.run(f"mesh {clang} -g -c $PWD/a.c", cwd="app", env=REPRODUCIBLE)
    assert pc.home.encode() not in pc.path("app/a.o").read_bytes()


def test_clang_16_obeys_a_fixed_clock(builder, where):
    need("clang-16")
    builder.write("app/a.c", DATED)
    for epoch, place in ("0", where), ("0", "cache"), ("86400", where):
        builder.assert_same_as_plain("clang-16 -c a.c", ["a.o"], place, cwd="app",
                                     env={"SOURCE_DATE_EPOCH": epoch})


def test_clang_14_reads_the_clock_all_the_same(builder):
    need("clang-14")
    builder.write("app/a.c", DATED)
    builder.run("mesh clang-14 -c a.c && mesh clang-14 -c a.c", cwd="app", env=REPRODUCIBLE)
    assert [line["where"] for line in builder.log()] == ["local", "local"]
    assert b"1970" not in builder.path("app/a.o").read_bytes()
