"""Guests: the users of a PC that the system service lends, and invited laptops."""

import json
import subprocess
from pathlib import Path

import pytest

from emulation import UID, wait_until
from requirements import needs_root
from sources import HELLO, assert_hello_runs
from test_policy import CHOOSE, wait_for_self

SERVICE, ADA, BO, STUDENTS = 4300, UID, 4302, 4400
SERVICE_HOME = "/home/service"
DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


ASK_EVERYTHING = """
import socket, struct
for kind in range(128):
    with socket.socket(socket.AF_UNIX) as service:
        service.connect("/run/mesh/socket")
        request = b"\\x83\\xa1t" + bytes([kind]) + b"\\xa1v\\x03\\xa4open\\xc3"
        service.sendall(struct.pack(">I", len(request)) + request)
        print(kind, service.recv(1 << 16).hex())
"""

AS_SYSTEMD = """
import os, socket, subprocess
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("\\0notify")
manager.settimeout(20)
os.environ["NOTIFY_SOCKET"] = "@notify"
node = subprocess.Popen("mesh up --system --foreground".split())
try:
    print(manager.recv(100).decode())
    socket.socket(socket.AF_UNIX).connect(os.environ["MESH_SERVICE_SOCKET"])
finally:
    node.terminate()
    node.wait()
"""

AS_INPUT_HELPER = """
import os, socket, time
os.umask(0)
listener = socket.socket(socket.AF_UNIX)
listener.bind("/run/mesh-input.socket")
listener.listen()
node, _ = listener.accept()
for _ in range(1000):
    if os.path.exists("/run/die"):
        break
    node.send(b"i" if os.path.exists("/run/typing") else b"n")
    time.sleep(0.1)
"""


def decode(code):
    bits = "".join(f"{DIGITS.index(digit):05b}" for digit in code.strip().split("-")[1])
    return bytes(int(bits[at:at + 8], 2) for at in range(0, len(bits) - 7, 8))


class Service:
    """A PC with a system node. Its ordinary user is ada, who has set nothing up."""

    def __init__(self, pc):
        self.pc = pc
        pc.env["MESH_HOME"] = None
        pc.run(f"""set -e
            mkdir /run/etc /run/etc-work
            mount -n -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work none /etc
            rm -rf /etc/mesh; mkdir /etc/mesh
            echo 'ada:x:{ADA}:{ADA}::{pc.home}:/bin/sh' >>/etc/passwd
            echo 'students:x:{STUDENTS}:' >>/etc/group
            chmod 700 {pc.home}
            install -d -o {SERVICE} -m 700 {SERVICE_HOME}
            install -d -o {SERVICE} -m 755 /run/mesh
            install -d -o {BO} -m 700 /home/bo""", root=True)

    def start(self, flags):
        """With what packaging/mesh.service.in grants."""
        self.node = self.pc.start(
            f"exec setpriv --reuid={SERVICE} --regid={SERVICE} --clear-groups --no-new-privs "
            "--bounding-set=-all,+sys_nice --inh-caps=+sys_nice --ambient-caps=+sys_nice "
            f"mesh up --system --foreground --slots 1 {flags}",
            root=True, cwd="/", env={"MESH_HOME": SERVICE_HOME, "HOME": SERVICE_HOME})
        self.pc.nodes.append(self.node)

        def has_joined():
            assert self.node.returncode is None, self.node
            return self.as_service("mesh invite", check=False).returncode == 0
        wait_until(has_joined, "the system node to join")

    def run_as(self, uid, command, home, groups="--clear-groups", env=None, **options):
        return self.pc.run(f"setpriv --reuid={uid} --regid={uid} {groups} {command}", root=True, cwd=home,
                           env={"HOME": home, "MESH_LOG": f"{home}/log", **(env or {})}, **options)

    def as_service(self, command, **options):
        return self.run_as(SERVICE, command, SERVICE_HOME, env={"MESH_HOME": SERVICE_HOME}, **options)

    def compile_as_bo(self, groups="--clear-groups"):
        self.run_as(BO, "sh -c 'cat >a.c && mesh gcc -c a.c'", "/home/bo", groups, stdin=HELLO)
        return json.loads(self.pc.path("/home/bo/log").read_text().splitlines()[-1])

    def configure(self, text):
        self.pc.run("cat >/etc/mesh/new && mv /etc/mesh/new /etc/mesh/mesh.conf", root=True, stdin=text)

    def guest_nodes(self):
        return [pid for pid in self.pc.processes()
                if read_or_nothing(f"/proc/{pid}/cmdline") == "mesh\0up\0--guest\0"]

    def tasks_logged(self):
        return [line.split("task from ")[1] for line in self.node.stderr.splitlines() if "task from " in line]


