"""The cache on one PC, for compiles that ran on its own core and on a lender's."""

import json
import signal
from pathlib import Path

import pytest

from emulation import wait_until
from sources import HELLO, SLOW

USES_CACHE = True
WARNS = '#include "value.h"\nint f(void) { int unused; return VALUE; }\n'


@pytest.fixture(scope="module")
def pcs(module_room):
    """One that runs everything itself, and one that has a lender run everything."""
    alone = module_room.pc()
    origin, lender = module_room.mesh(0, 2)
    alone.up("--private", "--slots", 2)
    return {"local": alone, "remote": origin}


@pytest.fixture(params=["local", "remote"])
def where(request):
    return request.param


@pytest.fixture
def app(pcs, where, request):
    """The PC, with an empty cache and a project of its own in `app`."""
    pc = pcs[where]
    pc.run("rm -rf app other; mesh cache clear")
    pc.write("app/Makefile", "")
    pc.write("app/value.h", f"#define VALUE 1 /* {request.node.name} */\n")
    pc.write("app/a.c", WARNS)
    return pc


def compile_a(pc, where, flags="-g", outputs=("a.o",), cwd="app", compiler="gcc", **options):
    return pc.assert_same_as_plain(f"{compiler} {flags} -c a.c", outputs, where=where, cwd=cwd, **options)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_messages_and_side_files_are_replayed(app, where, compiler):
    for expected in (where, "cache"):
        compile_a(app, expected, "-g -Wall -MD -fstack-usage -gsplit-dwarf", ["a.o", "a.d", "a.su", "a.dwo"],
                  compiler=compiler)
    assert "unused" in app.run(f"mesh {compiler} -Wall -c a.c", cwd="app").stderr


def test_an_edit_misses_and_undoing_it_hits(app, where):
    first = app.path("app/value.h").read_text()
    compile_a(app, where)
    app.write("app/value.h", first.replace("1", "2", 1))
    compile_a(app, where)
    app.write("app/value.h", first)
    compile_a(app, "cache")


def test_an_old_output_is_replaced_but_a_hard_linked_one_is_left_to_the_compiler(app, where):
    app.run("mesh gcc -MD -c a.c; cp a.o good; echo old >a.o; mesh gcc -MD -c a.c; cmp a.o good", cwd="app")
    app.run("ln a.d twin.d; echo old >a.d; mesh gcc -MD -c a.c; cmp a.d twin.d; grep a.c a.d", cwd="app")
    assert [line["where"] for line in app.log()[-3:]] == [where, "cache", where]


@pytest.mark.parametrize("macro", ["__TIME__", "__TIMESTAMP__", "PASTE(__DA, TE__)"])
def test_a_compile_that_read_the_clock_is_never_cached(app, macro):
    app.write("app/a.c", f"#define PASTE(a, b) a##b\nconst char *when = {macro};\n")
    app.run("mesh gcc -c a.c; mesh gcc -c a.c", cwd="app")
    assert [line["where"] for line in app.log()[-2:]] == ["local", "local"]


@pytest.mark.parametrize("stamp", ["__DATE__ __TIMESTAMP__", "PASTE(__TI, MESTA, MP__) __DATE__"])
def test_a_fixed_clock_is_cached_but_a_file_time_is_still_minded(app, where, stamp):
    env = {"SOURCE_DATE_EPOCH": "86400"}
    app.write("app/a.c", '#include "value.h"\nconst char *when = __DATE__;\n')
    compile_a(app, where, env=env)
    app.run("touch -d yesterday app/a.c")
    compile_a(app, "cache", env=env)
    compile_a(app, where, env={"SOURCE_DATE_EPOCH": "864000"})
    app.write("app/a.c", f'#include "value.h"\n#define PASTE(a, b, c) a##b##c\nconst char *when = {stamp};\n')
    compile_a(app, where, env=env)
    app.run("touch -d yesterday app/a.c")
    compile_a(app, where, env=env)


def test_another_directory_hits_only_where_the_bytes_are_certain(app, where):
    app.run("cp -r app other")
    for flags, elsewhere in (("-O2 -Wall -MD", "cache"), ("-g", where), ("-flto -frandom-seed=1", where)):
        compile_a(app, where, flags)
        compile_a(app, elsewhere, flags, cwd="other")


