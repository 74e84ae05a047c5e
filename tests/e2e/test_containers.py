"""Builds in containers, which use the node outside through a guest node of their own."""

import re
import shlex

import pytest
from emulation import BIN, IS_ROOT, wait_until

USES_CACHE = True
pytestmark = pytest.mark.needs("bwrap")

SYSTEM = " ".join(["--ro-bind /usr /usr --ro-bind /etc /etc --proc /proc --dev /dev --tmpfs /tmp",
                   *(f"--symlink usr/{name} /{name}" for name in ("bin", "lib", "lib64"))])
# Sends one control request, and prints the reply.
REQUEST = """import os, socket, sys
body = b"\\x83\\xa1t" + bytes([int(sys.argv[1])]) + b"\\xa1v\\x03\\xa7address\\xc4\\x06"
body += socket.inet_aton("127.0.0.1") + int(sys.argv[2]).to_bytes(2, "big")
with socket.socket(socket.AF_UNIX) as node:
    node.settimeout(20)
    node.connect(os.environ["SOCKET"])
    node.sendall(len(body).to_bytes(4, "big") + body)
    print(node.recv(4096))
"""


def container(command, project="app", options=""):
    """As podman makes one: no network, home or process of the host's; only what `mesh container` names."""
    return (f"bwrap --unshare-all --die-with-parent --uid 0 --gid 0 --hostname box {SYSTEM} "
            f"--ro-bind {BIN}/mesh /opt/bin/mesh --setenv PATH /opt/bin:/usr/bin "
            '--ro-bind "$(mesh container --socket)" /mesh.sock --setenv MESH_SOCKET /mesh.sock '
            "--unsetenv MESH_HOME --unsetenv HOME --bind $MESH_LOG $MESH_LOG "
            f"--bind {project} /src --chdir /src {options} sh -ec {shlex.quote(command)}")


def places(pc, command, **options):
    pc.run(": >$MESH_LOG")
    pc.run(command, **options)
    return [line["where"] for line in pc.log()]


@pytest.fixture(scope="module")
def shared(module_room):
    origin, lender = module_room.mesh(0, 2)
    lender.hide_compilers()
    origin.write("app/Makefile", "a.o:\n")
    origin.write("app/a.c", "#include <sysexits.h>\nconst char *mark = MARK;\n")
    origin.run(": >$MESH_LOG")
    return origin


def test_each_container_has_its_own_files_and_can_keep_its_cache(shared):
    shared.run("mkdir volume")
    for mark, where in ("first", "remote"), ("other", "remote"), ("first", "cache"):
        shared.write("header", f'#define MARK "{mark}"\n')
        options = "--ro-bind header /usr/include/sysexits.h --bind volume /var/tmp"
        build = "gcc -g -c a.c -o plain.o; rm -f a.o; mesh build make CFLAGS=-g; cmp a.o plain.o"
        assert places(shared, container(build, options=options)) == [where]
        assert mark.encode() in shared.path("app/a.o").read_bytes()


@pytest.mark.parametrize("line", ["mesh build {} make -B", "{} mesh build make -B", "{} mesh cc -c a.c"])
def test_bubblewrap_needs_no_setting(shared, line):
    shared.write("header", f'#define MARK "{line}"\n')
    box = "bwrap --dev-bind / / --unshare-net --ro-bind ../header /usr/include/sysexits.h"
    assert places(shared, line.format(box), cwd="app") == ["remote"]
    assert line.encode() in shared.path("app/a.o").read_bytes()
    assert "a.c" in shared.run("mesh why a.c", cwd="app").stdout


def test_a_file_that_a_mount_hides_is_not_read(shared):
    shared.write("app/hidden/secret.h", "#warning the host's secret\n")
    shared.write("app/peek.c", '#if __has_include("hidden/secret.h")\n#include "hidden/secret.h"\n#endif\n')
    shared.run("ln -s $PWD/app/hidden/secret.h app/link.h")
    assert places(shared, "bwrap --dev-bind / / --tmpfs $PWD/hidden mesh cc -Werror -c peek.c",
                  cwd="app") == ["remote"]
    for path in "link.h", f"..{shared.home}/app/hidden/secret.h", "/proc/1/root/src/hidden/secret.h":
        job = shared.run(container(f"mesh run cat {path}", options="--tmpfs /src/hidden"), check=False)
        assert job.returncode == 1 and "No such file" in job.stderr and not job.stdout, job


def test_a_home_under_another_name_is_no_project(shared):
    shared.write("mounted/.bash_logout", "")
    shared.write("mounted/diary.txt", "private")
    assert places(shared, container("mesh run sh -c 'cat d*'", project="mounted")) == ["local"]


