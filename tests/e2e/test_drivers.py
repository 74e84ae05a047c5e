"""Compilers behind a script or a driver, and build tools that clear the environment."""

import pytest
from gated_builds import MAKEFILE, NAMES, Build, start_mesh, write_sources
from requirements import need

SOURCE = """#include <stddef.h>
#ifndef SITE
#define SITE 0
#endif
size_t site = SITE;
"""
SCRIPTS = {
    # It takes the compiler's own name, and finds the real one further along PATH.
    "shadow/gcc": '#!/bin/sh\nPATH=${PATH#*:}\nexec gcc -DSITE=1 "$@"\n',
    # As Nix's: options from variables and a file, a query first, and a response file.
    "bin/cc": """#!/bin/bash
set -e
gcc -dumpmachine >/dev/null
printf '%q\\n' $SITE_FLAGS $(<~/site-flags) "$@" >~/arguments
/usr/bin/gcc @"$HOME/arguments"
""",
    # As Spack's: an environment of its own making.
    "bin/site-compiler": '#!/bin/sh\nexec env -i PATH=/usr/bin:/bin /usr/bin/gcc $SITE_FLAGS "$@"\n',
    # As the Android NDK's.
    "bin/aarch64-linux-android21-clang":
        '#!/usr/bin/env bash\n"$(dirname "$0")/clang" --target=aarch64-linux-android21 "$@"\n',
    # It calls itself once, by name.
    "bin/twice-gcc": '#!/bin/sh\n[ "$AGAIN" ] || AGAIN=1 exec twice-gcc "$@"\nexec gcc -DSITE=2 "$@"\n',
    "bin/nested-gcc": '#!/bin/sh\nexec musl-gcc -DSITE=3 "$@"\n',
}
DRIVERS = ["gcc", "cc", "site-compiler", "aarch64-linux-android21-clang", "twice-gcc", "nested-gcc",
           "musl-gcc", "mpicc.mpich", "mpicc.openmpi", "c99"]
GO_PROGRAM = """package main
// int answer(void);
import "C"
func main() { println(C.answer()) }
"""


@pytest.fixture(scope="module")
def shared_origin(module_room):
    need("clang", "musl-gcc", "mpicc.mpich", "mpicc.openmpi")
    pc, lender = start_mesh(module_room, 0, 2)
    lender.hide_compilers()
    for name, text in SCRIPTS.items():
        pc.write(name, text, mode=0o755)
    pc.run("ln -s $(command -v clang) bin/clang; echo -O1 >site-flags")
    pc.env["SITE_FLAGS"] = "-DSITE=4"
    pc.env["PATH"] += f":{pc.home}/bin"
    return pc


@pytest.fixture
def home(shared_origin):
    """The origin, with a new project in `app` and an empty log."""
    shared_origin.run('rm -rf app "$MESH_LOG"')
    shared_origin.write("app/a.c", SOURCE)
    return shared_origin


def places(pc):
    return [line["where"] for line in pc.log() if line["output"].endswith(".o")]


@pytest.mark.parametrize("name", DRIVERS)
def test_the_compile_behind_a_driver_runs_remotely(home, name):
    home.run(f"""set -e; export CC={name} CFLAGS=-g PATH=~/{"shadow" if name == "gcc" else "bin"}:$PATH
        make -s a.o; mv a.o plain.o
        mesh build make -s a.o; cmp a.o plain.o; rm a.o
        mesh {name} -g -c -o a.o a.c; cmp a.o plain.o""", cwd="app")
    assert [line["where"] for line in home.log() if "-dumpmachine" not in line["reason"]] == ["remote"] * 2


def test_a_driver_may_run_on_another_copy_of_glibc(home):
    need("patchelf")
    home.run("""set -e; mkdir store; cp -L $(ldd /bin/sh | grep -o '/[^ ]*') /bin/sh store
        patchelf --set-interpreter "$PWD"/store/ld-* --set-rpath "$PWD/store" store/sh
        printf '#!%s\\nexec /usr/bin/gcc "$@"\\n' "$PWD/store/sh" >wrapped; chmod +x wrapped""", cwd="app")
    home.assert_same_as_plain("./wrapped -c a.c", ["a.o"], "remote", cwd="app")