def test_a_source_that_names_its_own_directory_is_not_shared(app, where):
    app.write("app/a.c", f'#include "{app.home}/app/value.h"\nint value = VALUE;\n')
    compile_a(app, where, "")
    app.run("cp -r app other; echo '#define VALUE 7' >app/value.h")
    compile_a(app, "local", "", cwd="other")


def test_a_path_that_leaves_the_project_and_comes_back(app, where):
    app.run("sed -i 's,value.h,../app/value.h,' app/a.c")
    compile_a(app, where, "")
    app.run("cp -r app other; echo '#define VALUE 7' >app/value.h")
    compile_a(app, "local", "", cwd="other")


def test_another_assembler_along_the_path_is_noticed(app, where):
    compile_a(app, where, "")
    path = {"PATH": f"{app.home}/other:{app.env['PATH']}"}
    compile_a(app, "cache", "", env=path)
    app.write("other/as", '#!/bin/sh\necho mine >&2; exec /usr/bin/as "$@"\n', mode=0o755)
    compile_a(app, "local", "", env=path)


def test_a_project_that_is_reached_from_a_directory_above_it(app, where):
    app.run("mkdir above; mv app above; cd above; sed -i 's,.value.h.,<app/value.h>,' app/a.c")
    compile_a(app, where, f"-I{app.home}/above", cwd="above/app")
    app.run("cp -r app other; echo '#define VALUE 7' >app/value.h", cwd="above")
    compile_a(app, where, f"-I{app.home}/above", cwd="above/other")
    app.run("rm -r above")


def test_a_header_appears_in_a_directory_that_is_along_the_path_too(app, where):
    env = {"CPATH": f"{app.home}/other", "PATH": f"{app.home}/other:{app.env['PATH']}"}
    app.run(r"""mkdir other; printf '#if __has_include(<config>)\nint yes;\n#endif\n' >>app/a.c""")
    compile_a(app, where, "", env=env)
    app.write("other/config", "")
    compile_a(app, where, "", env=env)


def test_an_object_that_names_a_symlink_to_its_directory(app, where):
    app.write("app/a.c", r'''#include "value.h"
        asm(".file 1 \"x.c\"\n.text\n.loc 1 1\nnop");''')
    app.run("cp -r app other; ln -sfn app link; cd link; mesh gcc -c a.c")
    compile_a(app, where, "", cwd="other")


def test_debug_sections_that_nobody_asked_for_may_hide_the_directory(app, where):
    app.write("app/a.c", r'''#include "value.h"
        asm(".file 0 \".\" \"x.c\"\n.file 1 \"x.c\"\n.text\n.loc 1 1\nnop\n"
            ".section .debug_info\n.byte 0\n.text");''')
    app.run("cp -r app other")
    compile_a(app, where, "")
    assert app.home.encode() not in app.path("app/a.o").read_bytes()
    compile_a(app, where, "", cwd="other")


def test_coverage_stamps_are_not_cached(app, where):
    app.run("mesh gcc --coverage -c a.c; mesh gcc --coverage -c a.c", cwd="app")
    assert [line["where"] for line in app.log()[-2:]] == [where, where]


def test_a_hint_that_names_an_unused_macro(app, where):
    app.write("app/a.c", '#pragma GCC diagnostic warning "-Wimplicit-function-declaration"\n'
                         '#include "value.h"\nint f(void) { return frobnicat(); }\n')
    for flags in ("-Dfrobnicate=1", "", "-fno-diagnostics-show-option -Dfrobnicate=1",
                  "-fno-diagnostics-show-option"):
        compile_a(app, where, flags, env={"MESH_REPRODUCIBLE": "1"})


@pytest.mark.parametrize("compiler, second", [
    ("gcc", "cache"), ("clang", "cache"), ("clang @bare.modmap", "cache"), ("clang @full.modmap", None)])
def test_an_unused_macro_is_ignored(app, where, compiler, second):
    app.run("cd app; touch bare.modmap; echo -fdebug-macro >full.modmap; cp -r . ../other")
    for number, directory in enumerate(("app", "other" if second == "cache" else "app")):
        app.run(f"MESH_REPRODUCIBLE=1 mesh {compiler} -g -Wall -DBUILD_ID={number} -c a.c", cwd=directory)
    assert [line["where"] for line in app.log()[-2:]] == [where, second or where]


@pytest.mark.parametrize("compiler, flags, bare, full", [
    ("g++", "-fmodules-ts -fmodule-mapper=", "$root .\n", "$root .\nshape shape.gcm\n"),
    ("clang++", "@", "", "-g -gz")])
