"""`mesh run` for long jobs and sweeps: output, input, signals, waiting, and jobs side by side."""

import signal

import pytest
from emulation import wait_until

# Neither side of a test waits for a time: a job goes on when the test makes this file.
GATE = "until [ -e go ]; do sleep 0.05; done"
FALL_BACK = "cat /proc/uptime >/dev/null"
DIFFERS = "had to start again"


@pytest.fixture(scope="module")
def pair(module_room):
    return module_room.mesh(0, 8)


@pytest.fixture
def origin(pair):
    pair[0].run("rm -rf app /run/mesh-log.jsonl; mkdir -p app/.git")
    return pair[0]


def start(pc, script, around="exec {}"):
    pc.write("app/job.sh", script)
    return pc.start(around.format("mesh run sh job.sh"), cwd="app")


def places(pc):
    return [line["where"] for line in pc.log()]


def release_after(pc, job, text):
    wait_until(lambda: text in job.stdout, f"'{text}' to be shown")
    pc.run("touch app/go")
    return job.wait()


@pytest.mark.parametrize("around", ["{}", "{} | cat", "script -qec '{}' /dev/null"])
def test_output_arrives_while_the_job_waits_for_a_file(origin, around):
    job = release_after(origin, start(origin, f"echo early; {GATE}; echo late", around), "early")
    assert job.stdout.split() == ["early", "late"] and places(origin) == ["remote"]


@pytest.mark.parametrize("around", ["{}", "{} | cat", "{} 2>&1 | cat", "script -qec '{}' /dev/null"])
def test_a_job_that_falls_back_late_shows_nothing_twice(origin, around):
    script = f"[ -t 1 ] && echo terminal; echo early; {GATE}; {FALL_BACK}; echo late"
    job = release_after(origin, start(origin, script, around), "early")
    assert job.stdout.split() == ["terminal"] * ("script" in around) + ["early", "late"]
    assert job.stderr == "" and places(origin) == ["local"]


def test_output_that_differs_the_second_time_is_pointed_out(origin):
    script = f"echo same; [ -e go ] && echo second || echo first; {GATE}; {FALL_BACK}"
    job = release_after(origin, start(origin, script, "{} | cat"), "first")
    assert job.stdout.split() == ["same", "first", "second"] and DIFFERS in job.stderr


def test_a_job_that_falls_back_early_has_shown_nothing(origin):
    job = start(origin, f"date +%N; {FALL_BACK}", "{} | wc -l").wait()
    assert (job.stdout, job.stderr) == ("1\n", "")


def test_a_job_whose_lender_dies_goes_on_elsewhere_with_its_input(room):
    origin, *lenders = room.mesh(0, 1, 1)
    job = start(origin, f"read -r line; echo $line; {GATE}; cat", "seq 3 | {} | cat")
    wait_until(lambda: job.stdout, "the first line")
    next(pc for pc in lenders if pc.is_running("sh")).kill_node()
    assert release_after(origin, job, "1").stdout == "1\n2\n3\n" and places(origin) == ["remote"]


def test_a_recipe_prints_only_when_it_ends(origin, pair):
    """It sleeps for longer than `mesh run` holds output back."""
    origin.write("app/Makefile", f"all:\n\t@echo early; sleep 2.5; timeout 60 sh -c '{GATE}'\n")
    job = origin.start("mesh build --all-recipes make", cwd="app")
    wait_until(lambda: pair[1].is_running("timeout"), "the recipe to reach its gate")
    assert job.stdout == ""
    assert release_after(origin, job, "").stdout == "early\n" and places(origin) == ["remote"]


@pytest.mark.parametrize("name, to_group", [("TERM", False), ("INT", True)])
def test_a_signal_reaches_the_job_and_what_it_saved_comes_back(origin, name, to_group):
    saving = f"trap 'echo saved >checkpoint; exit 3' {name}; echo ready; {GATE}"
    job = start(origin, f"({saving}); true" if to_group else saving)
    wait_until(lambda: job.stdout, "the job to start")
    number = getattr(signal, f"SIG{name}")
    job.signal(number) if to_group else origin.run(f"pkill -{name} -f '^mesh run'")
    assert job.wait(check=False).returncode == (-number if to_group else 3)
    assert origin.path("app/checkpoint").read_text() == "saved\n" and places(origin) == ["remote"]


