"""Runs random programs plainly and through a wrapper, and prints a JSON report of the differences.

    differential.py INTERPRETER FIRST_SEED COUNT WRAPPER...

It runs inside a PC, in an empty directory on tmpfs, which never gives an inode number out twice.
"""

import contextlib
import errno
import fcntl
import functools
import itertools
import json
import multiprocessing
import os
import re
import resource
import select
import shutil
import signal
import stat
import subprocess
import sys
from collections import Counter
from pathlib import Path

from random_programs import Generator

WORKERS = 3
MOST_FAILURES = 20
MOST_TIMEOUTS = 5
TIMEOUT_SECONDS = 30
STATUS_BROKEN = 99  # the interpreter's own failure
OLD_NS = 1_500_000_000_123_456_789
RECENT_NS = 1_600_000_000 * 10**9  # a later time comes from the clock
CONTENT = b"".join(b"%d line\n" % number for number in range(2000))


def write_file(path, content, hole=0):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    os.pwrite(descriptor, content, hole)
    os.close(descriptor)


def make_tree(case, tree):
    """Returns the first name of each inode."""
    os.makedirs(tree)
    write_file(f"{tree}/../Makefile", b"")  # marks the project's root
    write_file(f"{tree}/../program", "\n".join(case.lines).encode())
    for index, entry in enumerate(case.entries):
        path = f"{tree}/{entry.path}"
        if entry.kind == "directory":
            os.mkdir(path)
        elif entry.kind == "symlink":
            os.symlink(entry.target, path)
        elif entry.kind == "hard link":
            os.link(f"{tree}/{entry.target}", path)
        else:
            write_file(path, CONTENT[7 * index:][:entry.size], entry.hole)
        if entry.has_xattr and has_xattrs():
            os.setxattr(path, "user.old", entry.path.encode())
    inodes = {os.stat(tree).st_ino: "."}
    for index, entry in enumerate(case.entries):
        path = f"{tree}/{entry.path}"
        os.utime(path, ns=(OLD_NS, OLD_NS + index * 10**9), follow_symlinks=False)
        inodes.setdefault(os.lstat(path).st_ino, entry.path)
    os.utime(tree, ns=(OLD_NS, OLD_NS))
    return inodes


@functools.cache
def has_xattrs():
    """tmpfs has had them for users since Linux 6.6."""
    try:
        os.setxattr(".", "user.test", b"")
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False
    return True


def open_streams(case, tree, inodes):
    """Returns the three descriptors, and the reading end of each that is a pipe."""
    descriptors, readers = [], {}
    for number, stream in enumerate(case.streams):
        path, access = f"{tree}/{stream.path}", os.O_WRONLY if number else os.O_RDONLY
        if stream.kind == "stdout":
            descriptor = os.dup(descriptors[1])
        elif stream.kind == "null":
            descriptor = os.open(os.devnull, access)
        elif stream.kind == "pipe" and number:
            readers[number], descriptor = os.pipe()
        elif stream.kind == "pipe":
            descriptor, writer = os.pipe()
            os.write(writer, CONTENT[:stream.size])
            os.close(writer)
            readers[number] = os.dup(descriptor)
        else:
            if not os.path.exists(path):
                write_file(path, CONTENT[:stream.size])
                os.utime(path, ns=(OLD_NS, OLD_NS))
                inodes[os.stat(path).st_ino] = stream.path
            descriptor = os.open(path, access | (os.O_APPEND if stream.kind == "append" else 0))
            os.lseek(descriptor, stream.offset, os.SEEK_SET)
        descriptors.append(descriptor)
    return descriptors, readers


def inherit(case):
    for name, soft in case.limits.items():
        hard = resource.getrlimit(name)[1]
        resource.setrlimit(name, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard))
    for number in case.ignored:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, case.blocked)


def execute(argv, case, tree, descriptors):
    # Without preexec_fn, Python uses the much cheaper vfork.
    prepare = functools.partial(inherit, case) if case.limits or case.ignored or case.blocked else None
    process = subprocess.Popen(argv, cwd=tree, stdin=descriptors[0], stdout=descriptors[1],
                               stderr=descriptors[2], umask=case.umask, preexec_fn=prepare,
                               start_new_session=True)
    ended = os.pidfd_open(process.pid)  # Popen.wait with a time-out polls
    is_late = not select.select([ended], [], [], TIMEOUT_SECONDS)[0]
    os.close(ended)
    if is_late:
        os.killpg(process.pid, signal.SIGKILL)
    status = process.wait()
    return "time-out" if is_late else status


def describe_streams(descriptors, readers):
    for number, descriptor in enumerate(descriptors):
        yield ("stream flags", number), fcntl.fcntl(descriptor, fcntl.F_GETFL)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            yield ("stream offset", number), os.lseek(descriptor, 0, os.SEEK_CUR)
        os.close(descriptor)
    for number, reader in readers.items():
        os.set_blocking(reader, False)
        with open(reader, "rb", buffering=0) as pipe:
            yield ("output" if number else "input left", number), pipe.readall()


def data_ranges(descriptor):
    ranges, end = [], 0
    with contextlib.suppress(OSError):  # ENXIO, past the last
        while True:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
            ranges.append((start, end))
    return ranges


