"""`mesh run` and `mesh each`: any command on a peer."""

import json

import pytest

from emulation import wait_until

USES_CACHE = True


@pytest.fixture(scope="module")
def trio(module_room):
    """The origin has free slots, which `mesh run` must pass over."""
    pcs = module_room.mesh(2, 1, 1)
    pcs[0].write("app/in.txt", "pear\napple\n")
    return pcs


@pytest.fixture
def origin(trio):
    return trio[0]


def run(pc, command, where, cwd="app", **options):
    job = pc.run(f"mesh run {command}", cwd=cwd, check=False, **options)
    assert pc.log()[-1]["where"] == where, (pc.log()[-1], job)
    return job


def test_changes_output_and_a_failure_come_back(origin):
    script = "sh -c 'sort in.txt >out.txt; echo said; echo warned >&2; exit 3'"
    origin.assert_same_as_plain(script, ["out.txt"], where="remote", wrapper="mesh run --", cwd="app")


def test_with_no_node_it_runs_here_and_says_why(pc):
    assert run(pc, "echo here", "local", cwd=".").stdout == "here\n"
    assert "node" in pc.log()[-1]["reason"]
    assert pc.run("mesh run no-such-program", check=False).returncode == 127
    assert pc.run("mesh run --fast true", check=False).returncode == 2


@pytest.mark.parametrize("target", ["../outside", ".hidden"])
def test_a_task_that_oversteps_runs_locally_and_takes_effect_once(origin, target):
    origin.write("app/step.sh", f"echo once >>{target}; echo once >>{target[-6:]}.log\n")
    run(origin, "sh step.sh", "local")
    assert origin.run(f"cat {target} {target[-6:]}.log", cwd="app").stdout == "once\nonce\n"


def test_a_named_dot_path_may_change(origin):
    run(origin, "sh -c 'echo x >.stamp'", "remote")
    assert origin.path("app/.stamp").read_text() == "x\n"


def test_a_home_directory_serves_and_changes_only_what_is_named(origin):
    origin.write("list.txt", "b\na\n")
    origin.write(".ssh/id", "private\n")
    origin.write("app/peek.sh", "cat ~/.ssh/id\n")
    run(origin, "sh -c 'sort list.txt >sorted.txt'", "remote", cwd=".")
    assert origin.path("sorted.txt").read_text() == "a\nb\n"
    assert run(origin, "sh peek.sh", "local").stdout == "private\n"


def test_secrets_are_not_sent(origin):
    env = {"API_TOKEN": "hunter2", "COLOUR": "teal"}
    seen = run(origin, "env", "remote", env=env).stdout
    assert "COLOUR=teal" in seen and "hunter2" not in seen
    origin.write("app/deploy.sh", 'echo "$API_TOKEN"\n')
    for command in ["printenv API_TOKEN", "sh deploy.sh"]:
        assert run(origin, command, "local", env=env).stdout == "hunter2\n"
        assert "API_TOKEN" in origin.log()[-1]["reason"]


def test_it_is_cached_only_on_request(origin):
    origin.write("app/data", "one\n")
    command = "sh -c 'cat data >copy; echo $N'"
    run(origin, command, "remote")
    run(origin, command, "remote")
    run(origin, f"--cache {command}", "remote")
    origin.run("rm app/copy")
    assert run(origin, f"--cache {command}", "cache").stdout == "\n"
    assert origin.path("app/copy").read_text() == "one\n"
    assert run(origin, f"--cache {command}", "remote", env={"N": "2"}).stdout == "2\n"
    origin.write("app/data", "two\n")
    run(origin, f"--cache {command}", "remote")
    assert origin.path("app/copy").read_text() == "two\n"


def test_each_labels_harmless_lines_and_changes_nothing(origin):
    job = origin.run(r"""mesh each sh -c 'uname -n; printf "a\tb\033[2J"; echo x >made'""", cwd="app")
    assert job.stdout == "pc1: pc1\npc1: a\tb?[2J\npc2: pc2\npc2: a\tb?[2J\n"
    assert not origin.path("app/made").exists()


def test_each_fails_if_one_peer_does(origin):
    job = origin.run("""mesh each --json sh -c 'echo hi; test $(uname -n) = pc1'""", cwd="app", check=False)
    rows = [(row["node"], row["result"], row["status"], row["stdout"]) for row in json.loads(job.stdout)]
    assert job.returncode == 1 and rows == [("pc1", "ok", 0, "hi\n"), ("pc2", "failed", 1, "hi\n")]


def test_each_never_runs_locally(origin):
    job = origin.run("mesh each sh -c 'echo x >made; cat /proc/uptime'", cwd="app", check=False)
    assert job.returncode == 1 and job.stderr.count("could not run it") == 2 and "/proc" in job.stderr
    assert not origin.path("app/made").exists()


def test_each_gives_up_in_time(origin):
    job = origin.run("mesh each --timeout 1s sleep 20", cwd="app", check=False, timeout=10)
    assert job.returncode == 1 and job.stderr.count("did not finish in time") == 2


def test_each_names_paused_and_lost_peers(room):
    origin, paused, lost = room.mesh(0, 1, 1)
    paused.run("mesh pause")
    wait_until(lambda: sorted(peer["slots"] for peer in origin.status()["peers"]) == [0, 1], "the pause")
    job = origin.start("mesh each sleep 20")
    wait_until(lambda: lost.is_running("sleep"), "the task to start")
    lost.kill_node()
    assert job.wait(check=False).returncode == 1
    assert "pc1 is skipped: it is paused" in job.stderr and "pc2 could not run it: it was lost" in job.stderr
