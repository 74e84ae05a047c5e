"""clang-tidy runs remotely and is cached, as a compile is."""

import json

import pytest

from requirements import need

USES_CACHE = True
BRACES = 'Checks: "-*,readability-braces-around-statements"\n'
SOURCE = '#include "sign.h"\nint sign(int x) { if (x < LOW) return -1; return 1; }\n'


@pytest.fixture(scope="module")
def origin(module_room):
    need("clang-tidy", "run-clang-tidy", "cmake", "ninja")
    return module_room.mesh(0, 2)[0]


@pytest.fixture
def app(origin, request):
    """A project whose database is in build/, and names a directory of headers outside it."""
    name = request.node.name[:30]
    top = origin.run(f"mkdir -p {name}/.git && cd {name} && pwd").stdout.strip()
    origin.write(f"{name}/.clang-tidy", BRACES)
    origin.write(f"{name}/src/a.c", SOURCE)
    origin.write(f"{name}-headers/sign.h", "#define LOW 0\n")
    origin.write(f"{name}/build/compile_commands.json", json.dumps([
        {"directory": f"{top}/build", "file": "../src/a.c",
         "command": f"/usr/bin/cc '-I../../{name}-headers' -MD -o a.o -c ../src/a.c"}]))
    return name


def check(pc, app, command, then="true"):
    """Returns the output and the last line of MESH_LOG, once all has proved to be as without mesh."""
    script = "{} " + f"{command}; echo $?; {then}"
    plain = pc.run(script.format(""), cwd=app)
    job = pc.run(script.format("mesh build"), cwd=app)
    assert job.stdout == plain.stdout and job.stderr.startswith(plain.stderr)
    return job.stdout, pc.log()[-1]


def test_it_is_cached_until_settings_headers_or_the_database_change(origin, app):
    command = "clang-tidy -p build src/a.c"
    output, line = check(origin, app, command)
    assert "inside braces" in output and line["where"] == "remote", line
    assert check(origin, app, command)[1]["where"] == "cache"
    for change in ["echo 'Checks: -*,readability-identifier-length' >src/.clang-tidy",
                   f"echo '#define LOW 1' >../{app}-headers/sign.h",
                   "sed -i 's/-MD/-Dx=y/' build/compile_commands.json"]:
        origin.run(change, cwd=app)
        assert check(origin, app, command)[1]["where"] == "remote", change


def test_findings_that_are_errors_need_no_second_run_but_other_errors_do(origin, app):
    command = "clang-tidy -quiet '-warnings-as-errors=*' -p=build src/a.c"
    for where in ("remote", "cache"):
        output, line = check(origin, app, command)
        assert (line["where"], line["status"]) == (where, 1), line
    origin.write(f"{app}/src/a.c", SOURCE + "int b = missing;\n")
    assert "confirmed locally" in check(origin, app, command)[1]["reason"]


def test_fixes_are_exported_remotely_and_applied_locally(origin, app):
    for where in ("remote", "cache"):
        output, line = check(origin, app, "clang-tidy -p build --export-fixes f.yaml src/a.c",
                             "cat f.yaml; rm f.yaml")
        assert "ReplacementText" in output and line["where"] == where, line
    origin.run("mesh build clang-tidy -p build -fix src/a.c", cwd=app)
    assert "in place" in origin.log()[-1]["reason"]
    assert "{ if (x < LOW) {" in origin.path(f"{app}/src/a.c").read_text()


def test_run_clang_tidy_and_cmake_start_it_remotely(origin, app):
    assert check(origin, app, "run-clang-tidy -quiet -p build")[1]["where"] == "remote"
    origin.write(f"{app}/CMakeLists.txt", f"""cmake_minimum_required(VERSION 3.16)
set(CMAKE_C_COMPILER_FORCED ON)
project(app C)
set(CMAKE_C_CLANG_TIDY clang-tidy -quiet)
include_directories(../{app}-headers)
add_library(a OBJECT src/a.c)
""")
    origin.run("cmake -GNinja -B b", cwd=app)
    assert "inside braces" in check(origin, app, "ninja -C b", "ninja -C b clean")[0]
    assert [line["where"] for line in origin.log()[-2:]] == ["remote"] * 2


def test_no_other_hidden_file_is_served(origin, app):
    origin.write(f"{app}/.env", "#define LOW 0\n")
    origin.write(f"{app}/src/sign.h", '#include "../.env"\n')
    assert "not served" in check(origin, app, "clang-tidy -p build src/a.c")[1]["reason"]


def test_the_prefix_of_a_driver_is_not_served(origin, app):
    origin.write("work/bin/cc", '#!/bin/sh\nexec gcc "$@"\n', mode=0o755)
    origin.write("work/notes", "#define LOW 0\n")
    origin.write(f"{app}/src/sign.h", f'#include "{origin.home}/work/notes"\n')
    origin.run("sed -i s,/usr/bin/cc,$HOME/work/bin/cc, build/compile_commands.json", cwd=app)
    assert "not served" in check(origin, app, "clang-tidy -p build src/a.c")[1]["reason"]


def test_a_local_run_is_cached_too(pc):
    need("clang-tidy")
    pc.up()
    pc.write("app/.clang-tidy", BRACES + 'WarningsAsErrors: "*"\n')
    pc.write("app/a.c", SOURCE)
    pc.write("app/sign.h", "")
    lines = [check(pc, "app", "clang-tidy a.c -- -DLOW=0")[1] for _ in range(2)]
    assert [(line["where"], line["status"]) for line in lines] == [("local", 1), ("cache", 1)]
