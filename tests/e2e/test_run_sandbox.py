"""Ordinary programs in a lender's sandbox: each command is compared with its plain run."""

import os
import shlex
import stat
import time

import pytest

SEED = r"""set -e; rm -rf work; mkdir work; cd work; touch Makefile
mkdir -p src/deep empty; chmod 750 src/deep
printf 'pear\napple\nfig\n' >words; echo one >src/a; echo two >src/deep/b; ln -s a src/link
echo old >log; seq 20000 >numbers; echo twin >twin; ln twin twin2
printf '#!/usr/bin/env sh\necho script "$@"\n' >tool; printf '#!./tool inner\n' >nested
chmod +x tool nested
find . -exec touch -h -d @1500000000 {} +"""

RUNS_REMOTELY = {
    "pipeline": "sort words | uniq | tee sorted | wc -l; echo warning >&2",
    "sort": "sort -rn -S 64k --parallel=2 numbers >out; t=$(mktemp); echo x >$t; cat $t; rm $t",
    "text": "awk '{print $1 > \"f\" NR}' words; sed -i s/pear/plum/ words; grep -r two . | sort",
    "copy": "cp -p words kept; cp -a src copy; install -D -m 750 tool bin/tool; cp /bin/true t; ./t",
    "move": "mv words renamed; mv src moved; cat moved/deep/b; mv log moved/a; mv -n tool nested",
    "remove": "rmdir src; rm -rf src; rmdir empty; echo now a file >empty; rm log; mkdir log; ls",
    "remake": "rm -r src; mkdir -p src/deep/er; echo new >src/a; cd src/deep; touch x; ls -R ..",
    "symlinks": "ln -s words w; ln -sf deep/b src/link; cat w src/link; readlink -f src/link; rm twin",
    "modes": "chmod 600 words; chmod 666 log; chmod 700 src; mkdir -m 555 shut; umask 0; echo >open",
    "times": "touch words; touch -d @1400000000 log empty; touch -r log new; stat -c %Y empty log",
    "same-time": "cp -p log ref; echo new >log; touch -r ref log",
    "append": "echo a >>log; cat log; echo b >>fresh; echo c >>fresh; mv fresh stale",
    "archives": "gzip words; tar cf src.tar src; mkdir x; tar xf src.tar -C x; ar rcD l.a log numbers",
    "listing": "touch src/new; rm src/a; find . | sort | xargs -n4 echo; ls -l src/deep; du -s numbers",
    "scripts": "./nested x; printf '#!/bin/sh\\necho made' >m; chmod +x m; ./m; echo 'echo bare' >m; ./m",
    "streams": "echo e >/dev/stderr; echo o >/dev/stdout; cat <<E | cat /dev/stdin\nhere\nE\ncat",
    "bash": "bash -c 'diff <(sort words) words >d; cat <<<here; echo x >/dev/fd/2; timeout 9 true'",
    "perl": "perl -e 'mkdir q(p); open F, q(>p/f); print F `cat words`; rename q(log), q(p/log)'",
    "python": "/usr/bin/python3 -c 'import os, shutil, subprocess, tempfile; os.cpu_count(); "
              "print(subprocess.check_output([\"ls\"])); shutil.copytree(\"src\", \"s\"); "
              "tempfile.TemporaryDirectory().cleanup(); tempfile.TemporaryFile()'",
    "identity": "id; uname -n; stat -c %u:%g words; date +%Z",
    "fifo": "mkfifo f; echo through >f & cat f; wait; rm f",
    "loop": "for i in $(seq 600); do (:); done; echo done",
}

RUNS_LOCALLY = {
    "perl -e 'socket S, 2, 1, 0'": "network",
    "cat /dev/tty 2>/dev/null; true": "/dev/tty",
    "grep -c MemTotal /proc/meminfo": "/proc/meminfo",
    "ln words hard": "hard link",
    "echo x >>twin": "hard link",
    "mkfifo f": "FIFO",
    "sleep 1 >/dev/null 2>&1 &": "process running",
    "nice -n 1 true": "setpriority",
    "kill -0 31999 2>/dev/null; true": "not its own",
    "perl -e 'pipe R, W; for (1..300) { fork or close(W), <R>, exit }'": "processes at once",
}


@pytest.fixture(scope="module")
def origin(module_room):
    return module_room.mesh(0, 2)[0]


def describe(path, started):
    status = path.lstat()
    content = (os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None)
    mtime = status.st_mtime_ns if status.st_mtime < started - 60 else "recent"
    return stat.filemode(status.st_mode), status.st_nlink, mtime, content


def observe(origin, command, wrapper, stdin):
    """The output goes through pipes, since opening /dev/stdout would truncate a file."""
    origin.run(SEED)
    started = time.time()
    line = f"{wrapper} sh -c {shlex.quote(command)}; echo status $?"
    job = origin.run(f"{{ {{ {line}; }} 2>&1 >&3 | cat >&2; }} 3>&1 | cat", cwd="work", stdin=stdin)
    top = origin.path("work")
    return job.stdout, job.stderr, {str(p.relative_to(top)): describe(p, started) for p in top.rglob("*")}


def compare(origin, command, stdin=None):
    """Returns the wrapped run's line of the log."""
    plain = observe(origin, command, "", stdin)
    assert observe(origin, command, "mesh run --", stdin) == plain
    return origin.log()[-1]


@pytest.mark.parametrize("name", RUNS_REMOTELY)
def test_it_runs_on_the_lender_as_it_does_plainly(origin, name):
    line = compare(origin, RUNS_REMOTELY[name])
    assert line["where"] == "remote", line["reason"]


@pytest.mark.parametrize("command", RUNS_LOCALLY)
def test_it_runs_locally_and_says_why(origin, command):
    line = compare(origin, command)
    assert line["where"] != "remote" and RUNS_LOCALLY[command] in line["reason"], line


def test_files_arrive_in_the_order_of_their_times(origin):
    compare(origin, "echo >z; echo >y; sleep 0.05; echo >a; sleep 0.05; echo >z; cp -p z same")
    assert origin.log()[-1]["where"] == "remote"
    y, a, z, same = (origin.path(f"work/{name}").stat().st_mtime_ns for name in ("y", "a", "z", "same"))
    assert y <= a <= z == same


def test_a_task_has_no_capability_and_cannot_change_the_shared_table(origin):
    origin.run(SEED)
    script = ("import ctypes, os; sets = (ctypes.c_uint32 * 6)(*[1] * 6); "
              "ctypes.CDLL(None).capget((ctypes.c_uint32 * 2)(0x20080522, 0), sets); "
              "print(any(sets), os.access('/dev/mesh-path-cache', os.R_OK), "
              "os.access('/dev/mesh-path-cache', os.W_OK))")
    job = origin.run(f"mesh run -- /usr/bin/python3 -c {shlex.quote(script)}", cwd="work")
    assert job.stdout == "False True False\n"


def test_a_command_that_crashes_is_not_held_against_the_lender(origin):
    assert origin.run("mesh run sh -c 'kill -SEGV $$'", check=False).returncode != 0
    origin.run("mesh run true")
    assert [line["where"] for line in origin.log()[-2:]] == ["local", "remote"]
