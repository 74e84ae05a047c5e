"""Compiles on a lender that has no compiler: which layouts run remotely, and which must not."""

import time

import pytest

from sources import HELLO, assert_hello_runs

RELOCATE_GCC = """set -e
    mkdir -p opt/gcc/bin
    cp -L /usr/bin/gcc opt/gcc/bin/gcc
    for part in $(gcc -print-prog-name=cc1) $(gcc -print-file-name=include); do
        mkdir -p "opt/gcc/$(dirname "${part#/usr/}")"
        cp -r "$part" "opt/gcc/${part#/usr/}"
    done"""

WANDERING_ASSEMBLER = """
#include <fcntl.h>
#include <unistd.h>
static int copy_note(int out) {
    char note = '-';
    read(open("note.inc", O_RDONLY), &note, 1);
    return write(out, &note, 1) != 1;
}
int main(void) {
    int out = creat("a.o", 0666), top = open(".", O_RDONLY);
    return open("a.s", O_RDONLY) < 0 ||
        copy_note(out) || chdir("below") || copy_note(out) || fchdir(top) || copy_note(out);
}"""


def test_the_log_names_the_lender(origin, lender):
    started = time.monotonic()
    line = assert_hello_runs(origin, "remote")
    assert (line["node"], line["reason"]) == (lender.name, "")
    assert 0 < line["ms"] <= 1000 * (time.monotonic() - started)


def test_a_lone_source_in_the_home_directory(origin):
    origin.write("hw1.h", "#define ANSWER 42\n")
    origin.write("hw1.c", f'#include "hw1.h"\nint answer = ANSWER;\n{HELLO}')
    origin.assert_same_as_plain("gcc -g -c hw1.c", ["hw1.o"], where="remote")


def test_a_build_directory_beside_the_sources(origin):
    origin.write("src/app/CMakeLists.txt", "project(app C)\n")
    origin.write("src/app/include/app.h", '#include "config.h"\n')
    origin.write("src/app/lib/app.c", '#include "../include/app.h"\nint version = VERSION;\n')
    origin.write("build/app/config.h", "#define VERSION 3\n")
    origin.assert_same_as_plain("gcc -g -I. -MD -c ~/src/app/lib/app.c -o app.o", ["app.o", "app.d"],
                                where="remote", cwd="build/app")


def test_headers_from_a_package_manager(origin):
    include = ".conan2/p/zlib1a2b/p/include"
    origin.write(f"{include}/package.h", '#include "detail/version.h"\n')
    origin.write(f"{include}/detail/version.h", "#define VERSION 3\n")
    origin.write("app/a.c", "#include <package.h>\nint version = VERSION;\n")
    origin.assert_same_as_plain(f"gcc -g -isystem ~/{include} -c a.c", ["a.o"], where="remote", cwd="app")


def test_a_compiler_in_the_home_directory(origin):
    origin.run(RELOCATE_GCC)
    assert origin.run("opt/gcc/bin/gcc -print-prog-name=cc1").stdout.startswith(f"{origin.home}/opt/")
    origin.write("app/a.c", HELLO)
    origin.assert_same_as_plain("~/opt/gcc/bin/gcc -g -c a.c", ["a.o"], where="remote", cwd="app")
    origin.assert_same_as_plain("gcc -g -MD -c a.c", ["a.o", "a.d"], where="remote", cwd="app",
                                env={"PATH": f"{origin.home}/opt/gcc/bin:{origin.env['PATH']}"})


def test_an_edited_header_is_seen_by_the_next_build(origin):
    origin.write("app/a.c", '#include "value.h"\nint value = VALUE;\n')
    objects = set()
    for value in range(3):
        origin.write("app/value.h", f"#define VALUE {value}\n")
        origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="remote", cwd="app")
        objects.add(origin.path("app/a.o").read_bytes())
    assert len(objects) == 3


