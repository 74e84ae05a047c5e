"""The cache answers configure tests, links and failures included, as the plain compiler would."""

import re
import signal

import pytest

from emulation import send_signal, wait_until
from requirements import need

USES_CACHE = True
CALLS_EXTRA = "char extra(void);\nint main(void) { return extra(); }\n"
INCLUDES_EXTRA = "#include <extra.h>\nint main(void) { return EXTRA; }\n"
# The preprocessor would expand this to 2^40 nothings.
ENDLESS = "#define M0\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40)) + "M40\n"
CONFIGURE_AC = """AC_INIT([app], [1])
AC_CONFIG_HEADERS([config.h])
AC_PROG_CC
AC_PROG_CPP
AC_CHECK_HEADERS([extra.h])
AC_CHECK_LIB([extra], [extra])
AC_CHECK_FUNCS([strdup no_such_function])
AC_CHECK_SIZEOF([long])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""


@pytest.fixture(scope="module")
def module_pc(module_room):
    return module_room.mesh(1)[0]


@pytest.fixture
def pc(module_pc, request):
    """With a project in `app` that no other test has compiled, and an empty `prefix` in that."""
    module_pc.run("rm -rf app; mkdir -p app/prefix; touch app/Makefile")
    module_pc.mark = f"/* {request.node.name} */\n"
    return module_pc


def probe(pc, command, where, outputs=(), **options):
    return pc.assert_same_as_plain(command, outputs, where=where, cwd="app", **options)


def install_library(pc):
    pc.run("echo 'char extra(void) { return 0; }' | gcc -c -x c - -o extra.o && ar rc libextra.a extra.o",
           cwd="app/prefix")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags, outputs", [("-c -g", ["conftest.o"]), ("-o conftest -g -lm", ["conftest"]),
                                            ("-E", [])])
def test_each_kind_of_probe_is_cached(pc, compiler, flags, outputs):
    pc.write("app/conftest.c", pc.mark + "#include <stdio.h>\nint main(void) { return 0; }\n")
    for where in "local", "cache":
        probe(pc, f"{compiler} conftest.c {flags}", where, outputs)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_failure_stands_until_the_header_is_installed(pc, compiler):
    pc.write("app/conftest.c", pc.mark + INCLUDES_EXTRA)
    command = f"{compiler} -Iprefix -c conftest.c"
    assert [probe(pc, command, where, ["conftest.o"])["status"] for where in ("local", "cache")] == [1, 1]
    pc.write("app/prefix/extra.h", "#define EXTRA 0\n")
    assert probe(pc, command, "local", ["conftest.o"])["status"] == 0
    pc.run("rm app/prefix/extra.h")
    assert probe(pc, command, "cache", ["conftest.o"])["status"] == 1


def test_a_failure_stands_until_the_library_is_installed(pc):
    pc.write("app/conftest.c", pc.mark + CALLS_EXTRA)
    command = "gcc -o conftest conftest.c -Lprefix -lextra"
    assert [probe(pc, command, where, ["conftest"])["status"] for where in ("local", "cache")] == [1, 1]
    install_library(pc)
    assert [probe(pc, command, where, ["conftest"])["status"] for where in ("local", "cache")] == [0, 0]


def test_a_failure_does_not_leave_an_old_output_that_the_compiler_would_remove(pc):
    pc.write("app/conftest.c", pc.mark + CALLS_EXTRA)
    for _ in range(2):
        pc.run("! mesh gcc -o conftest conftest.c", cwd="app")
    assert pc.log()[-1]["where"] == "cache"
    pc.run("echo old >conftest; ! mesh gcc -o conftest conftest.c && test ! -e conftest", cwd="app")


def test_a_full_disk_is_not_remembered(pc):
    pc.write("app/conftest.c", pc.mark + "char big[1 << 20] = {1};\n")
    pc.run("mount -n -t tmpfs -o size=64k,mode=777 none app/prefix", root=True)
    try:
        assert "No space" in pc.run("! mesh gcc -c conftest.c -o prefix/conftest.o", cwd="app").stderr
        pc.run("mount -n -o remount,size=8m app/prefix", root=True)
        line = probe(pc, "gcc -c conftest.c -o prefix/conftest.o", "local", ["prefix/conftest.o"])
        assert line["status"] == 0
    finally:
        pc.run("umount -n app/prefix", root=True)


def test_a_closed_directory_is_not_remembered(pc):
    pc.write("app/conftest.c", pc.mark)
    pc.run("chmod 555 prefix; ! mesh gcc -c conftest.c -o prefix/conftest.o && chmod 755 prefix", cwd="app")
    assert probe(pc, "gcc -c conftest.c -o prefix/conftest.o", "local", ["prefix/conftest.o"])["status"] == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_missing_output_directory_is_not_remembered(pc, compiler):
    pc.write("app/conftest.c", pc.mark)
    command = f"{compiler} -c conftest.c -o later/conftest.o"
    pc.run(f"! mesh {command} && mkdir later", cwd="app")
    assert probe(pc, command, "local", ["later/conftest.o"])["status"] == 0


def test_a_killed_pass_is_not_remembered(pc):
    pc.write("app/conftest.c", pc.mark + ENDLESS)
    for _ in range(2):
        job = pc.start("! mesh gcc -c conftest.c", cwd="app")
        wait_until(lambda: pc.is_running("cc1"), "the compiler to run")
        send_signal([pid for pid, name in pc.processes().items() if name == "cc1"], signal.SIGKILL)
        assert "Killed signal" in job.wait().stderr


@pytest.mark.parametrize("verify, second", [(0, "cache"), (100, "local")])
def test_another_pc_gets_the_answer_unless_it_verifies_that(room, verify, second):
    pcs = room.pc(), room.pc()
    for each in pcs:
        each.up("--verify", verify)
        each.write("app/conftest.c", CALLS_EXTRA)
    room.wait_for_mesh()
    for each, where in zip(pcs, ("local", second)):
        line = probe(each, "gcc -o conftest conftest.c -lmissing", where, ["conftest"])
    assert line["status"] == 1 and ("verif" in line["reason"]) == bool(verify)


@pytest.mark.parametrize("flag, status", [("-fno-common", 0), ("-fno-such-option", 1)])
def test_kbuild_probes_hit_whatever_their_scratch_directory(pc, flag, status):
    for pid, where in (("123", "local"), ("45678", "cache")):
        pc.run(f"mkdir app/.tmp_{pid}")
        output = f".tmp_{pid}/tmp"
        line = probe(pc, f"gcc -Werror {flag} -c -x c /dev/null -o {output}", where, [output])
        assert line["status"] == status
        pc.run(f"rm -r app/.tmp_{pid}")


def test_a_result_that_names_its_scratch_directory_is_not_reused(pc):
    for pid in "123", "456":
        pc.run(f"mkdir app/.tmp_{pid}")
        probe(pc, f"gcc -MD -c -x c /dev/null -o .tmp_{pid}/tmp.o", "local",
              [f".tmp_{pid}/tmp.o", f".tmp_{pid}/tmp.d"])


def test_an_option_is_tried_with_no_files_at_all(pc):
    for where in "local", "cache":
        probe(pc, "gcc -Wshadow -S -x c /dev/null -o /dev/null", where)


def test_configure_writes_the_same_files_as_things_are_installed_and_removed(pc):
    need("autoconf")
    pc.write("app/configure.ac", CONFIGURE_AC)
    pc.write("app/Makefile.in", "LIBS = @LIBS@\nCFLAGS = @CFLAGS@\n")
    pc.run("autoconf && autoheader", cwd="app")

    def configure(prefix):
        lines_before = len(pc.log())
        job = pc.run(f"rm -f config.h; {prefix} ./configure CPPFLAGS=-Iprefix LDFLAGS=-Lprefix", cwd="app")
        files = [pc.path(f"app/{name}").read_text() for name in ("config.h", "Makefile", "config.status")]
        probes = [line["where"] for line in pc.log()[lines_before:] if "conftest" in line["file"]]
        return (job.stdout, *files), probes

    without, _ = configure("")
    assert configure("mesh build")[0] == without
    pc.write("app/prefix/extra.h", "")
    install_library(pc)
    installed, _ = configure("")
    assert re.search(r"#define HAVE_EXTRA_H 1.*#define HAVE_LIBEXTRA 1", installed[1], re.S)
    assert configure("mesh build")[0] == installed
    pc.run("rm app/prefix/*")
    written, probes = configure("mesh build")
    assert written == without
    assert len(probes) > 20 and set(probes) == {"cache"}