def describe_tree(directory, inodes, prefix=""):
    """It opens up what the program has made unreadable."""
    for name in sorted(os.listdir(directory)):
        path, shown = f"{directory}/{name}", prefix + name
        status = os.lstat(path)
        yield ("type", shown), stat.filemode(status.st_mode)[0]
        yield ("mode", shown), oct(stat.S_IMODE(status.st_mode))
        yield ("owner", shown), (status.st_uid, status.st_gid)
        yield ("link count", shown), status.st_nlink
        yield ("identity", shown), inodes.get(status.st_ino, "new")
        yield ("mtime", shown), status.st_mtime_ns if status.st_mtime_ns < RECENT_NS else "recent"
        if stat.S_ISLNK(status.st_mode):
            yield ("symlink target", shown), os.readlink(path)
            continue
        needed = stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else stat.S_IRUSR
        if status.st_mode & needed != needed:
            os.chmod(path, status.st_mode | needed)
        yield ("xattrs", shown), {key: os.getxattr(path, key) for key in os.listxattr(path)}
        if stat.S_ISDIR(status.st_mode):
            yield from describe_tree(path, inodes, shown + "/")
        elif stat.S_ISREG(status.st_mode):
            descriptor = os.open(path, os.O_RDONLY)
            yield ("content", shown), os.read(descriptor, status.st_size)
            yield ("data between holes", shown), data_ranges(descriptor)
            os.close(descriptor)


def observe(case, command):
    """{(kind, subject): value}, causes before their effects. Both runs use the same paths."""
    project = os.path.abspath(f"project{os.getpid()}")
    tree = f"{project}/tree"
    inodes = make_tree(case, tree)
    descriptors, readers = open_streams(case, tree, inodes)
    for entry in case.entries:
        if entry.mode:
            os.chmod(f"{tree}/{entry.path}", entry.mode)
    status = execute([*command, "../program", "../trace"], case, tree, descriptors)
    streams = dict(describe_streams(descriptors, readers))
    files = dict(describe_tree(project, inodes))
    shutil.rmtree(project)
    trace = files.pop(("content", "trace"), b"").decode(errors="replace").splitlines()
    return {("time-out", ""): status == "time-out", ("call", ""): trace, ("status", ""): status,
            **streams, **files}


def first_difference(plain, wrapped):
    """Its kind and a description, or None."""
    if plain == wrapped:
        return None
    kind, subject = key = next(key for key in {**plain, **wrapped} if plain.get(key) != wrapped.get(key))
    values = plain.get(key), wrapped.get(key)
    if kind == "call":
        values = next(pair for pair in itertools.zip_longest(*values) if pair[0] != pair[1])
        kind = " ".join(["result of", *(values[0] or values[1]).split()[1:2]])
    elif all(isinstance(value, bytes) for value in values):
        start = len(os.path.commonprefix(values))
        values = [f"{len(value)} bytes, from {start}: {value[start:start + 60]}" for value in values]
    return kind, f"{kind} {subject}\n  plain:   {values[0]}\n  wrapped: {values[1]}"


def try_seed(interpreter, wrapper, seed):
    """Returns why it ran locally, if it did, and the kind and text of its failure, if any."""
    log = Path(f"log{os.getpid()}").absolute()
    os.environ["MESH_LOG"] = str(log)
    log.write_text("")
    case = Generator(seed).case()
    plain = observe(case, [interpreter])
    difference = first_difference(plain, observe(case, [*wrapper, interpreter]))
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    reason = None
    if [line["where"] for line in lines] != ["remote"]:
        reason = (lines and lines[-1].get("reason")) or "no reason was logged"
    if plain["status", ""] in (STATUS_BROKEN, "time-out"):
        difference = "fault of the test", f"the plain run ended with {plain['status', '']}"
    elif difference and (unsteady := first_difference(plain, observe(case, [interpreter]))):
        difference = "fault of the test", f"two plain runs differ: {unsteady[1]}"
    if not difference:
        return reason, None, None
    place = f"locally, since {reason}" if reason else "on a peer"
    return reason, difference[0], f"seed {seed}, run {place}: {difference[1]}\n{case}"


def main():
    interpreter, first, count, *wrapper = sys.argv[1:]
    seeds = range(int(first), int(first) + int(count))
    reasons, kinds, failures = Counter(), {}, []
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        results = pool.imap(functools.partial(try_seed, interpreter, wrapper), seeds)
        for seed, (reason, kind, text) in zip(seeds, results):
            reasons[reason and re.sub(r"\S*/project\d+\S*", "PATH", reason)] += 1
            if kind:
                kinds.setdefault(kind, []).append(seed)
                failures += [text] if len(failures) < MOST_FAILURES else []
            if len(kinds.get("time-out", ())) >= MOST_TIMEOUTS:
                break
    ran, remote = sum(reasons.values()), reasons.pop(None, 0)
    json.dump({"ran": ran, "remote": remote, "reasons": reasons.most_common(), "kinds": kinds,
               "failures": failures, "has_xattrs": has_xattrs()}, sys.stdout)


if __name__ == "__main__":
    main()
