"""Real sshd and Slurm daemons on the emulated PCs, for `mesh explore`."""

import json

from emulation import BIN, SHARED, SYSTEM_PATH, UID, wait_until

USER = "builder"


def replace_file(pc, path, content):
    copy = f"/run/own-{path.rsplit('/', 1)[1]}"
    pc.run(f"cat >{copy} && mount -n --bind {copy} {path}", stdin=content, root=True)


def add_account(pc):
    replace_file(pc, "/etc/passwd", "root:x:0:0::/root:/bin/sh\nsshd:x:101:65534::/run/sshd:/bin/false\n"
                 f"{USER}:*:{UID}:{UID}::{pc.home}:/bin/sh\n")
    replace_file(pc, "/etc/group", f"root:x:0:\n{USER}:x:{UID}:\n")


def uninstall_mesh(pc):
    pc.run(f"mount -n -t tmpfs none {BIN}", root=True)


def explored(pc):
    return json.loads(pc.run("mesh explore --json").stdout)["explored"]


def is_clean(pc):
    """No mesh runs on the PC, and none has left a file."""
    return not pc.is_running("mesh") and not pc.run(
        "find /tmp /var/tmp /home -name '*mesh*'", root=True, check=False).stdout


def set_up_ssh_client(pc):
    add_account(pc)
    pc.run("mkdir -m 700 .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519")


def ssh_server(client, path=SYSTEM_PATH, trusts=True, prefix=""):
    """Add a PC whose sshd forwards nothing, and which `client` knows by its name.

    `prefix` is put before each command that it runs.
    """
    pc = client.room.pc()
    add_account(pc)
    pc.write(".ssh/authorized_keys", client.path(".ssh/id_ed25519.pub").read_text() if trusts else "")
    sanitizers = " ".join(f"{name}={pc.env[name]}" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"))
    pc.run("mkdir /run/sshd && ssh-keygen -q -t ed25519 -N '' -f /run/host && cat >/run/sshd.conf",
           root=True, stdin=f"""HostKey /run/host
               PidFile /run/sshd.pid
               DisableForwarding yes
               KexAlgorithms curve25519-sha256
               PasswordAuthentication no
               KbdInteractiveAuthentication no
               SetEnv PATH={path} {sanitizers}
               ForceCommand printf 'Welcome!'; {prefix} sh -c "$SSH_ORIGINAL_COMMAND"
               """)
    pc.run("/usr/sbin/sshd -f /run/sshd.conf", root=True)
    wait_until(pc.path("/run/sshd.pid").exists, "sshd to listen")
    client.run("cat >>.ssh/known_hosts", stdin=f"{pc.address} {pc.path('/run/host.pub').read_text()}")
    client.run("cat >>.ssh/config", stdin=f"Host {pc.name}\n HostName {pc.address}\n")
    return pc


def start_slurm(login, compute):
    """One host, `compute`, with three cores and 3 GB; `login` may submit to it."""
    directory = f"{SHARED}/slurm"
    compute.run(f"""mkdir {directory} && cd {directory} && mungekey -c -k key && cat >slurm.conf
        echo CgroupPlugin=cgroup/v1 >cgroup.conf""", root=True, stdin=f"""ClusterName=test
        SlurmctldHost={compute.name}({compute.address})
        StateSaveLocation=/run/slurm-state
        SlurmdSpoolDir=/run/slurm-spool
        SlurmctldPidFile=/run/slurmctld.pid
        SlurmdPidFile=/run/slurmd.pid
        SlurmctldLogFile=/run/slurmctld.log
        SlurmdLogFile=/run/slurmd.log
        MailProg=/bin/true
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
        SlurmdParameters=config_overrides
        DefMemPerCPU=500
        NodeName={compute.name} NodeAddr={compute.address} CPUs=3 RealMemory=3000
        PartitionName=all Nodes=ALL Default=YES
        """)
    for pc in login, compute:
        add_account(pc)
        replace_file(pc, "/etc/hosts", f"127.0.0.1 localhost\n{login.address} {login.name}\n"
                     f"{compute.address} {compute.name}\n")
        pc.env["SLURM_CONF"] = f"{directory}/slurm.conf"
        pc.run(f"mkdir /run/munge && munged -f --key-file {directory}/key --log-file /run/munge/log "
               "--seed-file /run/munge/seed", root=True)
    compute.run("""mount -n -t tmpfs none /sys/fs/cgroup; mkdir /run/slurm-state /run/slurm-spool
        slurmctld""", root=True)
    wait_until(lambda: ":6817" in compute.run("ss -ltn").stdout, "slurmctld to listen")
    compute.run("slurmd", root=True)
    wait_until(lambda: login.run("sinfo -h -o %t", check=False).stdout == "idle\n", "Slurm to be ready")
