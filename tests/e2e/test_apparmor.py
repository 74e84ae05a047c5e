"""The AppArmor profiles, and the copy of mesh that they name. No kernel enforces them here."""

import subprocess
from pathlib import Path

import pytest
from emulation import BIN
from requirements import debian_root

SOURCE = Path(__file__).parents[2]


@pytest.mark.needs("strace")
@pytest.mark.parametrize("copy, started", [
    ("cp mesh mesh-sandbox", "mesh-sandbox"), ("cp mesh mesh-sandbox; echo >>mesh-sandbox", "exe"),
    ("true", "exe")], ids=["same", "other-build", "none"])
def test_sandboxes_start_from_the_copy_if_it_is_of_this_build(pc, copy, started):
    pc.run(f"cp {BIN}/mesh .; {copy}")
    report = pc.run("strace -f -e trace=execve -o calls ./mesh doctor", check=False).stdout
    assert "a sandbox started" in report
    calls = pc.path("calls").read_text().splitlines()
    assert [Path(call.split('"')[1]).name for call in calls if "--supervisor" in call] == [started]


@pytest.mark.slow
@pytest.mark.parametrize("program", ["/usr/bin/mesh", "/home/a b/mesh-[1]/mesh"])
def test_apparmor_4_compiles_the_profiles(program):
    root = debian_root("apparmor", subprocess.getoutput("dpkg --print-architecture"), "apparmor")
    text = subprocess.check_output([SOURCE / "scripts/apparmor", "--print", program], text=True)
    (loader,) = root.glob("usr/lib/*/ld-linux*")

    def parse(option):
        return subprocess.check_output(
            [loader, "--library-path", loader.parent, root / "usr/sbin/apparmor_parser", option,
             "--config-file=/dev/null", "--skip-cache", "--base", root / "etc/apparmor.d",
             "--kernel-features", root / "etc/apparmor.d/abi/4.0"], input=text.encode())

    helper, task = sorted(parse("--names").decode().split())
    compiled = parse("--stdout")
    assert f"{helper}//&{task}\0".encode() in compiled
