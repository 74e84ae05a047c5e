"""Builds under fakeroot, eatmydata, a user namespace and dpkg-buildpackage, with no setting."""

import pytest

USES_CACHE = True
pytestmark = pytest.mark.needs("fakeroot", "eatmydata", "dpkg-buildpackage")

RULES = """#!/usr/bin/make -f
clean:
\trm -rf debian/tmp debian/files hello *.o
build build-arch build-indep:
binary binary-arch:
\t$(MAKE) -s CFLAGS="$$(dpkg-buildflags --get CFLAGS)"
\tinstall -D -o 7 -m 4755 hello debian/tmp/usr/bin/hello
\tmkdir debian/tmp/DEBIAN && dpkg-gencontrol && dpkg-deb -Zgzip -b debian/tmp ..
"""


@pytest.fixture(scope="module")
def origin(module_room):
    """Its node uses the default directories, which are named for the user."""
    origin, lender = module_room.pc(), module_room.pc()
    origin.env["MESH_HOME"] = None
    origin.up("--slots", 0)
    lender.up("--slots", 2, "--policy", "dedicated")
    module_room.wait_for_mesh()
    return origin


@pytest.mark.parametrize("prefix", ["fakeroot", "eatmydata", "eatmydata fakeroot", "unshare -r",
                                    "unshare -r unshare --map-user=77"])
def test_a_compile_runs_remotely_and_is_cached(origin, prefix):
    origin.write("app/a.c", f'const char *a = "{prefix}";')
    for where in "remote", "cache":
        origin.assert_same_as_plain("gcc -g -c a.c", ["a.o"], where, wrapper=f"{prefix} mesh", cwd="app")
    assert origin.run("ls -d /var/tmp/mesh-*").stdout.split() == ["/var/tmp/mesh-4242"]


def test_a_local_compile_under_fakeroot_is_cached(pc):
    pc.up("--slots", 1, "--interface", "lo")
    pc.write("app/a.c", "int a;")
    pc.run("touch -d yesterday app/a.c")
    for where in "local", "cache":
        pc.assert_same_as_plain("gcc -c a.c", ["a.o"], where, wrapper="fakeroot mesh", cwd="app")


def test_a_library_that_only_has_fakeroots_name_keeps_a_compile_local(origin):
    origin.write("app/b.c", "int b;")
    origin.run("mkdir -p own && gcc -shared b.c -o own/libfakeroot-sysv.so", cwd="app")
    for variables in "LD_PRELOAD=own/", "LD_LIBRARY_PATH=own LD_PRELOAD=":
        line = origin.assert_same_as_plain("gcc -c b.c", ["b.o"], "local", cwd="app",
                                           wrapper=f"{variables}libfakeroot-sysv.so mesh")
        assert line["reason"] == "LD_PRELOAD is set"


def test_other_commands_see_fakeroots_owners(origin):
    origin.write("app/Makefile", "")
    job = origin.run("fakeroot sh -c 'chown 7 Makefile; mesh run stat -c %u Makefile'", cwd="app")
    assert job.stdout == "7\n"
    assert "fakeroot" in origin.log()[-1]["reason"]
    origin.run("eatmydata mesh run cat Makefile", cwd="app")
    assert origin.log()[-1]["where"] == "remote"


def test_a_serial_build_under_fakeroot_is_compiled_ahead(origin):
    for name in "abcd":
        origin.write(f"serial/{name}.c", f"int serial_{name};")
    origin.write("serial/Makefile", "all: a.o b.o c.o d.o\n%.o: %.c\n\tcc -c $<\n\tsleep 0.3\n")
    assert "ahead" in origin.run("fakeroot mesh build make -s", cwd="serial").stderr


def test_dpkg_buildpackage_makes_the_same_package(origin):
    origin.write("deb/hello/hello.c", "int main(void) { return 0; }")
    origin.write("deb/hello/Makefile", "hello: hello.o\n")
    origin.write("deb/hello/debian/rules", RULES, 0o755)
    origin.write("deb/hello/debian/control", "Source: hello\nMaintainer: A <a@example.org>\n"
                 "Rules-Requires-Root: binary-targets\n\nPackage: hello\nArchitecture: any\nDescription: x\n")
    origin.write("deb/hello/debian/changelog", "hello (1) unstable; urgency=low\n\n  * x\n\n"
                 " -- A <a@example.org>  Mon, 01 Jan 2024 00:00:00 +0000\n")
    build = "dpkg-buildpackage -d -T clean,binary >&2 && cksum ../*.deb && rm ../*.deb"
    plain, lines_before = origin.run(build, cwd="deb/hello").stdout, len(origin.log())
    assert origin.run(f"mesh build {build}", cwd="deb/hello").stdout == plain
    assert [line["where"] for line in origin.log()[lines_before:] if line["file"] == "hello.c"] == ["remote"]