def test_a_drivers_failure_and_messages_are_its_own(home):
    home.write("app/fussy", '#!/bin/sh\necho before; gcc "$@"; echo after >&2; exit 7\n', mode=0o755)
    home.assert_same_as_plain("./fussy -c a.c", ["a.o"], "remote", cwd="app")


def test_a_program_that_starts_no_compiler_is_logged(home):
    home.write("app/own-cc", '#!/bin/sh\ncp "$2" a.o\n', mode=0o755)
    home.run("mesh build sh -c './own-cc -c a.c'", cwd="app")
    (line,) = home.log()
    assert "own-cc is no compiler that mesh knows" in line["reason"]
    assert "own-cc is not" in home.run("mesh why a.c", cwd="app").stdout


def test_compilers_of_an_unknown_kind_do_not_all_run_at_once(pc):
    pc.write("own-cc", "#!/bin/sh\nmkdir running && sleep 0.1 && rmdir running\n", mode=0o755)
    pc.run("seq 4 | taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') xargs -P4 -I% mesh ./own-cc -c %.c")


def test_a_driver_is_reproducible_with_and_without_mesh(home):
    home.run("""set -e; export MESH_REPRODUCIBLE=1; mkdir .git; mesh musl-gcc -g -c a.c; cp -r . ../copy
        cd ../copy; MESH=off mesh musl-gcc -g -c a.c; cmp a.o ../app/a.o; rm -r ../copy""", cwd="app")


@pytest.mark.parametrize("name", ["mpicc.mpich", "site-compiler"])
def test_a_serial_build_with_a_driver_is_compiled_ahead(home, name):
    write_sources(home)
    home.write("app/Makefile", MAKEFILE)
    assert Build(home, f"make CC={name}").wait_for_results().finish() == len(NAMES)


@pytest.mark.parametrize("start", ["env -i PATH=/usr/bin:/bin", "env -i", "env -i MESH_CACHE=off A=1"])
@pytest.mark.parametrize("command", ["/usr/bin/env", "/bin/bash -c export", "/bin/sh -c /usr/bin/env"])
def test_a_cleared_environment_stays_cleared(home, start, command):
    plain = home.run(f"{start} {command}")
    assert home.run(f"mesh build {start} {command}").stdout == plain.stdout


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc", "'mesh gcc'"])
def test_compiles_run_remotely_from_a_cleared_environment(home, compiler):
    home.run(f'mesh build env -i PATH="$PATH" make -j a.o CC={compiler}', cwd="app")
    assert places(home) == ["remote"]


def test_a_recipe_does_not_get_the_users_cleared_variables(home):
    home.write("app/Makefile", 'out:\n\techo "[$$MESH_SIZE]" >$@\n')
    home.run('MESH_SIZE=5 mesh build --all-recipes env -i PATH="$PATH" make', cwd="app")
    assert home.path("app/out").read_text() == "[]\n"


def test_mesh_stays_off_in_a_cleared_environment(home):
    home.run('MESH=off mesh build env -i PATH="$PATH" make a.o', cwd="app")
    assert [line["reason"] for line in home.log()] == ["MESH=off"]


def test_scons(home):
    need("scons")
    home.write("app/SConstruct", 'DefaultEnvironment(tools=["gcc"]).Object("a.c")\n'
                                 'Command("variables", [], "env >$TARGET")\n')
    home.run("""set -e; scons -s; mkdir plain; mv a.o variables plain; mesh build scons -s
        cmp a.o plain/a.o; diff variables plain/variables""", cwd="app")
    assert places(home) == ["remote"]


@pytest.mark.slow
def test_the_compiles_that_go_starts(home):
    need("go")
    home.write("app/go.mod", "module app\n")
    home.write("app/main.go", GO_PROGRAM)
    home.write("app/a.c", "int answer(void) { return 42; }\n")
    home.run("""set -e; GOCACHE=$PWD/.plain go build -o plain
        GOCACHE=$PWD/.wrapped mesh build go build -o wrapped; cmp plain wrapped""", cwd="app", timeout=180)
    lines = [line for line in home.log() if line["file"].endswith(("a.c", ".cgo2.c", "_cgo_export.c"))]
    assert [line["where"] for line in lines] == ["remote"] * 3
