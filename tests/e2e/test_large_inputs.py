"""Compiles with so many paths that the sandbox answers their misses in bulk."""

import pytest

USES_CACHE = True
DIRS = 300
INCLUDES = " ".join(f"-Id{number}" for number in range(DIRS))
SOURCE = "#include <stdio.h>\n#include <value.h>\n#include <sub/other.h>\nint v = VALUE + OTHER;\n"


@pytest.fixture(scope="module")
def pcs(module_room):
    return module_room.mesh(0, 1)


@pytest.fixture
def origin(pcs, request):
    """The headers are in the last directory, and each other holds one that is not used."""
    pc = pcs[0]
    pc.run(f"rm -rf app; mkdir app; cd app; touch Makefile; for n in $(seq 0 {DIRS - 1}); do "
           "mkdir d$n; echo >d$n/unused$n.h; done")
    pc.write("app/a.c", f"/* {request.node.name} */\n{SOURCE}")
    pc.write(f"app/d{DIRS - 1}/value.h", "#define VALUE 1\n")
    pc.write(f"app/d{DIRS - 1}/sub/other.h", "#define OTHER 10\n")
    return pc


def compile_a(pc, where, flags="", outputs=("a.o", "a.d"), **options):
    pc.assert_same_as_plain(f"gcc {INCLUDES} {flags} -MD -c a.c", outputs, where=where, cwd="app", **options)


@pytest.mark.parametrize("cache", ["on", "off"])
@pytest.mark.parametrize("path, text", [("d200/value.h", "#define VALUE 2\n"),
                                        ("d200/sub/other.h", "#define OTHER 20\n")])
def test_a_header_that_appears_in_an_earlier_directory_is_used(origin, cache, path, text):
    env = {"MESH_CACHE": cache}
    compile_a(origin, "remote", env=env)
    compile_a(origin, "cache" if cache == "on" else "remote", env=env)
    origin.write(f"app/{path}", text)
    compile_a(origin, "remote", env=env)


def test_an_unrelated_header_there_spoils_no_cached_result(origin):
    compile_a(origin, "remote")
    origin.write("app/d200/new.h", "")
    compile_a(origin, "cache")


def test_an_output_in_an_include_directory_comes_back(origin):
    compile_a(origin, "remote")
    compile_a(origin, "remote", "-g -gsplit-dwarf -o d200/a.o", ["d200/a.o", "d200/a.dwo"])


def test_thousands_of_tiny_headers_and_an_edit_of_one(origin):
    origin.run("""for n in $(seq 3000); do
        echo "int v$n = $n;" >d0/h$n.h; echo "#include <h$n.h>"; done >a.c""", cwd="app")
    compile_a(origin, "remote")
    origin.run("cp -p d0/h7.h old && echo 'int v7 = 8;' >d0/h7.h && touch -r old d0/h7.h", cwd="app")
    compile_a(origin, "remote")