def test_a_job_that_is_stopped_while_it_waits_for_a_core_never_runs(room):
    origin, lender = room.mesh(0, 1)
    first = start(origin, f"echo ready; {GATE}")
    wait_until(lambda: first.stdout, "the first job to take the core")
    second = origin.start("exec mesh run touch ran", cwd="app")
    wait_until(lambda: list(origin.processes().values()).count("group-signals") == 2, "the second job")
    second.signal(signal.SIGTERM)
    assert second.wait(check=False).returncode == -signal.SIGTERM and second.stderr == ""
    release_after(origin, first, "ready")
    assert not origin.path("app/ran").exists()


@pytest.mark.parametrize("writer", ["yes", "sh -c 'while echo y; do sleep 0.1; done'"])
def test_head_ends_it(origin, writer):
    job = origin.run(f"{{ mesh run {writer}; echo $? >&2; }} | head -n 2", cwd="app")
    assert (job.stdout, job.stderr, places(origin)) == ("y\ny\n", "141\n", ["remote"])


def test_large_streams_pass_whole(origin):
    job = origin.run("seq 3000000 | cksum; seq 3000000 | mesh run cat | cksum", cwd="app")
    assert len(set(job.stdout.splitlines())) == 1 and places(origin) == ["remote"]


@pytest.mark.parametrize("feed", ["seq 4 | {}", "seq 4 >in; {} <in"])
def test_input_is_taken_only_as_the_job_reads_it(origin, feed):
    loop = "while read -r n; do mesh run echo loop $n; mesh run sh -c 'read -r m; echo job $m'; done"
    assert origin.run(feed.format(loop), cwd="app").stdout == "loop 1\njob 2\nloop 3\njob 4\n"
    assert places(origin) == ["remote"] * 4


@pytest.mark.parametrize("feed", ["seq 4 | {{ {}; cat; }}", "seq 4 >in; {{ {}; cat; }} <in"])
def test_input_is_kept_for_a_local_run(origin, feed):
    script = f"read -r a; read -r b; sleep 0.2; {FALL_BACK}; echo job $a $b"
    assert start(origin, script, feed).wait().stdout == "job 1 2\n3\n4\n" and places(origin) == ["local"]


def test_input_that_was_read_to_its_end_is_kept_too(origin):
    job = start(origin, f"wc -l; {FALL_BACK}", "seq 100000 | {}").wait()
    assert job.stdout == "100000\n" and places(origin) == ["local"]


def test_typed_input_is_read_locally(origin):
    origin.run("script -qec 'mesh run sh -c \"read -r a; echo \\$a >got\"' /dev/null", cwd="app", stdin="x\n")
    assert origin.path("app/got").read_text() == "x\n" and "terminal" in origin.log()[0]["reason"]


def test_a_recipe_gets_a_lock_that_is_given_up(origin, pair):
    origin.write("app/Makefile", "all:\n\t@until mkdir lock 2>/dev/null; do sleep 0.1; done; echo got it\n")
    job = origin.start("mkdir lock; mesh build --all-recipes make", cwd="app")
    wait_until(lambda: pair[1].is_running("sleep"), "the recipe to wait")
    origin.run("rmdir app/lock")
    assert job.wait().stdout == "got it\n" and places(origin) == ["remote"]


@pytest.mark.parametrize("script, reason", [
    (f"touch ready; {GATE}", "waits for a file"),
    ("touch ready; until [ -e go ]; do echo waiting >>log; sleep 1; done", "waits for a file"),
    ("read -r a; sleep 2; echo ready; until [ $a ] || read -r a; do sleep 0.05; done", "its input changed"),
    ("exec <log; sleep 1.5; echo ready; until read -r _; do sleep 0.05; done", "had that open")])
def test_a_job_that_could_wait_for_ever_runs_locally(origin, script, reason):
    job = start(origin, script, "touch log; {}" + " <log" * ("input" in reason))
    wait_until(lambda: job.stdout or origin.path("app/ready").exists(), "its sign")
    origin.run("touch go; echo line >>log", cwd="app")
    job.wait()
    assert reason in origin.log()[0]["reason"]


