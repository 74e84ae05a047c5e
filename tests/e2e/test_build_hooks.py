"""`mesh build` catches every compiler, and leaves no trace in the build."""

import pytest
from emulation import BIN, UID
from requirements import need, needs_root
from test_build import compiled, write_project

EMPTY_MAIN = "int main(void) { return 0; }\n"
# Runs its arguments, by the call that START names.
LAUNCHER = """#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
extern char **environ;
int main(int count, char **words) { pid_t pid; int status = 0; START; return status != 0; }
"""
STARTS = {
    "execvp": "execvp(words[1], words + 1)",
    "execlp": "execlp(words[1], words[1], words[2], words[3], NULL)",
    "posix_spawnp": "posix_spawnp(&pid, words[1], 0, 0, words + 1, environ); wait(&status)",
    "system": 'status = system("gcc -c a.c")',
}
GO_LAUNCHER = """package main
import ("os"; "os/exec")
func main() {
    command := exec.Command(os.Args[1], os.Args[2:]...)
    command.Stdout, command.Stderr = os.Stdout, os.Stderr
    if command.Run() != nil { os.Exit(1) }
}
"""
# Runs the first gcc on PATH that is not itself.
OTHER_WRAPPER = """#!/bin/sh
IFS=:
for dir in $PATH; do
    [ -x "$dir/gcc" ] && ! [ "$dir/gcc" -ef "$0" ] && exec "$dir/gcc" "$@"
done
exit 127
"""


def make_launcher(pc, start="execvp", flags=""):
    pc.write("launch.c", LAUNCHER.replace("START", STARTS[start]))
    pc.run(f"gcc {flags} launch.c -o launch")


@pytest.mark.parametrize("question", [
    "which gcc", "command -v c++", "echo $$PATH", "printenv PATH", "find . -maxdepth 0 -exec which gcc ';'",
    "python3 -c 'import shutil; print(shutil.which(\"gcc\"))'", "./launch which gcc",
    "./launch sh -c 'command -v gcc'", "ldd /bin/true | wc -l", "gcc -v 2>&1 | grep COLLECT_GCC="])
def test_a_recipe_finds_what_it_would_have(pc, question):
    make_launcher(pc, flags="-static")
    pc.write("Makefile", f"all:\n\t@{question}\n")
    assert pc.run("mesh build make").stdout == pc.run("make").stdout


def test_tools_are_found_beside_the_compiler(pc):
    pc.write("a.c", "int a;")
    pc.write("Makefile", "TOOLS := $(dir $(shell which gcc))\n"
                         "all:\n\t$(TOOLS)gcc -c a.c\n\t$(TOOLS)objcopy a.o b.o\n")
    pc.run("mesh build make")
    assert compiled(pc) == ["a.c"] and pc.path("b.o").exists()


@pytest.mark.parametrize("launcher", ["", "../launch"])
def test_cmake_records_the_real_compiler(pc, launcher):
    write_project(pc)
    make_launcher(pc, flags="-static")
    pc.write("app/job",
             f"{launcher} cmake -B out -DCMAKE_EXPORT_COMPILE_COMMANDS=1 && {launcher} make -C out")
    pc.run("mesh build sh job", cwd="app")
    assert {"a.c", "b.c"} <= set(compiled(pc))
    assert pc.run(f"grep -rlF -e $MESH_HOME -e {BIN}/mesh app/out", check=False).stdout == ""


@pytest.mark.parametrize("flags", ["", "-static"])
@pytest.mark.parametrize("start", STARTS)
def test_an_unknown_tool_is_wrapped(pc, start, flags):
    make_launcher(pc, start, flags)
    pc.write("a.c", "int a;")
    pc.run("mesh build ./launch gcc -c a.c && mesh build sh -c './launch gcc -c a.c'")
    assert compiled(pc) == ["a.c", "a.c"]