def test_cmake_s_module_map_counts_only_if_it_names_something(app, where, compiler, flags, bare, full):
    for text, elsewhere in ((bare, "cache"), (full, where)):
        app.write("app/a.o.modmap", text)
        app.run("rm -rf other; cp -r app other")
        compile_a(app, where, f"{flags}a.o.modmap -MD -x c++", ["a.o", "a.d"], compiler=compiler)
        compile_a(app, elsewhere, f"{flags}a.o.modmap -MD -x c++", ["a.o", "a.d"], "other", compiler)


def test_a_specs_file_that_the_driver_finds_may_ask_for_this_processor(app, where):
    env = {"LIBRARY_PATH": f"{app.home}/app/lib"}
    for option, places in (("-O1", (where, "cache")), ("-mtune=native", ("local", "local"))):
        app.write("app/lib/specs", f"{app.run('gcc -dumpspecs').stdout}*self_spec:\n{option}\n\n")
        for place in places:
            compile_a(app, place, env=env)


@pytest.mark.parametrize("directory", ["", "lib/"])
def test_a_specs_file_is_cached_only_if_it_just_adds_options(app, where, directory):
    env = {"LIBRARY_PATH": f"{app.home}/app/lib", "GCC_LEVEL": "-O"}
    app.write(f"app/{directory}outer.specs", "%include <inner.specs>\n")
    uncached = "local" if directory else where
    for spec, places in (("-O1", (where, "cache")), ("%:getenv(GCC_LEVEL 1)", (uncached, uncached))):
        app.write(f"app/{directory}inner.specs", f"*cc1_options:\n+ {spec}\n\n")
        for place in places:
            compile_a(app, place, "--specs=outer.specs", env=env)


@pytest.mark.slow
def test_a_compile_with_more_misses_than_a_manifest_can_list_is_cached(app, where):
    app.run("seq -f part%g 500 | xargs mkdir -p last/lib && seq -f last/lib/%g.h 420 | xargs touch &&"
            "seq -f '#include <lib/%g.h>' 420 >a.c", cwd="app")
    for place in where, "cache":
        compile_a(app, place, "$(seq -f -Ipart%g 500) -Ilast")


def test_nobody_waits_for_a_suspended_compile(pcs):
    pc = pcs["local"]
    pc.write("one/slow.c", SLOW)
    pc.write("two/slow.c", SLOW)
    first = pc.start("exec mesh gcc -O2 -c slow.c", cwd="one")
    wait_until(lambda: pc.is_running("cc1"), "the compiler to start")
    first.signal(signal.SIGSTOP)
    pc.run("mesh gcc -O2 -c slow.c", cwd="two")
    pc.thaw()
    first.wait()


def test_off_neither_reads_nor_writes(app, where):
    compile_a(app, where, env={"MESH_CACHE": "off"})
    compile_a(app, where)
    compile_a(app, where, env={"MESH_CACHE": "off"})
    compile_a(app, "cache")


def test_a_failure_is_not_cached(app):
    app.write("app/a.c", "int broken = ;\n")
    compile_a(app, "local")
    compile_a(app, "local")


@pytest.mark.parametrize("damage", ["truncate -s 70", "shred -n 1 -s 200"])
def test_damage_is_a_miss(pcs, damage):
    pc = pcs["local"]
    pc.write("damaged/a.c", f"{HELLO}/* {damage} */\n")
    compile_a(pc, "local", cwd="damaged")
    directory = json.loads(pc.run("mesh cache --json").stdout)["folder"]
    pc.run(f"find {directory} -type f -exec {damage} {{}} +")
    compile_a(pc, "local", cwd="damaged")
    compile_a(pc, "cache", cwd="damaged")


@pytest.mark.parametrize("compiler, reproducible", [("gcc", ""), ("gcc", "1"), ("clang", "1")])
def test_random_header_changes_never_give_a_stale_result(app, where, compiler, reproducible):
    app.write("churn.py", (Path(__file__).parent / "fakes/header_churn.py").read_text())
    steps, before = 60 if compiler == "gcc" else 24, len(app.log())
    directories = "one a/longer/two" if reproducible else "one"
    app.run(f"python3 churn.py {len(where + compiler + reproducible)} {steps} {compiler} {directories}",
            env={"MESH_REPRODUCIBLE": reproducible}, timeout=120)
    places = [line["where"] for line in app.log()[before:]]
    assert places.count("cache") >= steps // 4 and places.count(where) >= steps // 12