def test_the_same_relative_names_in_several_directories(origin):
    origin.write("app/Makefile", "")
    origin.write("app/shared/value.h", "#define VALUE 1\n")
    origin.write("app/two/value.h", "#define VALUE 2\n")
    for directory in ("one", "two"):
        origin.write(f"app/{directory}/a.c", '#include "value.h"\nint value = VALUE;\n')
    compile_it = "gcc -I../shared -MD -c a.c"
    for directory in ("one", "two", "one", "two"):
        origin.assert_same_as_plain(compile_it, ["a.o", "a.d"], where="remote", cwd=f"app/{directory}")
    origin.run("mv two/value.h one", cwd="app")
    for directory in ("one", "two"):
        origin.assert_same_as_plain(compile_it, ["a.o", "a.d"], where="remote", cwd=f"app/{directory}")
    origin.run("mv one spare && mv two one && mv spare two", cwd="app")
    for directory in ("one", "two"):
        origin.assert_same_as_plain(compile_it, ["a.o", "a.d"], where="remote", cwd=f"app/{directory}")


def test_a_pass_that_changes_its_directory(origin):
    origin.write("app/as.c", WANDERING_ASSEMBLER)
    origin.write("app/a.s", "")
    origin.write("app/below/note.inc", "b")
    origin.run("mkdir tools && gcc as.c -o tools/as", cwd="app")
    for _ in range(2):
        origin.assert_same_as_plain("gcc -Btools/ -c a.s", ["a.o"], where="remote", cwd="app")
        assert origin.path("app/a.o").read_text() == "-b-"


def test_a_failing_compile_is_rerun_locally(origin):
    origin.write("app/a.c", "int broken = ;\n")
    line = origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="local", cwd="app")
    assert line["reason"] and not origin.path("app/a.o").exists()


@pytest.mark.parametrize("secret", [".ssh/x", "app/.git/x", "diary/x", "diary/x.h"])
def test_a_private_file_makes_the_compile_run_locally(origin, lender, secret):
    origin.write("app/.git/HEAD", "ref: refs/heads/main\n")
    origin.write(secret, 'const char word[] = "confidential";\n')
    # Guarded, so that a refusal that posed as a missing file would give another object.
    origin.write("app/a.c", f'#if __has_include("../{secret}")\n#include "../{secret}"\n#endif\n')
    line = origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="local", cwd="app")
    assert secret.split("/")[-2] in line["reason"]
    assert lender.run('grep -rl confidential "$MESH_HOME"', check=False).stdout == ""


def test_a_compile_does_not_see_the_lenders_files(origin, lender):
    lender.write("/tmp/app/lenders.h", "int leaked;\n")
    origin.write("/tmp/app/a.c", '#if __has_include("lenders.h")\n#include "lenders.h"\n#endif\nint a;\n')
    origin.assert_same_as_plain("gcc -c a.c", ["a.o"], where="remote", cwd="/tmp/app")
    assert not lender.path("/tmp/app/a.o").exists()


def test_several_origins_with_the_same_paths_get_their_own_results(room):
    *origins, lender = room.mesh(0, 0, 0, 2)
    lender.hide_compilers()
    compile_all = "seq 6 | xargs -P 6 -I % {} gcc -g -DNUMBER=% -c a.c -o {}-%.o"
    for pc in origins:
        pc.write("/tmp/app/owner.h", f'#define OWNER "{pc.name}"\n')
        pc.write("/tmp/app/a.c", '#include "owner.h"\nconst char owner[] = OWNER;\nint number = NUMBER;\n')
        pc.run(compile_all.format("", "plain"), cwd="/tmp/app")
    for job in [pc.start(compile_all.format("mesh", "lent"), cwd="/tmp/app") for pc in origins]:
        job.wait()
    for pc in origins:
        pc.run("for n in $(seq 6); do cmp plain-$n.o lent-$n.o || exit; done", cwd="/tmp/app")
        assert [(line["where"], line["node"]) for line in pc.log()] == [("remote", lender.name)] * 6


def test_a_file_whose_name_is_pasted_together_keeps_the_compile_local(origin, lender):
    origin.write("app/rows_a.tbl", "int rows;\n")
    origin.write("app/a.c", "#define TEXT(x) #x\n#define ROWS(x) TEXT(rows_##x.tbl)\n#include ROWS(a)\n")
    line = origin.assert_same_as_plain("gcc -c a.c", ["a.o"], "local", cwd="app")
    assert "app/rows_a.tbl is not served" in line["reason"]
