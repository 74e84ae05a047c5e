"""Local commands wait for a job slot, and a build that is interrupted ends as it would have."""

import os
import signal

import pytest
from emulation import wait_until
from requirements import need

CORES = len(os.sched_getaffinity(0))
JOBS = 2 * CORES + 8
# Notes its start and end, and lasts long enough for others to start if they may.
STEP = "#!/bin/sh\necho 1 >>~/steps; sleep 0.2; echo -1 >>~/steps\n"
TARGETS = " ".join(f"t{number}" for number in range(JOBS))


def most_at_once(pc, expected_steps=JOBS):
    changes = [int(change) for change in pc.path("steps").read_text().split()]
    assert changes.count(1) == expected_steps
    return max(sum(changes[:end + 1]) for end in range(len(changes)))


def write_makefile(pc, recipe):
    pc.write("step", STEP, mode=0o755)
    pc.write("Makefile", f"all: {TARGETS}\n{TARGETS}:\n\t{recipe}\nleaf:\n\t./step\n")


@pytest.fixture
def wide(room):
    """An origin whose room has more jobs than it has cores."""
    return room.mesh(0, CORES + 2)[0]


@pytest.mark.parametrize("recipe, steps", [
    ("./step", 1), ("for goal in leaf; do $(MAKE) $$goal; done", 1),
    ("./step; cc -c a.c -o $@.o; ./step", 2), ("cc -c a.c -o $@.o && ./step", 1),
    ("cmake -E env ./step", 1), ("cd . && cmake -E chdir . ./step", 1)])
def test_recipes_wait_for_slots_under_a_bare_j(wide, recipe, steps):
    wide.write("a.c", "int a;")
    write_makefile(wide, recipe)
    wide.run("mesh build make -j")
    assert most_at_once(wide, steps * JOBS) <= CORES


@pytest.mark.parametrize("command", ["ninja -C out", "cmake --build out"])
def test_ninja_gets_the_meshs_jobs_and_its_generators_wait_for_slots(wide, command):
    need("ninja")
    wide.write("step", STEP, mode=0o755)
    wide.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\n" + "".join(
        f"add_custom_target({name} ALL {wide.home}/step)\n" for name in TARGETS.split()))
    wide.run(f"cmake -B out -G Ninja && NINJA_STATUS='%r ' mesh build {command}")
    assert most_at_once(wide) <= CORES
    wide.write("out/build.ninja",
               "rule show\n  command = tr '\\0' ' ' </proc/$$PPID/cmdline >$out\nbuild seen: show\n")
    wide.run(f"mesh build {command}")
    assert wide.run("mesh jobs").stdout.strip() in wide.path("out/seen").read_text()


def test_the_users_own_number_of_jobs_is_not_held_back(pc):
    write_makefile(pc, f"touch $@; until [ $$(ls t* | wc -l) = {JOBS} ]; do sleep 0.1; done")
    pc.run(f"timeout 14 mesh build make -j{JOBS}")


def test_ninja_stays_within_the_descriptor_limit(wide):
    need("ninja")
    wide.write("build.ninja", "rule wait\n  command = sleep 0.1; touch $out\n" + "".join(
        f"build t{number}: wait\n" for number in range(CORES + 20)))
    wide.run(f"ulimit -Sn {CORES + 16}; mesh build ninja")
    assert all(wide.path(f"t{number}").exists() for number in range(CORES + 20))


@pytest.mark.parametrize("fault", ["stops", "dies", "freezes"])
def test_waiting_wrappers_use_job_slots_when_the_node_goes(room, fault):
    (pc,) = room.mesh(1)
    write_makefile(pc, "mesh ./gated -c a.c")
    pc.write("gated", "#!/bin/sh\necho 1 >>steps; until [ -e go ]; do sleep 0.1; done\n"
                      "sleep 0.2; echo -1 >>steps\n", mode=0o755)
    job = pc.start(f"make -j{JOBS}")
    wait_until(lambda: list(pc.processes().values()).count("mesh") > JOBS and pc.path("steps").exists(),
               "the wrappers to wait")
    {"stops": pc.down, "dies": pc.kill_node, "freezes": lambda: pc.nodes[-1].signal(signal.SIGSTOP)}[fault]()
    pc.write("go", "")
    job.wait()
    assert most_at_once(pc) <= CORES


