"""`mesh explore` through a real Slurm, and through a template from the settings."""

import base64
import re

import pytest

from emulation import SHARED, wait_until
from remote_hosts import explored, is_clean, start_slurm, uninstall_mesh
from requirements import needs_root
from sources import assert_hello_runs

STATE = f"{SHARED}/state"
needs_slurm = pytest.mark.needs("slurmctld", "slurmd", "sbatch", "munged")

TEMPLATE = """explore.plain.submit = echo "$@" >~/options; setsid "$MESH_JOB" & echo 'Queued.'; echo $!
explore.plain.cancel = echo "$MESH_JOB_ID" >>~/cancelled ; true # a comment
explore.full.submit = echo 'the queue is full' >&2; false
explore.full.cancel = true
"""

# Fakes, since a second real cluster needs an accounting database.
OTHER_CLUSTER = {
    "sbatch": "echo '12;far'",
    "squeue": """case "$*" in '-M far '*) echo 'CLUSTER: far'; cat ~/state ;; esac""",
    "scancel": 'echo "$@" >~/cancelled',
}


@pytest.fixture(scope="module")
def cluster(module_room):
    login, compute = module_room.pc(), module_room.pc()
    login.env["MESH_HOME"] = STATE
    start_slurm(login, compute)
    uninstall_mesh(compute)
    compute.hide_compilers()
    return login, compute


@pytest.fixture
def login(cluster):
    pc = cluster[0]
    node = pc.up("--slots", 0, "--private")
    yield pc
    if node.returncode is None:
        pc.down()


@pytest.fixture
def compute(cluster):
    return cluster[1]


def job_files(pc):
    return list(pc.path(STATE).glob("explore-*"))


def queue(pc):
    return pc.run("squeue -h -t pending,running -o %i").stdout.split()


@needs_root
@needs_slurm
@pytest.mark.slow
def test_a_build_through_two_jobs_on_one_host(login, compute):
    login.run("mesh explore slurm -n 2 --wait 50 -- --cpus-per-task=1 --mem=700M")
    rows = explored(login)
    assert [(row["state"], row["slots"]) for row in rows] == [("up", 1)] * 2
    assert all(500 < row["free_mb"] < 700 for row in rows)
    names = sorted(f"{compute.name}/{job}" for job in queue(login))
    assert login.peers() == names
    assert not list(login.path(STATE).glob("*/params")), "a key is still on disk"
    assert len(compute.run("find /tmp /var/tmp -name 'mesh-remote-node-*'").stdout.split()) == 2
    assert "mesh" not in compute.run("ss -lnptuw", root=True).stdout

    assert assert_hello_runs(login, "remote")["node"] in names
    assert len(login.run("squeue -h -t all -n mesh -o %i").stdout.split()) == 2, "tasks bypass the queue"

    login.run(f"scancel {rows[0]['target']}")
    wait_until(lambda: [row["state"] for row in explored(login)] == ["failed", "up"], "the loss")
    assert assert_hello_runs(login, "remote")["node"] == rows[1]["name"]
    login.run("mesh explore --release")
    assert is_clean(compute) and not job_files(login) and not queue(login) and not explored(login)


@needs_root
@needs_slurm
def test_a_rejected_job_is_reported_at_once(login):
    job = login.run("mesh explore slurm -n 1 --wait 10m -- --partition=absent", check=False)
    assert job.returncode == 1 and re.search("rejected.*invalid partition", job.stderr), job
    assert not job_files(login)


@needs_root
@needs_slurm
@pytest.mark.parametrize("ending", ["release", "crash"])
def test_a_pending_job_holds_no_key_and_is_cancelled(login, compute, ending):
    assert "still pending" in login.run("mesh explore slurm -n 1 --wait 0 -- --hold").stdout
    (job,) = queue(login)
    wait_until(lambda: "JobHeldUser" in explored(login)[0]["detail"], "the reason")
    assert [(row["target"], row["state"]) for row in explored(login)] == [(job, "pending")]

    (bootstrap,) = login.path(STATE).glob("*/params")
    assert bootstrap.stat().st_mode & 0o077 == 0
    key = re.search(rb"key\xc4\x20(.{32})", bootstrap.read_bytes(), re.S)[1]
    stored = b"".join(path.read_bytes() for path in compute.path("/run/slurm-state").rglob("job.*/*"))
    assert b"--remote-node" in stored
    assert not any(form in stored for form in (key, key.hex().encode(), base64.b64encode(key)[:40]))

    if ending == "release":
        login.run("mesh explore --release slurm")
    else:
        login.kill_node()
    wait_until(lambda: not queue(login) and not job_files(login), "the job to be cancelled")


@needs_root
@needs_slurm
def test_a_job_that_cannot_see_its_files_says_so(login, compute):
    compute.run(f"mount -n -t tmpfs none {STATE}", root=True)
    job = login.run("mesh explore slurm -n 1 --wait 50", check=False)
    compute.run(f"umount -n {STATE}", root=True)
    assert job.returncode == 1 and "does not share" in job.stderr, job


@needs_root
@needs_slurm
def test_the_users_defaults_neither_hide_a_job_nor_keep_it(login):
    env = {"SQUEUE_STATES": "running", "SQUEUE_NAMES": "other", "SQUEUE_PARTITION": "other",
           "SCANCEL_NAME": "other", "SCANCEL_STATE": "running", "SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "1-2"}
    login.run("mesh explore slurm -n 1 --wait 0 -- --hold", env=env)
    wait_until(lambda: "JobHeldUser" in explored(login)[0]["detail"], "the reason")
    assert queue(login) == [explored(login)[0]["target"]]
    login.run("mesh explore --release")
    assert not queue(login)


def test_a_job_is_watched_and_cancelled_on_its_own_cluster(pc):
    for name, script in OTHER_CLUSTER.items():
        pc.write(f"bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    pc.write("state", "PENDING (Priority)\n")
    pc.up("--slots", 0, "--private", "--interface", "lo")
    pc.run("PATH=~/bin:$PATH mesh explore slurm -n 1 --wait 0 -- --clusters=far")
    wait_until(lambda: "Priority" in explored(pc)[0]["detail"], "the reason")
    assert explored(pc)[0]["target"] == "12"
    pc.write("state", "")
    wait_until(lambda: explored(pc)[0]["state"] == "failed", "the job's end to be noticed")
    pc.run("mesh explore --release")
    assert pc.path("cancelled").read_text() == "-M far 12\n"


def test_a_template_stands_in_for_another_scheduler(pc):
    pc.write(".mesh/mesh.conf", TEMPLATE)
    pc.up("--slots", 0, "--private", "--interface", "lo")
    pc.run("mesh explore plain -n 2 --wait 50 -- big queue")
    jobs = sorted(row["target"] for row in explored(pc))
    assert pc.path("options").read_text() == "big queue\n"
    assert [peer["slots"] for peer in pc.status()["peers"]] == [1, 1]
    assert assert_hello_runs(pc, "remote")["node"] in [f"{pc.name}/{job}" for job in jobs]

    job = pc.run("mesh explore full -n 1", check=False)
    assert job.returncode == 1 and "rejected: the queue is full" in job.stderr
    pc.run("mesh explore --release")
    assert sorted(pc.path("cancelled").read_text().split()) == jobs
    assert not list(pc.path(".mesh").glob("explore-*")) and not pc.run("ls /var/tmp").stdout

    pc.write(".mesh/mesh.conf", "explore.plain.sumbit = true\n")
    assert "mesh.conf:1: unknown key" in pc.run("mesh explore plain -n 1", check=False).stderr
