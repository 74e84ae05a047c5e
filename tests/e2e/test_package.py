"""The help, what is made from it, and the package. scripts/check-package installs that for real."""

import gzip
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from requirements import missing, need

SOURCE = Path(__file__).parents[2]


def output_of(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, timeout=300, **options).stdout


@pytest.fixture(scope="module")
def helps(mesh_binary):
    names = re.findall(r"^  ([a-z]+) ", output_of(mesh_binary, "help").split("Example")[0], re.M)
    assert {"up", "build", "doctor", "version"} <= set(names)
    return {name: output_of(mesh_binary, "help", name) for name in names}


def test_every_command_has_help_with_an_example(pc, helps):
    reference = (SOURCE / "docs/reference.md").read_text()
    for name, text in helps.items():
        assert pc.run(f"mesh {name} --help").stdout == text
        assert text.startswith(f"usage: mesh {name}") and f"mesh {name}" in text.split("\nExample:\n")[1]
        assert re.search(f"`mesh (--)?{name}", reference), f"docs/reference.md lacks {name}"


def test_the_man_page_has_the_reference_and_every_flag(helps, tmp_path):
    need("groff")
    output_of(SOURCE / "packaging/make-manual", tmp_path / "page", "1.2.3")
    page = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", stderr=subprocess.STDOUT,
                     input=gzip.decompress((tmp_path / "page").read_bytes()).decode())
    assert "troff:" not in page and "mesh 1.2.3" in page
    assert "`" not in page and "](" not in page
    reference = (SOURCE / "docs/reference.md").read_text().replace("\\|", "|")
    for code in re.findall(r"(?<!`)`([^`\n]+)`", reference):
        assert "".join(code.split()) in "".join(page.split())
    flags = set(re.findall(r"--[a-z-]+", " ".join(text.split("\nExample:")[0] for text in helps.values())))
    assert flags - {"--build"} <= set(re.findall(r"--[a-z-]+", page))  # that one is cmake's


def test_completion_follows_the_help(mesh_binary, helps):
    def complete(line):
        script = '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _mesh "$1"; echo "${COMPREPLY[@]}"'
        return output_of("bash", "-c", script, SOURCE / "packaging/completion.bash", mesh_binary,
                         *line.split(" ")).split()

    assert set(complete("")) == {*helps, "cc", "c++"}
    assert complete("help doc") == ["doctor"]
    assert complete("up --sl") == ["--slots"]
    assert complete("doctor -") == ["--help", "--json"]
    assert complete("cache ") == ["clear", "trim"]
    assert complete("build --a") == ["--all-recipes"]
    assert complete("build make --a") == complete("gcc -") == []


def test_symlinks_are_kept_for_installed_compilers_alone(pc):
    pc.write("lib/mesh/update-links", (SOURCE / "packaging/update-links").read_text(), mode=0o755)
    pc.run("mkdir lib/mesh/bin && ln -s x lib/mesh/bin/gone-gcc && lib/mesh/update-links")
    symlinks = {path.name: str(path.readlink()) for path in pc.path("lib/mesh/bin").iterdir()}
    assert set(symlinks.values()) == {f"{pc.home}/bin/mesh"}
    assert {"cc", "gcc", "g++"} <= set(symlinks)
    assert not {"c99-gcc", "gcc-ar", "ccache", "c++filt"} & set(symlinks)
    assert all(Path("/usr/bin", name).exists() for name in symlinks)


def make_room(mesh_binary, directory):
    """Returns the package, and the directory that it is unpacked in."""
    need("dpkg-deb")
    directory.mkdir()
    printed = output_of(SOURCE / "packaging/make-room", "lab-2", directory, mesh_binary, umask=0)
    package = Path(printed.strip())
    output_of("dpkg-deb", "--raw-extract", package, directory / "deb")
    return package, directory / "deb"


def test_a_room_package_keeps_a_new_key_to_itself(mesh_binary, tmp_path):
    package, files = make_room(mesh_binary, tmp_path / "first")
    assert package.stat().st_mode & 0o777 == 0o600
    assert output_of("dpkg-deb", "--field", package, "Package") == "mesh-room-lab-2\n"
    path = re.search("^key-file = (.*)", (files / "usr/share/mesh/room/room.conf").read_text(), re.M)[1]
    contents = output_of("dpkg-deb", "--contents", package)
    assert re.search(f"^-rw------- root/root .* [.]{path}$", contents, re.M)

    key = (files / path[1:]).read_bytes()
    assert key.startswith(b"meshkey1-")
    holders = [file.name for file in files.rglob("*") if file.is_file() and key.strip() in file.read_bytes()]
    assert holders == ["key"]
    assert (make_room(mesh_binary, tmp_path / "second")[1] / path[1:]).read_bytes() != key


@pytest.mark.parametrize("arguments, cause", [
    (["--room"], "needs a name"), (["--room", "Lab 2"], "not 'Lab 2'"), (["--room=../lab"], "not '../lab'"),
    (["--room", "--help"], "not '--help'"), (["--room", "lab", "."], "mesh-room-lab_1_all.deb exists")])
def test_no_room_package_is_made_under_a_bad_or_taken_name(tmp_path, arguments, cause):
    (tmp_path / "mesh-room-lab_1_all.deb").touch()
    job = subprocess.run([SOURCE / "scripts/package", *arguments], cwd=tmp_path, capture_output=True,
                         text=True, timeout=60)
    assert job.returncode == 1 and cause in job.stderr