def test_a_go_tool_is_wrapped_and_may_start_a_sanitized_program(pc):
    need("go")
    pc.write("launch.go", GO_LAUNCHER)
    pc.write("a.c", EMPTY_MAIN)
    pc.write("Makefile", "all:\n\t./launch gcc -fsanitize=address a.c\n\t./launch ./a.out\n")
    pc.run("go build -ldflags=-linkmode=external launch.go", timeout=180)
    pc.run("mesh build make", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert compiled(pc) == ["a.c"]


def test_a_recorded_symlink_outlives_the_build(pc):
    write_project(pc)
    make_launcher(pc, flags="-static")
    symlink = pc.run("mesh build ./launch printenv PATH").stdout.split(":")[0] + "/gcc"
    pc.run(f"make CC={symlink} && rm *.o && mesh build make CC={symlink}", cwd="app")
    assert compiled(pc) == ["a.c", "a.c", "b.c", "b.c"]


def test_a_compiler_that_left_path_gets_no_symlink(pc):
    make_launcher(pc, flags="-static")
    pc.write("cross/odd-none-eabi-g++", "#!/bin/sh\n", mode=0o755)
    command = "mesh build ./launch /bin/sh -c 'command -v odd-none-eabi-g++'"
    assert "/wrappers/" in pc.run(f"PATH=$PATH:~/cross {command}").stdout
    assert pc.run(command, check=False).stdout == ""


def test_the_compiler_sees_the_plain_path_and_no_library(pc):
    pc.write("bin/odd-gcc", '#!/bin/sh\necho "$PATH ${LD_PRELOAD-none}"\n', mode=0o755)
    assert pc.run("mesh build sh -c ~/bin/odd-gcc").stdout == f"{pc.env['PATH']} none\n"


@pytest.mark.parametrize("name", ["demo", "python", "sh", "make"])
def test_a_sanitized_program_runs_whatever_its_name(pc, name):
    make_launcher(pc, "execlp")
    pc.write("a.c", EMPTY_MAIN)
    pc.write("direct", f"#!{pc.home}/{name}\n", mode=0o755)
    pc.write("by-env", f"#!/usr/bin/env {name}\n", mode=0o755)
    pc.write("Makefile", f"check:\n\t./{name}\n\ttrue && ./{name}\n\t./direct\n\tPATH=. ./by-env\n"
                         f"\t./launch ./{name} 1 2\n")
    pc.run(f"gcc -fsanitize=address a.c -o {name}")
    pc.run(f"mesh build make && mesh build ./{name} && mesh build ./direct",
           env={"ASAN_OPTIONS": "detect_leaks=0"})


@needs_root
def test_a_recipe_may_change_its_user(pc):
    pc.run("cp /usr/bin/env become-root && chmod u+s become-root", root=True)
    assert pc.run("mesh build sh -c './become-root id -u'").stdout == "0\n"
    job = pc.run(f"mesh build setpriv --reuid={UID} /bin/sh -c 'id -u; exit 3'", root=True, check=False,
                 env={"MESH_HOME": "/run/root"})
    assert (job.stdout, job.stderr) == (f"{UID}\n", "")


@needs_root
@pytest.mark.parametrize("env", [
    {}, {"MESH_HOME": None}, {"MESH_HOME": None, "XDG_STATE_HOME": "/home/pc0/state"}])
def test_roots_build_leaves_nothing_in_the_users_home(pc, env):
    pc.write("/tmp/a.c", "int a;")
    job = pc.run("mount -t tmpfs none ~root && mesh build make a.o && mesh cc -c a.c",
                 cwd="/tmp", root=True, env=env)
    assert "warning" not in job.stderr and compiled(pc) == ["a.c", "a.c"]
    assert pc.run("find ~ -user 0", root=True).stdout == ""


@pytest.mark.parametrize("command", [
    "PATH=~/other:$PATH mesh build make a.o CC=gcc", "PATH=~/symlinks:~/other:$PATH gcc -c a.c",
    "PATH=~/other:~/symlinks:$PATH gcc -c a.c", "PATH=~/other:~/symlinks:$PATH mesh gcc -c a.c",
    "PATH=~/other:~/symlinks:$PATH MESH=off gcc -c a.c",
    "PATH=~/other:~/symlinks:$PATH mesh build make a.o CC=gcc",
    "PATH=~/prefix:$PATH gcc -c a.c", "PATH=~/symlinks:~/prefix:~/other:$PATH gcc -c a.c"])
def test_mesh_and_another_wrapper_do_not_call_each_other_for_ever(pc, command):
    pc.write("a.c", "int a;")
    pc.write("other/gcc", OTHER_WRAPPER, mode=0o755)
    pc.write("prefix/gcc", '#!/bin/sh\nexec mesh gcc "$@"\n', mode=0o755)
    pc.run(f"mkdir symlinks; ln -s {BIN}/mesh symlinks/gcc; gcc -c a.c -o plain.o")
    pc.run(f"timeout 10 env {command} && cmp a.o plain.o")


def test_a_compilers_own_pass_may_call_it_again(pc):
    pc.write("a.c", "int a;")
    pc.write("passes/as", '#!/bin/sh\ngcc --version >inner && exec /usr/bin/as "$@"\n', mode=0o755)
    pc.run(f"mkdir symlinks; ln -s {BIN}/mesh symlinks/gcc; PATH=~/symlinks:$PATH gcc -B passes/ -c a.c")
    assert pc.path("inner").read_text().startswith("gcc")