def test_jobs_side_by_side_keep_their_results(origin, pair):
    """Each lists the directory, imports a module, writes its own file and appends to a shared one."""
    origin.write("app/helper.py", "")
    origin.write("app/sim.py", """import helper, os, sys, time
n = int(sys.argv[1])
released_at_start = os.path.exists("go")
print("ready", flush=True)
while not os.path.exists(f"out{n - 1}" if n else "go"):
    time.sleep(0.05)
open("all", "a").write(f"{n} {released_at_start}\\n")
os.close(os.open(f"out{n}", os.O_CREAT))
""")
    job = origin.start("seq 0 5 | xargs -P6 -n1 mesh run python3 sim.py | cat", cwd="app")
    release_after(origin, job, "ready\n" * 6)
    assert origin.path("app/all").read_text() == "".join(f"{n} False\n" for n in range(6))
    assert places(origin) == ["remote"] * 6 and list(origin.path("app/__pycache__").iterdir())


def test_appends_merge(origin):
    origin.run("seq 20 | xargs -P20 -I@ mesh run sh -c 'echo @ >>all'", cwd="app")
    assert sorted(map(int, origin.path("app/all").read_text().split())) == list(range(1, 21))
    assert places(origin) == ["remote"] * 20


@pytest.mark.parametrize("redirection", [">", ">>"])
def test_a_file_that_jobs_rewrite_loses_no_update(origin, redirection):
    origin.write("app/count", "")
    origin.write("app/job.sh", f"n=$(tail -n 1 count); sleep 0.3; echo ${{n}}x {redirection}count")
    origin.run("seq 3 | xargs -P3 -n1 mesh run sh job.sh", cwd="app")
    assert origin.path("app/count").read_text().split()[-1] == "xxx"


@pytest.mark.parametrize("option, runs_again", [("-p", False), ("", True)])
def test_jobs_may_share_a_directory_from_mkdir_p_but_not_a_lock(origin, option, runs_again):
    origin.write("app/job.sh", f"mkdir {option} results 2>/dev/null && won=won; [ -e go ] || echo ready\n"
                 f"{GATE}; echo $won >results/$1")
    job = origin.start("seq 3 | xargs -P3 -n1 mesh run sh job.sh | cat", cwd="app")
    release_after(origin, job, "ready\n" * 3)
    assert origin.run("cat app/results/*").stdout.count("won") == (1 if runs_again else 3)
    assert (DIFFERS in job.stderr) == runs_again


def test_files_that_a_job_lists_into_a_pipe_are_there(origin):
    script = "for n in 1 2 3; do echo data >f$n; echo f$n; sleep 1; done"
    assert start(origin, script, "{} | xargs -n1 cat").wait().stdout == "data\n" * 3


def test_a_child_may_take_its_time_to_save(origin):
    saving = "trap 'echo a >saved; sleep 1; echo b >>saved; exit' TERM"
    job = start(origin, f"({saving}; echo ready; {GATE}); true")
    wait_until(lambda: job.stdout, "the job to start")
    job.signal(signal.SIGTERM)
    job.wait(check=False)
    assert origin.path("app/saved").read_text() == "a\nb\n"


def test_what_a_job_has_read_may_change_later(origin):
    origin.write("app/setting", "old\n")
    job = start(origin, f"cat setting; {GATE}; echo done >result")
    wait_until(lambda: job.stdout, "the setting")
    origin.write("app/setting", "new\n")
    assert release_after(origin, job, "old").stdout == "old\n" and places(origin) == ["remote"]


def test_jobs_side_by_side_have_their_own_process_ids(origin):
    origin.write("app/job.sh", "echo $$; sh -c 'echo $$'")
    job = origin.run("for n in $(seq 8); do mesh run sh job.sh & echo $! >>started; done; wait", cwd="app")
    ids = job.stdout.split()
    assert len(set(ids)) == 16 and set(origin.path("app/started").read_text().split()) < set(ids)
    assert places(origin) == ["remote"] * 8