def test_a_frozen_node_is_waited_for_once_and_used_again_when_it_runs(origin):
    origin.write("a.c", "int a;")
    origin.nodes[-1].signal(signal.SIGSTOP)
    origin.run("for round in $(seq 8); do mesh cc -c a.c; done")
    origin.thaw()
    origin.run("mesh status && mesh cc -c a.c")
    assert all("silent" in line["reason"] for line in origin.log()[:8])
    assert "silent" not in origin.log()[8]["reason"]


def test_a_suspended_build_holds_nobody_up(pc):
    write_makefile(pc, "mesh sleep 100")
    job = pc.start(f"make -j{JOBS}")
    wait_until(lambda: pc.is_running("sleep") and pc.run("grep POSIX /proc/locks", check=False).stdout,
               "a waiter")
    job.signal(signal.SIGSTOP)
    pc.run("timeout 10 mesh ./step")
    job.signal(signal.SIGKILL)


def test_compilers_in_a_pipeline_share_one_core(pc):
    pc.write("a.c", "".join(f"int number{number};\n" for number in range(20000)))
    pc.run(f"""timeout 12 taskset -c {min(os.sched_getaffinity(0))} \
        mesh build sh -c 'cc -E a.c | {{ sleep 0.5; cc --version; cc -fsyntax-only -xc -; }}'""")


@pytest.mark.slow
def test_recipes_that_wait_for_each_other_all_get_a_slot(pc):
    pc.write("Makefile", "all: read write\nread:\n\tcat fifo\nwrite:\n\tdate >fifo\n")
    pc.run(f"mkfifo fifo; taskset -c {min(os.sched_getaffinity(0))} mesh build make -j")


@pytest.mark.parametrize("target, name", [
    ("-$(cat pid)", "INT"), ("-$(cat pid)", "TERM"), ("$(cat pid)", "TERM")])
def test_a_signal_reaches_the_command_once(pc, target, name):
    pc.write("count.py", f"""import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIG{name}])
print(os.getppid(), file=open("pid", "w"), flush=True)
print("ready", flush=True)
signal.sigwait([signal.SIG{name}])
print("again" if signal.sigtimedwait([signal.SIG{name}], 1) else "once")
""")
    job = pc.start("setsid -w mesh build python3 count.py")
    wait_until(lambda: job.stdout, "the command")
    # Stopped meanwhile, mesh cannot pass a copy on so soon that the two merge.
    pc.run(f"kill -STOP $(cat pid); kill -{name} {target}; sleep 0.2; kill -CONT $(cat pid)")
    assert job.wait().stdout == "ready\nonce\n"


@pytest.mark.parametrize("command", ["make", "make -j", "timeout 100 make"])
def test_ctrl_c_removes_the_half_made_target(pc, command):
    # The last command speaks itself, since dash can lose a signal that comes while it starts one.
    pc.write("greeting", "started\n")
    pc.write("Makefile", "slow:\n\t@echo half >$@; tail -f greeting\n")
    pc.write("press.py", """import contextlib, os, pty, sys
child, terminal = pty.fork()
if not child:
    os.execvp(sys.argv[1], sys.argv[1:])
while b"started" not in os.read(terminal, 4096):
    pass
os.write(terminal, b"\\x03")
with contextlib.suppress(OSError):
    while os.read(terminal, 4096):
        pass
print(os.waitpid(child, 0)[1])
""")
    status = int(pc.run(f"python3 press.py mesh build {command}").stdout)
    # Even plain make sometimes loses track of a child and exits with 2; timeout repeats the signal.
    assert status in (signal.SIGINT, 2 << 8) or (status and "timeout" in command)
    assert not pc.path("slow").exists() or "timeout" in command
    wait_until(lambda: not pc.is_running("tail"), "the recipe to end")
