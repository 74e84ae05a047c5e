"""mesh build."""

import signal

import pytest
from emulation import wait_until
from requirements import need

MAKEFILE = "app: a.o b.o\n\t$(CC) -o $@ $^\n"
CMAKE_LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_executable(app a.c b.c)\n"


def write_project(pc):
    pc.write("app/a.c", "int b(void);\nint main(void) { return b(); }\n")
    pc.write("app/b.c", "int b(void) { return 0; }\n")
    pc.write("app/Makefile", MAKEFILE)
    pc.write("app/CMakeLists.txt", CMAKE_LISTS)
    pc.write("app/meson.build", "project('app', 'c')\nexecutable('app', 'a.c', 'b.c')\n")


def compiled(pc):
    return sorted(line["file"].rsplit("/")[-1] for line in pc.log() if line["file"])


@pytest.mark.parametrize("compiler", ["cc", "/usr/bin/gcc", "mesh gcc", "aarch64-linux-gnu-gcc", "ccache gcc",
                                      "true && /usr/bin/gcc", "env A=1 /usr/bin/gcc"])
def test_make_is_wrapped_however_it_names_the_compiler(pc, compiler):
    need(*(word for word in compiler.split() if word.startswith(("aarch64", "ccache"))))
    write_project(pc)
    job = pc.run(f"mesh build make CC='{compiler}'", cwd="app")
    assert compiled(pc) == ["a.c", "b.c"]
    assert "2 compiles" in job.stderr and "2 locally: " in job.stderr


@pytest.mark.parametrize("configure, build", [
    ("cmake -B out", "cmake --build out"), ("cmake -B out", "make -C out"),
    ("cmake -B out -G Ninja", "ninja -C out"), ("meson setup out", "meson compile -C out")])
def test_a_directory_configured_plainly_is_wrapped_and_not_rebuilt(pc, configure, build):
    need(configure.split()[0], "ninja")
    write_project(pc)
    pc.run(f"{configure} && mesh build {build} && out/app", cwd="app")
    assert compiled(pc) == ["a.c", "b.c"]
    built = pc.path("app/out/app").stat().st_mtime_ns
    again = pc.run(f"{build} && mesh build {build}", cwd="app")
    assert pc.path("app/out/app").stat().st_mtime_ns == built
    assert again.stderr == "mesh: nothing was compiled\n"


@pytest.mark.parametrize("name, good", [("MESH_LINK", "remote"), ("MESH_CACHE", "private")])
def test_a_mistyped_variable_is_named(pc, name, good):
    assert f"{name}={good[:-1]} is unknown" in pc.run(f"{name}={good[:-1]} mesh build true").stderr
    assert name not in pc.run(f"{name}={good} mesh build true").stderr


def test_a_relative_log_is_one_file(pc):
    write_project(pc)
    pc.run("MESH_LOG=log mesh build make -C app")
    assert len(pc.path("log").read_text().splitlines()) == 3


def test_the_summary_counts_compiles_by_peer(origin, lender):
    write_project(origin)
    origin.run("make CC=/usr/bin/gcc && mv app plain && rm a.o b.o", cwd="app")
    job = origin.run("mesh build make CC=/usr/bin/gcc", cwd="app", env={"MESH_LOG": None})
    assert f"2 on {lender.name}\n" in job.stderr and "0 locally" in job.stderr
    assert origin.path("app/app").read_bytes() == origin.path("app/plain").read_bytes()


def test_make_gets_jobs_only_from_the_user_or_for_all_recipes(origin):
    origin.write("Makefile", "all other:\n\t@echo $(filter -j%,$(MAKEFLAGS))$$CMAKE_BUILD_PARALLEL_LEVEL\n")
    assert origin.run("mesh build make; mesh build sh -c make").stdout == "\n\n"
    assert origin.run("mesh build make -j3").stdout == "-j3\n"
    assert origin.run("MAKEFLAGS=-j5 mesh build make").stdout == "-j5\n"
    assert origin.run("mesh build --all-recipes make").stdout == "-j" + origin.run("mesh jobs").stdout
    assert origin.run("mesh build --all-recipes make all other").stdout == "\n\n"


@pytest.mark.parametrize("goals", ["clean app", "re"])
def test_cleaning_and_building_in_one_command_leaves_the_program(origin, goals):
    write_project(origin)
    origin.write("app/Makefile", MAKEFILE + "clean:\n\tsleep 0.2; rm -f app *.o\nre: clean app\n")
    origin.run(f"make && mesh build make {goals} && ./app", cwd="app")
    assert compiled(origin) == ["a.c", "b.c"]