def configure_package(root, home="/var/lib/mesh"):
    """Runs postinst on the directory `root`, with a new room key. Returns the commands that it called."""
    fakes = {name: f'echo {name} "$@" >>{root}/calls' for name in (
        "chown", "deb-systemd-helper", "systemd-sysusers", "apparmor_parser", "aa-enabled", "update-links")}
    fakes |= {"getent": f"echo mesh:x:999:999::{home}:/bin/sh", "stat": "echo 0"}
    for directory in "usr/lib/mesh", "usr/share/mesh/room":
        (root / directory).mkdir(parents=True)
    for name, text in fakes.items():
        (root / "usr/lib/mesh" / name).write_text(f"#!/bin/sh\n{text}\n")
        (root / "usr/lib/mesh" / name).chmod(0o755)
    for name in "key", "room.conf":
        (root / "usr/share/mesh/room" / name).touch()
    shutil.copy(SOURCE / "packaging/mesh.apparmor", root / "usr/share/mesh")
    script = re.sub(r"(?<=[ =>])/(etc|run|sys|usr/lib|usr/share)/", rf"{root}\g<0>",
                    (SOURCE / "packaging/debian/postinst").read_text().replace("\n/", "\n /"))
    output_of("sh", "-c", script, "postinst", "configure", env={"PATH": f"{root}/usr/lib/mesh:/usr/bin:/bin"})
    return (root / "calls").read_text()


@pytest.mark.parametrize("home, joins", [("/var/lib/mesh", True), ("/home/mesh", False)])
def test_a_person_called_mesh_is_not_given_the_rooms_key(tmp_path, home, joins):
    calls = configure_package(tmp_path, home)
    assert ("chown mesh" in calls) == ("enable mesh.service" in calls) == joins
    assert (tmp_path / "etc/mesh/room.conf").exists() == joins


@pytest.mark.parametrize("text, is_replaced", [
    ("profile mesh /usr/{,local/}bin/mesh flags=(unconfined) {\n}\n", True),
    ("# The administrator's.\n", False)], ids=["inherited", "other"])
def test_the_package_replaces_the_profile_that_builds_inherit(tmp_path, text, is_replaced):
    profiles = tmp_path / "etc/apparmor.d"
    (profiles / "abi").mkdir(parents=True)
    (profiles / "abi/4.0").touch()
    (profiles / "mesh").write_text(text)
    assert "apparmor_parser --replace" in configure_package(tmp_path)
    assert ("profile mesh-sandbox" in (profiles / "mesh").read_text()) == is_replaced
    assert (profiles / ("mesh.dpkg-old" if is_replaced else "mesh")).read_text() == text


@pytest.mark.parametrize("prefix, directory", [("/usr", "usr/lib"), ("/usr/local", "etc")])
def test_the_firewalld_service_is_where_firewalld_reads(tmp_path, prefix, directory):
    output_of("env", f"DESTDIR={tmp_path}", "cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DMESH_BINDIR=bin",
              "-P", SOURCE / "packaging/system.cmake")
    assert list(tmp_path.rglob("mesh.xml")) == [tmp_path / directory / "firewalld/services/mesh.xml"]


@pytest.mark.slow
def test_the_package_holds_what_is_installed(mesh_binary, tmp_path):
    build = mesh_binary.parent
    need("dpkg-shlibdeps")
    if not (build / "mesh.1.gz").exists():
        missing("MESH_BIN must be in a directory where everything is built")
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path, umask=0o022)
    (package,) = tmp_path.glob("mesh_*.deb")
    output_of("dpkg-deb", "--raw-extract", package, tmp_path / "deb")
    output_of("env", f"DESTDIR={tmp_path}/plain", "cmake", "--install", build, "--prefix", "/usr")

    def files(directory):
        return {str(path.relative_to(tmp_path / directory)) for path in (tmp_path / directory).rglob("*")
                if not path.is_dir() and path.parent.name != "DEBIAN"}

    assert files("deb") == files("plain") >= {
        "usr/bin/mesh", "usr/lib/systemd/system/mesh.service", "usr/lib/sysusers.d/mesh.conf",
        "usr/lib/mesh/update-links", "usr/share/mesh/mesh.apparmor", "usr/share/man/man1/mesh.1.gz",
        "usr/share/bash-completion/completions/mesh", "usr/share/doc/mesh/copyright"}
    changelog = gzip.decompress((tmp_path / "deb/usr/share/doc/mesh/changelog.gz").read_bytes()).decode()
    assert changelog.startswith(f"mesh ({output_of('dpkg-deb', '--field', package, 'Version').strip()})")
    assert f" -- {output_of('dpkg-deb', '--field', package, 'Maintainer').strip()}  " in changelog
    conffiles = (tmp_path / "deb/DEBIAN/conffiles").read_text().split()
    assert set(conffiles) == {f"/{name}" for name in files("deb") if not name.startswith("usr/")}
    assert 'ExecStart="/usr/bin/mesh"' in (tmp_path / "deb/usr/lib/systemd/system/mesh.service").read_text()
    assert "libc6 (>=" in output_of("dpkg-deb", "--field", package, "Depends")
    assert all(" root/root " in line and line[8] != "w"
               for line in output_of("dpkg-deb", "--contents", package).splitlines())
