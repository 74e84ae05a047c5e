"""The wrapper: its forms, its plain fallback and MESH_LOG."""

import signal
import time

import pytest
from emulation import BIN, wait_until
from requirements import need

SOURCE = "int answer(void) { int unused; return 42; }\n"
COMPILE = "-g -Wall -c a.c"
# Keeps a compiler busy for minutes.
ENDLESS = """constexpr long spin() { long n = 0; for (long i = 0; i < 2000000000; i++) n += i; return n; }
constexpr long value = spin();
"""
COMPILE_ENDLESS = "g++ -fconstexpr-ops-limit=999999999999 -fconstexpr-loop-limit=2147483647 -c slow.cc"

FORMS = {
    "prefix": "mesh gcc",
    "path": "mesh /usr/bin/gcc",
    "twice": "mesh mesh gcc",
    "symlink on PATH": "PATH=~/symlinks:$PATH gcc",
    "symlink by path": "~/symlinks/gcc",
    "prefix and symlink on PATH": "PATH=~/symlinks:$PATH mesh gcc",
    "prefix and symlink by path": "PATH=~/symlinks:$PATH mesh ~/symlinks/gcc",
    "symlink to another copy": "PATH=~/symlinks:~/other:$PATH gcc",
    "copy named for the compiler": "PATH=~/symlinks:~/copy:~/other:$PATH gcc",
    "ccache prefix": "CCACHE_PREFIX=mesh ccache gcc",
    "around ccache": "mesh ccache gcc",
    "around and below ccache": "CCACHE_PREFIX=mesh mesh ccache gcc",
    "around ccache's symlink": "mesh ~/ccache/gcc",
    "ccache's symlinks after": "PATH=~/symlinks:~/ccache:$PATH gcc",
    "ccache's symlinks before": "PATH=~/ccache:~/symlinks:$PATH gcc",
    "ccache everywhere": "CCACHE_PREFIX=mesh PATH=~/ccache:~/symlinks:$PATH mesh ccache gcc",
}


def prepare(pc):
    pc.write("app/a.c", SOURCE)
    pc.run(f"""set -e; mkdir symlinks other copy ccache; cp {BIN}/mesh mesh-old; cp mesh-old copy/gcc
        ln -s {BIN}/mesh symlinks/gcc; ln -s ../mesh-old other/gcc; ln -s /usr/bin/ccache ccache/gcc""")


def run_form(pc, form):
    """Return the log's lines for the compile itself, apart from ccache's preprocessing."""
    if "ccache" in form:
        need("ccache")
    prepare(pc)
    plain = pc.run(f"gcc {COMPILE} && mv a.o plain.o", cwd="app")
    wrapped = pc.run(f"{form} {COMPILE}", cwd="app", timeout=20)
    assert pc.path("app/a.o").read_bytes() == pc.path("app/plain.o").read_bytes()
    assert "ccache" in form or wrapped.stderr == plain.stderr
    return pc.log()[-1:] if "~/ccache:~/symlinks" in form else pc.log()


@pytest.mark.parametrize("name", FORMS)
def test_every_form_runs_once_with_no_node(pc, name):
    (line,) = run_form(pc, FORMS[name])
    assert (line["where"], line["node"], line["file"]) == ("local", pc.name, "a.c")
    assert line["reason"]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_runs_once_on_the_lender(origin, lender, name):
    (line,) = run_form(origin, FORMS[name])
    assert (line["where"], line["node"]) == ("remote", lender.name), line


def test_make_below_the_wrapper_still_distributes(origin):
    origin.write("app/a.c", SOURCE)
    origin.run("mesh make a.o CC='mesh gcc'", cwd="app")
    assert [line["where"] for line in origin.log()] == ["remote"]


def test_nested_wrappers_do_not_wait_for_the_only_core(room):
    (pc,) = room.mesh(1)
    pc.write("app/a.c", SOURCE)
    pc.write("app/outer", "#!/bin/sh\nmesh gcc \"$@\"\n", mode=0o755)
    pc.run("mesh ./outer -c a.c", cwd="app", timeout=20)
    assert pc.path("app/a.o").exists() and len(pc.log()) == 1


def test_a_missing_or_unrunnable_program_fails_as_in_a_shell(pc):
    prepare(pc)
    pc.write("bin/data", "")
    pc.run(f"ln -s {BIN}/mesh symlinks/no-such-gcc")
    for command, status, name in [("mesh no-such-cc", 127, "no-such-cc"), ("mesh ./gone", 127, "gone"),
                                  ("symlinks/no-such-gcc", 127, "no-such-gcc"),
                                  ("mesh bin/data", 126, "data"),
                                  ("PATH=~/bin:$PATH mesh data", 126, "data"), ("mesh ./bin", 126, "bin")]:
        job = pc.run(command, check=False)
        assert job.returncode == status and name in job.stderr and job.stderr.count("\n") == 1, job


@pytest.fixture(params=["spawned", "exec"])
def lone_pc(request, pc):
    """A PC with no node, where the wrapper either waits for the command or becomes it."""
    if request.param == "exec":
        pc.env["MESH_LOG"] = None
    return pc


def test_a_script_with_no_interpreter_runs_under_sh(lone_pc):
    lone_pc.write("script", 'cat; echo "$1"; exit 7\n', mode=0o755)
    job = lone_pc.run("mesh ./script argument", stdin="input ", check=False)
    assert (job.returncode, job.stdout, job.stderr) == (7, "input argument\n", "")