def test_a_mistake_in_the_source_is_not_blamed_on_a_peer(origin, lender):
    write_project(origin)
    origin.write("app/a.c", "int main(void) { return missing; }\n")
    plain, job = (origin.run(f"{prefix} make", cwd="app", check=False) for prefix in ("", "mesh build"))
    assert job.returncode == plain.returncode and job.stderr.startswith(plain.stderr)
    assert "it has errors" in job.stderr
    assert lender.name not in job.stderr + origin.log()[0]["reason"]


@pytest.mark.parametrize("jobs, link", [("-j4", "auto"), ("-j4", "remote"), ("-j", "auto")])
def test_an_lto_link_of_archives_keeps_makes_job_server(origin, jobs, link):
    write_project(origin)
    origin.write("app/Makefile", "CFLAGS = -O2 -flto -frandom-seed=$@\napp: a.o libb.a\n"
                 "\t+$(CC) -O2 -flto=jobserver -flto-partition=max a.o -L. -lb -o $@\n"
                 "libb.a: b.o\n\tgcc-ar rcsDT $@ $^\n")
    plain = origin.run(f"make -s {jobs} && mv app plain && rm *.o *.a", cwd="app")
    job = origin.run(f"MESH_LINK={link} mesh build make -s {jobs} && cmp app plain", cwd="app")
    assert job.stderr[:job.stderr.index("mesh: ")] == plain.stderr


def test_the_command_keeps_its_input_output_and_status(pc):
    job = pc.run("mesh build -- sh -c 'cat; exit 9'", stdin="text", check=False)
    assert (job.returncode, job.stdout, job.stderr) == (9, "text", "")
    assert pc.run("exec mesh build sh -c 'kill $$'", check=False).returncode == -signal.SIGTERM
    assert not list(pc.path("/tmp").glob("mesh-build-*"))


@pytest.mark.parametrize("arguments, status, cause", [
    ("--no-recipes make", 2, "--no-recipes"), ("-j4 make", 2, "-j4"), ("", 2, "command"),
    ("--", 2, "command"), ("no-such-tool", 127, "no-such-tool")])
def test_a_bad_command_line_gets_one_message(pc, arguments, status, cause):
    job = pc.run(f"mesh build {arguments}", check=False)
    assert job.returncode == status and cause in job.stderr and job.stderr.count("\n") == 1


def test_the_progress_line_shares_a_terminal_and_leaves_no_trace(pc):
    need("tmux")
    pc.write("a.c", "int a;")
    pc.write("job", "cc -c a.c; seq 30; printf 'name? '; read name; echo \"hello $name\"\n")
    pc.run("tmux new -d -x 70 -y 12 'PS1=ready: bash --norc'", env={"SHELL": "/bin/sh"})

    def screen_after(keys, text, last_row=False):
        def shown():
            rows = pc.run("tmux capture-pane -p -S -100").stdout.splitlines()
            return rows if text in (rows[-1] if last_row else "\n".join(rows)) else None
        pc.run(f"tmux send-keys {keys}")
        return wait_until(shown, f"{text!r} on the screen")

    screen_after("'mesh build sh job' Enter", "name?")
    rows = screen_after("''", "mesh: 1 compile", last_row=True)
    assert rows[-32:-1] == [*map(str, range(1, 31)), "name?"]
    assert not any("1 compile" in row for row in screen_after("C-z", "Stopped"))
    screen_after("fg Enter", "mesh: 1 compile", last_row=True)
    rows = screen_after("you Enter", "locally: ")
    assert "hello you" in rows and sum("1 compile" in row for row in rows) == 1
    assert pc.run("tmux display -p '#{scroll_region_lower}'").stdout == "11\n"


@pytest.mark.parametrize("kind, is_drawn", [("xterm", True), ("dumb", False)])
def test_a_dumb_terminal_gets_no_progress_line(pc, kind, is_drawn):
    need("script")
    pc.write("a.c", "int a;")
    pc.write("job", "stty rows 24 cols 80; mesh build sh -c 'cc -c a.c; sleep 1'\n")
    output = pc.run("script -qec 'sh job' /dev/null", env={"TERM": kind, "SHELL": "/bin/sh"}).stdout
    assert "1 compile" in output and ("\033" in output) == is_drawn