def test_other_commands_see_the_users_of_their_namespace(shared):
    shared.run(": >$MESH_LOG")
    assert shared.run("unshare -r mesh run stat -c %u Makefile", cwd="app").stdout == "0\n"
    assert [line["where"] for line in shared.log()] == ["remote"]


def test_the_guest_node_ends_with_its_build(shared):
    count = "ps -eo args | grep -c '^mesh up --guest' || true"
    assert shared.run(container(f'mesh build sh -c "{count}"; {count}')).stdout == "1\n0\n"


def test_the_socket_takes_no_other_request(shared):
    for command in "invite", "invite --open", "rekey", "trust --yes", "up":
        job = shared.run(container(f"mesh {command}"), check=False)
        assert job.returncode and not job.stdout, job
    shared.write("request.py", REQUEST)
    # Run, status, down, invite, door, pause, trust, explore and rekey.
    replies = shared.run("""export SOCKET=$(mesh container --socket)
        for type in 10 20 21 22 23 24 29 40 50; do python3 request.py $type 0; done""").stdout.splitlines()
    assert len(replies) == 9 and all("can only run tasks" in reply for reply in replies)
    assert not shared.status()["self"]["paused"]


def test_the_socket_connects_only_to_members(shared):
    shared.write("request.py", REQUEST)
    server = shared.start("""python3 -uc 'import socket
server = socket.create_server(("127.0.0.1", 7777)); print("ready"); server.accept()[0].send(b"reached")'""")
    wait_until(lambda: server.stdout, "the server")
    assert shared.run("SOCKET=$(mesh container --socket) python3 request.py 31 7777").stdout == "b''\n"
    server.signal(15)


def test_a_container_uses_only_the_pcs_that_are_accepted_outside(room):
    origin, lender = room.pc(), room.pc(has_own_host_key=True)
    origin.up("--slots", 0)
    lender.up("--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    origin.write("app/a.c", "int a;")
    build = container("MESH_CACHE=off mesh cc -c a.c")
    assert places(origin, build) == ["local"]
    origin.run("mesh trust --yes")
    assert places(origin, build) == ["remote"]
    origin.run(f"mesh trust --remove {lender.name}")
    assert places(origin, build) == ["local"]


def test_the_container_of_an_invited_guest_borrows(room):
    lender, guest = room.pc(), room.pc()
    lender.up("--private", "--slots", 1, "--policy", "dedicated")
    guest.up(lender.run("mesh invite --guest").stdout.strip())
    guest.wait_for_peers(lender)
    guest.write("app/Makefile", "")
    assert places(guest, container("mesh run cat Makefile")) == ["remote"]


@pytest.mark.skipif(not IS_ROOT, reason="needs a second user")
def test_containers_and_bubblewrap_borrow_through_the_system_service(pc):
    pc.run("umask 077; mesh keygen >/run/key", root=True)
    pc.nodes.append(pc.start("exec mesh up --system --foreground --key-file /run/key --interface lo "
                             "--slots 1 --policy dedicated", root=True, env={"MESH_HOME": "/run/service"}))
    pc.wait_for_node()
    pc.write("app/Makefile", "")
    assert places(pc, container("mesh run cat Makefile")) == ["remote"]
    assert places(pc, "bwrap --dev-bind / / --unshare-net mesh run cat Makefile", cwd="app") == ["remote"]


@pytest.mark.skipif(not IS_ROOT, reason="needs a second user")
def test_a_container_of_the_service_keeps_to_its_users_refusals(room):
    pc, lender = room.pc(), room.pc(has_own_host_key=True)
    key = lender.run("umask 077; mesh keygen | tee key").stdout.strip()
    pc.run(f"umask 077; echo {key} >/run/key", root=True)
    pc.nodes.append(pc.start("exec mesh up --system --foreground --key-file /run/key --slots 0", root=True,
                             env={"MESH_HOME": "/run/service"}))
    lender.up("--key-file", "key", "--slots", 1, "--policy", "dedicated")
    room.wait_for_mesh()
    pc.write("app/a.c", "int a;")
    mount = re.search(r"(\S+):(\S+known-hosts\S+):ro", pc.run("mesh container").stdout)
    build = container("mesh run cat a.c", options=f"--ro-bind {mount[1]} {mount[2]}")
    assert places(pc, build) == ["remote"]
    pc.run(f"mesh trust --remove {lender.name}")
    assert places(pc, build) == ["local"]