def read_or_nothing(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


@pytest.fixture
def service(pc):
    return Service(pc)


@needs_root
def test_a_user_builds_through_the_service_and_follows_its_restart(service, pc):
    service.start("--private")
    assert assert_hello_runs(pc, "remote")["node"] == pc.name
    (line,) = service.tasks_logged()
    assert line.startswith(f"ada at {pc.name} (127.0.0.1") and line.endswith("gcc")

    guest = service.guest_nodes()
    service.as_service("mesh down")
    assert_hello_runs(pc, "local")
    service.start("--interface eth0")
    wait_until(lambda: assert_hello_runs(pc, None)["where"] == "remote", "the guest to borrow again")
    assert service.guest_nodes() == guest


@needs_root
def test_a_user_follows_the_service_to_another_rooms_key(service, pc):
    guests = []
    for _ in range(2):
        pc.run(f"""umask 077; mesh keygen >/etc/mesh/key; chown {SERVICE} /etc/mesh/key
            umask 022; echo key-file = key >/etc/mesh/room.conf""", root=True)
        service.start("--interface eth0")
        wait_until(lambda: assert_hello_runs(pc, None)["where"] == "remote", "the guest to borrow")
        guests.append(service.guest_nodes())
        service.as_service("mesh down")
        service.node.wait()
    assert guests[0] == guests[1]


@needs_root
@pytest.mark.slow
def test_a_burst_starts_one_node_that_holds_nothing_of_the_build(service, pc):
    service.configure("max-priority = normal\n")
    service.start("--private --policy dedicated")
    pc.write("app/a.c", "int a;\n")
    # cat ends only when nothing holds the pipe, which stands for make's output and its jobserver.
    pc.run("for n in $(seq 100); do MAKEFLAGS=-j9 mesh gcc -c a.c -o $n.o 7>&1 & done 2>&1 | cat", cwd="app")
    assert [line["where"] for line in pc.log()] == ["remote"] * 100
    (guest,) = service.guest_nodes()
    assert "MAKEFLAGS" not in read_or_nothing(f"/proc/{guest}/environ")
    assert pc.run(f"cat /var/tmp/mesh-{ADA}/*/*log").stdout.count(" starts as ") == 1


@needs_root
def test_a_user_gets_no_key_no_task_and_no_file_of_another(service, pc, room):
    service.start("--private")
    code = service.as_service("mesh invite").stdout.strip()
    key = decode(code)[3:35]
    member = room.pc()
    member.up(code, "--slots", 100)
    wait_until(lambda: int(pc.run("mesh jobs").stdout) >= 400, "the member's slots to count")
    assert not service.guest_nodes()
    member.down()
    member.up("--slots", 0)
    assert service.compile_as_bo()["where"] == "remote"
    assert_hello_runs(pc, "remote")

    for command in [f"ls {SERVICE_HOME}", "mesh invite", "mesh invite --guest", "mesh invite --open"]:
        refused = pc.run(command, check=False)
        assert refused.returncode != 0 and not refused.stdout, refused
    replies = dict(line.split() for line in pc.run("python3 -", stdin=ASK_EVERYTHING).stdout.splitlines())
    for secret in key, code[:60].encode():
        assert not any(secret.hex() in reply for reply in replies.values())
    assert all(b"only root".hex() in replies[kind] for kind in ("21", "22", "23"))
    assert b"secret".hex() in replies["28"]

    # With the service paused, the users' nodes have the only free cores in the room.
    pc.run("mesh pause")
    wait_until(lambda: {peer["slots"] for peer in member.status()["peers"] if peer["name"] == pc.name} == {0},
               "the pause to be known")
    assert_hello_runs(member, "local")
    assert f"uid:{ADA}" not in pc.run("ss -Hlntue").stdout and f"uid:{SERVICE}" in pc.run("ss -Hlntue").stdout
    pc.run("mesh resume")

    # The lender has just been sent bo's source, and its own key is a file too.
    wait_until(lambda: assert_hello_runs(pc, None)["where"] == "remote", "lending to resume")
    for path in "/home/bo/a.c", f"{SERVICE_HOME}/membership":
        pc.write("peek/a.c", f'#include "{path}"\n')
        pc.assert_same_as_plain("gcc -c a.c", ["a.o"], cwd="peek")
        assert not pc.path("peek/a.o").exists()


@needs_root
def test_a_users_and_a_programs_name_stay_text_in_the_journal(service, pc):
    pc.run(r"sed -i 's/^ada:/a\x1b[2J\xffda:/' /etc/passwd", root=True)
    service.start("--private")
    pc.write("app/x\x1b[2J\ntask from root", "#!/bin/sh\n", 0o755)
    pc.run("mesh run ./x*", cwd="app")
    assert pc.log()[-1]["where"] == "remote"
    (line,) = [line for line in service.node.stderr.splitlines() if "task from" in line]
    assert f"task from {ADA} at {pc.name}" in line and line.endswith("x?[2J?task from root")


@needs_root
def test_users_count_as_their_pc_and_see_the_room(service, pc):
    service.configure("max-priority = normal\n")
    service.start("--private --policy dedicated")
    bos = service.compile_as_bo()

    def totals():
        return [(each["name"], each["tasks"], each["ms"])
                for each in json.loads(pc.run("mesh stats --json").stdout)["pcs"]]
    wait_until(lambda: totals() == [(pc.name, 1, bos["ms"])], "a user with no node to see bo's task")
    adas = assert_hello_runs(pc, "remote")
    wait_until(lambda: totals() == [(pc.name, 2, bos["ms"] + adas["ms"])], "a guest to see both")
    assert [each["name"] for each in json.loads(pc.run("mesh top --json").stdout)["pcs"]] == [pc.name]


@needs_root
def test_the_administrator_chooses_who_borrows(service, pc):
    service.configure("group = students\n")
    service.start("--private")
    assert "only the group students" in assert_hello_runs(pc, "local")["reason"]
    assert not service.guest_nodes()
    assert service.compile_as_bo(f"--groups={STUDENTS}")["where"] == "remote"
    pc.run("sed -i '/^students:/s/$/ada/' /etc/group", root=True)
    assert_hello_runs(pc, "remote")

    service.configure("off = yes\n")
    wait_until(lambda: assert_hello_runs(pc, None)["where"] == "local", "the switch to take effect")


@needs_root
def test_a_users_pause_and_policy_hold_against_others_until_they_log_out(service, pc):
    def log_ada(state):
        pc.run("mkdir -p /run/systemd/seats /run/systemd/users", root=True)
        pc.run(f"echo STATE={state} >/run/systemd/users/{ADA}", root=True)

    def as_bo(command, **options):
        return service.run_as(BO, command, "/home/bo", check=False, **options)

    service.start("--private")
    pc.run("mesh pause --for 1h && python3 - away-only /run/mesh/socket", stdin=CHOOSE)
    assert "ada has paused this PC" in as_bo("mesh resume").stderr
    service.as_service("mesh down")
    service.start("--private")
    log_ada("online")
    assert as_bo("sh -c 'mesh pause && mesh resume'").returncode == 1
    assert "ada has chosen away-only" in as_bo("python3 - shared /run/mesh/socket", stdin=CHOOSE).stdout
    own = pc.status()["self"]
    assert own["pause_seconds"] > 3000 and own["policy"] == "away-only"

    log_ada("closing")
    assert as_bo("mesh resume").returncode == 0
    as_bo("python3 - shared /run/mesh/socket", stdin=CHOOSE)
    own = pc.status()["self"]
    assert not own["paused"] and own["policy"] == "shared"

    service.as_service("mesh pause")
    assert "the administrator has paused" in as_bo("mesh resume").stderr
    log_ada("active")
    pc.run("mesh pause")
    pc.run("mesh resume", root=True)
    assert not pc.status()["self"]["paused"]


def test_a_laptop_borrows_from_members_that_it_was_not_told_of(room):
    inviter, lender = room.mesh(0, 2)
    laptop = room.pc()
    laptop.up(inviter.run("mesh invite --guest").stdout.strip(), "--slots", 0)
    laptop.wait_for_peers(inviter, lender)
    assert assert_hello_runs(laptop, "remote")["node"] == lender.name
    assert not laptop.run("ss -Hlntu").stdout and inviter.peers() == [lender.name]
    assert "guest" in laptop.run("mesh invite", check=False).stderr

    inviter.down()
    laptop.down()
    laptop.up("--slots", 0)
    laptop.wait_for_peers(lender)
    assert_hello_runs(laptop, "remote")


def test_a_laptop_reaches_a_member_by_its_link_local_address(room):
    member, laptop = room.pc(), room.pc()
    for pc in member, laptop:
        pc.run(f"ip addr flush dev eth0; ip addr add fe80::{pc.name[2:]}:1/64 dev eth0 nodad", root=True)
    member.up("--private", "--slots", 1, "--policy", "dedicated")
    laptop.up(member.run("mesh invite --guest").stdout.strip(), "--slots", 0)
    laptop.wait_for_peers(member)
    assert_hello_runs(laptop, "remote")


@pytest.mark.slow
def test_an_expired_ticket_is_refused_with_advice(room):
    member, laptop = room.pc(), room.pc()
    member.up("--private", "--slots", 1, "--policy", "dedicated")
    code = member.run("mesh invite --guest --for 5s").stdout.strip()
    laptop.up(code, "--slots", 0)
    laptop.wait_for_peers(member)
    laptop.wait_for_peers()
    assert "mesh invite --guest" in laptop.run("mesh status").stdout
    assert_hello_runs(laptop, "local")

    laptop.down()
    refused = laptop.run(f"mesh up {code}", check=False)
    assert refused.returncode != 0 and "expired" in refused.stderr and "mesh invite --guest" in refused.stderr


@pytest.mark.needs("systemd-analyze")
def test_the_installed_unit_is_sound_and_off(tmp_path, mesh_binary):
    prefix = tmp_path / "prefix"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/mesh").symlink_to(mesh_binary)
    (prefix / "lib/mesh").mkdir(parents=True)
    (prefix / "lib/mesh/mesh-input").symlink_to(mesh_binary)
    subprocess.run(["cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DMESH_BINDIR=bin", "-P",
                    Path(__file__).parents[2] / "packaging/service.cmake"], check=True)
    units = sorted((prefix / "lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == [
        "mesh-input.socket", "mesh-input@.service", "mesh.service", "mesh.slice"]
    assert [unit.name for unit in units if "Groups=input" in unit.read_text()] == ["mesh-input@.service"]
    verdict = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert verdict.returncode == 0 and not any(unit.name in verdict.stderr for unit in units), verdict.stderr


@needs_root
def test_the_service_neither_opens_a_door_nor_walks_through_one(room, pc):
    (other,) = room.mesh(1)
    wait_until(lambda: other.status()["self"]["door"] == "open", "an open door")
    service = Service(pc)
    service.start("")
    room.pc().up()  # a later node, which shows that there was time to join
    wait_until(other.peers, "the later node to join")
    status = json.loads(service.as_service("mesh status --json").stdout)
    assert status["self"]["door"] == "shut" and not status["peers"] and pc.name not in other.peers()


@needs_root
def test_the_service_hears_of_input_from_its_helper_while_that_lives(service, pc):
    pc.write("helper.py", AS_INPUT_HELPER)
    pc.start("exec /usr/bin/python3 helper.py", root=True)
    service.start("--private --policy shared --idle-after 1")
    wait_for_self(pc, owner="away", activity_sources="evdev")
    pc.run("touch /run/typing", root=True)
    wait_for_self(pc, owner="present", activity_sources="evdev")
    pc.run("rm /run/typing", root=True)
    wait_for_self(pc, owner="away")
    pc.run("touch /run/die", root=True)
    wait_for_self(pc, owner="present")


@needs_root
def test_only_root_ends_a_pause_that_the_service_cannot_read(service, pc):
    service.start("--private")
    pc.run("mesh resume")
    service.as_service("mesh down")
    service.as_service("find . /var/tmp -name choices -exec truncate -s 0 {} +")
    service.start("--private")
    assert "only root" in pc.run("mesh resume", check=False).stderr
    wait_for_self(pc, paused=True, slots=0)
    pc.run("mesh resume", root=True, env={"HOME": "/run"})
    wait_for_self(pc, paused=False, slots=1)


@needs_root
def test_the_services_open_door_is_not_for_its_own_users(room, pc):
    service = Service(pc)
    service.start("")
    service.as_service("mesh invite --open")
    assert json.loads(service.as_service("mesh status --json").stdout)["self"]["door"] == "open"
    pc.run("mesh up")
    room.assert_apart(pc)
    assert "gave the key" not in service.node.stderr
    pc.run("mesh down")


@needs_root
def test_the_service_refuses_a_key_file_that_everybody_can_read(pc):
    service = Service(pc)
    pc.run("mesh keygen >/etc/mesh/key", root=True)
    job = service.as_service("mesh up --system --foreground --key-file /etc/mesh/key", check=False)
    assert job.returncode != 0 and "chmod" in job.stderr


@needs_root
def test_a_user_is_not_told_to_mend_the_services_key_file(service, pc):
    pc.run(f"umask 077; mesh keygen >/etc/mesh/key; chown {SERVICE} /etc/mesh/key", root=True)
    service.configure("key-file = /etc/mesh/key\n")
    assert "borrow through the system service" in pc.run("mesh up", check=False).stderr
    assert json.loads(pc.run("mesh doctor --json").stdout)["ok"]


@needs_root
def test_the_room_packages_key_wins_and_is_the_services(service, pc):
    pc.run(f"""umask 077; mesh keygen >/etc/mesh/key; chown {SERVICE} /etc/mesh/key
        umask 022; echo key-file = key >/etc/mesh/room.conf""", root=True)
    service.configure("key-file = /etc/mesh/earlier\n")
    assert "= /etc/mesh/key " in service.as_service("mesh up --system --check").stdout
    assert "/etc/mesh/key is kept from users" in pc.run("mesh up", check=False).stderr
    assert json.loads(pc.run("mesh doctor --json").stdout)["ok"]


def test_systemd_is_told_once_the_service_answers(pc):
    pc.env["MESH_SERVICE_SOCKET"] = f"{pc.home}/socket"
    assert pc.run("python3 -", stdin=AS_SYSTEMD).stdout == "READY=1\n"
