"""mesh doctor, on PCs where each thing is really broken."""

import json

import pytest
from emulation import wait_until
from requirements import needs_root

NO_NAMESPACES = "unshare -Uc --keep-caps sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec \"$@\"' -"
needs_nft = pytest.mark.needs("nft")


class Doctor:
    def __init__(self, pc, prefix="", **options):
        job = pc.run(f"{prefix} mesh doctor --json", check=False, **options)
        report = json.loads(job.stdout)
        self.checks = report["checks"]
        self.broken = {check["check"] for check in self.checks if check["result"] == "broken"}
        assert (job.returncode, report["ok"]) == ((1, False) if self.broken else (0, True))
        assert all(check["remedy"] for check in self.checks if check["result"] in ("broken", "warning"))

    def says(self, name, result, *words):
        assert any((check["check"], check["result"]) == (name, result)
                   and all(word in check["finding"] + check["remedy"] for word in words)
                   for check in self.checks), self.checks
        return self


def block(pc, rule, hook="input"):
    pc.run("nft -f -", root=True, stdin="flush ruleset\ntable inet wall {\nchain wall {\n"
           f"type filter hook {hook} priority 0\n{rule}\n}}\n}}\n")


def count_what_leaves(pc):
    # The kernel has chatter of its own, but none over UDP or TCP.
    block(pc, "oifname != lo meta l4proto { tcp, udp } counter", hook="output")


def nothing_left(pc):
    return "packets 0 " in pc.run("nft list ruleset", root=True).stdout


def own_etc(pc):
    pc.run("mkdir /run/etc /run/work && mount -n -t overlay "
           "-o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work none /etc", root=True)


def test_a_sound_pair_and_its_guest(room):
    first, second = room.mesh(1, 1)
    report = Doctor(first).says("door", "warning", "--close")
    for name in "node settings key peers port multicast firewall kernel namespaces apparmor memory".split():
        report.says(name, "ok")
    assert not report.broken and not list(first.path("/tmp").glob("mesh-doctor*"))
    first.run("mesh invite --close && mesh pause")
    Doctor(first).says("door", "ok").says("lending", "warning", "mesh resume")
    table = first.run("mesh doctor").stdout
    assert "Remedy: " in table and "\n0 broken" in table

    guest = room.pc()
    guest.up(first.run("mesh invite --guest").stdout.strip())
    guest.wait_for_peers(first, second)
    report = Doctor(guest).says("key", "ok", "ticket").says("peers", "ok", "2 of 2").says("port", "skipped")
    assert not report.broken


@needs_nft
def test_it_sends_nothing_where_no_node_does(pc):
    count_what_leaves(pc)
    assert not Doctor(pc).says("node", "warning", "mesh up").says("namespaces", "ok").broken
    pc.up("--interface", "lo")
    pc.run("MESH_HOME=~/second mesh up --interface lo")
    wait_until(pc.peers, "the second node to join")
    assert not Doctor(pc).says("peers", "ok", "1 of 1").says("multicast", "skipped").broken
    pc.run("MESH_HOME=~/second mesh down")
    assert nothing_left(pc)


@needs_nft
@pytest.mark.slow
def test_firewalls_between_two_pcs(room):
    here, there = room.mesh(1, 1)
    block(there, "ip daddr 224.0.0.0/4 drop")
    Doctor(here).says("multicast", "ok", "broadcast")
    block(there, "meta pkttype { multicast, broadcast } drop\ntcp dport 6374 drop")
    report = Doctor(here).says("peers", "broken", "TCP", there.name).says("multicast", "warning", "--peer")
    assert report.broken == {"peers"}
    assert Doctor(there).says("port", "broken", "6374").broken == {"port"}
    block(there, "udp dport 6374 drop")
    Doctor(here).says("peers", "broken", "UDP does not reach", there.name)


@needs_nft
@needs_root
def test_the_rules_of_this_pc(pc):
    block(pc, "policy drop\ntcp dport 6374 accept")
    Doctor(pc, root=True).says("firewall", "warning", "nftables", "dport 6374")
    block(pc, "policy drop\nmeta l4proto { tcp, udp } th dport 6374 accept")
    Doctor(pc, root=True).says("firewall", "ok", "nftables")
    own_etc(pc)
    pc.run("mkdir -p /etc/ufw && cd /etc/ufw && printf '# ufw\\nENABLED=yes\\n' >ufw.conf && "
           ": >user.rules && chmod 640 user.rules", root=True)
    Doctor(pc).says("firewall", "warning", "only root", "ufw allow 6374")
    Doctor(pc, root=True).says("firewall", "warning", "no rule")
    pc.run("printf -- '-A ufw-user-input -p %s --dport 6374 -j ACCEPT\\n' tcp udp >/etc/ufw/user.rules",
           root=True)
    Doctor(pc, root=True).says("firewall", "ok", "ufw")


def test_no_user_namespaces(pc):
    report = Doctor(pc, NO_NAMESPACES).says("namespaces", "broken", "sysctl user.max_user")
    assert report.broken == {"namespaces"}


def test_a_node_that_is_denied_what_the_doctor_is_not(pc):
    pc.up(prefix=NO_NAMESPACES)
    Doctor(pc).says("namespaces", "broken", "the node says")


@needs_root
def test_apparmor_is_named_when_its_switch_is_on(pc):
    """The switch is a fake, and the sandbox is refused for another reason."""
    pc.run("mount -n -t tmpfs none /proc/sys/kernel && "
           "echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns", root=True)
    Doctor(pc, NO_NAMESPACES).says("apparmor", "broken", "scripts/apparmor")


def test_an_old_kernel(pc):
    assert Doctor(pc, "setarch --uname-2.6").says("kernel", "broken", "5.6").broken == {"kernel"}


def test_bad_settings_and_keys(pc):
    pc.up()
    wait_until(lambda: pc.status()["self"]["joined"], "the node to found a mesh")
    pc.run("mesh invite")
    pc.down()
    Doctor(pc).says("key", "ok", "stored")
    pc.write(".mesh/membership", "damaged", mode=0o600)
    Doctor(pc).says("key", "broken", "mesh leave")
    pc.run("mesh keygen >room.key && echo 'key-file = ~/room.key' >.mesh/mesh.conf")
    Doctor(pc).says("key", "warning", "chmod")
    pc.write(".mesh/mesh.conf", "polcy = shared")
    Doctor(pc).says("settings", "broken", "mesh.conf:1")


def test_outside_a_shut_door(room):
    (member,) = room.mesh(1)
    wait_until(lambda: member.run("mesh invite --close", check=False).returncode == 0, "the door to shut")
    late = room.pc()
    late.up()
    wait_until(lambda: "shut" in late.status()["self"]["advice"], "the late PC to find the door")
    Doctor(late).says("key", "broken", member.address, "--open")


def test_no_network_memory_disk_activity_or_priority(pc):
    Doctor(pc).says("priorities", "warning" if int(pc.run("nproc").stdout) > 1 else "ok")
    pc.run("ip link set eth0 down && mkdir /run/small && "
           "mount -n -t tmpfs -o size=8m,mode=1777 none /run/small", root=True)
    pc.env["MESH_HOME"] = "/run/small/mesh"
    pc.up("--memory-reserve", "1000G")
    report = Doctor(pc).says("activity", "warning", "dedicated").says("disk", "broken", "/run/small")
    assert report.broken == {"peers", "memory", "disk"}