@pytest.mark.parametrize("command", ["/bin/grep -E '^Sig(Blk|Ign)' /proc/self/status",
                                     "/bin/ls /proc/self/fd 7</dev/null", "/bin/ls /proc/self/fd <&- 2>&-"])
def test_the_command_inherits_what_it_would_have(lone_pc, command):
    start = "env --ignore-signal=CHLD,INT --block-signal=USR1"
    assert lone_pc.run(f"{start} mesh {command}").stdout == lone_pc.run(f"{start} {command}").stdout


def test_the_command_gets_one_extra_variable(lone_pc):
    plain, wrapped = (set(lone_pc.run(line).stdout.splitlines()) for line in ("env", "mesh /usr/bin/env"))
    assert wrapped ^ plain == {"MESH_INSIDE=1"}


def test_the_wrapper_dies_as_the_command_does(lone_pc):
    assert lone_pc.run("exec mesh /bin/sh -c 'kill -USR2 $$'", check=False).returncode == -signal.SIGUSR2


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_a_signal_to_the_wrapper_reaches_the_command(lone_pc, name):
    lone_pc.start("mesh /bin/sleep 50 & echo $! >pid; wait")
    wait_until(lambda: lone_pc.is_running("sleep") and lone_pc.path("pid").exists(), "the command")
    lone_pc.run(f"kill -{name} $(cat pid)")
    wait_until(lambda: not lone_pc.is_running("sleep"), "the command to end", timeout=10)


def test_the_log_is_json_whatever_the_bytes(pc):
    pc.run(r"""mesh gcc -c "$(printf 'a\377"\n\\.c')" """, check=False)
    (line,) = pc.log()
    assert (line["file"], line["status"]) == ('a\ufffd"\n\\.c', 1)


def test_the_log_has_the_commands_duration(pc):
    started = time.monotonic()
    pc.run("mesh /bin/sleep 0.3")
    assert 300 <= pc.log()[0]["ms"] <= 1000 * (time.monotonic() - started)


@pytest.mark.parametrize("log", ["/no/such/directory/log", "/dev/full", "/", "fifo"])
def test_an_unwritable_log_fails_nothing(pc, log):
    pc.write("a.c", "int a;")
    job = pc.run(f"mkfifo fifo; MESH_LOG={log} mesh cc -c a.c", timeout=20)
    assert job.stderr == "" and pc.path("a.o").exists()


def test_a_log_over_the_file_size_limit_fails_nothing(pc):
    pc.write("log", "x" * 2000)
    pc.run("ulimit -f 1; MESH_LOG=log mesh /bin/true")


@pytest.mark.parametrize("start, reason", [("MESH=off", "MESH=off"), ("ulimit -t 100;", "CPU time"),
                                           ("ulimit -f 9999;", "file size"), ("exec <&-;", "closed")])
def test_what_must_run_locally_says_why(origin, start, reason):
    origin.write("app/a.c", SOURCE)
    line = origin.assert_same_as_plain(f"gcc {COMPILE}", ["a.o"], "local", f"{start} mesh", cwd="app")
    assert reason in line["reason"]


def test_a_deleted_working_directory_runs_plainly(origin):
    origin.write("app/a.c", SOURCE)
    origin.run("mkdir gone; cd gone; rmdir ../gone; mesh gcc -c ~/app/a.c -o ~/app/a.o")
    assert "working directory" in origin.log()[0]["reason"]


@pytest.mark.parametrize("fault, reason", [("dies", "lost the node"), ("hangs", "silent")])
def test_a_node_that_fails_under_the_wrapper(origin, fault, reason):
    origin.write("app/a.c", SOURCE)
    origin.nodes[-1].signal(signal.SIGSTOP)
    job = origin.start("mesh gcc -c a.c", cwd="app")
    if fault == "dies":
        # Recv-Q counts the connections that wait to be accepted.
        wait_until(lambda: origin.run("ss -xlH | awk '$3 > 0'").stdout, "the wrapper to connect")
        origin.kill_node()
    assert job.wait().stderr == "" and origin.path("app/a.o").exists()
    assert reason in origin.log()[0]["reason"]


def test_an_interrupt_stops_the_lender_and_leaves_no_object(origin, lender):
    origin.write("app/slow.cc", ENDLESS)
    job = origin.start(f"exec mesh {COMPILE_ENDLESS}", cwd="app")
    wait_until(lambda: lender.is_running("cc1plus"), "the lender to compile")
    job.signal(signal.SIGINT)
    assert job.wait(check=False).returncode == -signal.SIGINT
    wait_until(lambda: not lender.is_running("cc1plus"), "the lender to stop", timeout=10)
    assert not origin.path("app/slow.o").exists()


@pytest.mark.slow
def test_a_node_that_is_silent_but_at_work_is_waited_for(origin):
    origin.write("app/a.c", SOURCE)
    origin.write("swamped.py", """import os, socket, sys, time
os.unlink(sys.argv[1])
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print("ready", flush=True)
for _ in range(170):
    time.sleep(0.1)
""")
    node = origin.start('python3 swamped.py "$MESH_HOME"/*/*.sock')
    wait_until(lambda: node.stdout, "the fake node to listen")
    origin.run("mesh gcc -c a.c", cwd="app")
    assert "lost the node" in origin.log()[0]["reason"]
    origin.kill_node()
