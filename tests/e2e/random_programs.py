"""A seed gives a program for fakes/operations.c, the files that it starts with, and what it inherits.

No path leads out of the project, whatever is renamed: `..` follows a name, or starts a symlink to a file's
name, which above the tree can only ever be a file.
"""

import fcntl
import mmap
import os
import random
import resource
import signal
from dataclasses import dataclass, field

AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_EACCESS = 0x100, 0x200, 0x200
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
UTIME_NOW, UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
FILE_SLOTS, PIPE_SLOTS, DIR_SLOTS = (3, 4, 5), (6, 7), (8, 9)
FILES = ("a", "a", "b", "b", "c", "d/a", "d/e/b")
DIRS = ("d", "d", "d/e", "f")
NEW_NAMES = ("n", "n", "m", "d/n", "f/n", "d/e/n")
ODD_PATHS = ("l", "l", "l/a", "d/l", "n/a", "m/e/b", "a/", "n/", "d/.", "d/../a", "l/../b", "d//e/", "e")
LINK_TARGETS = ("a", "b", "d", "d/e", "n", "l", "../a")
SYSTEM_FILES = ("/etc/passwd", "/usr/bin/env", "/dev/null")
SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)
LIMITS = {resource.RLIMIT_NOFILE: (200, 512), resource.RLIMIT_STACK: (1 << 20, 4 << 20),
          resource.RLIMIT_MEMLOCK: (0, 4096)}


@dataclass
class Entry:
    path: str
    kind: str  # file, directory, symlink or hard link
    mode: int = 0
    size: int = 0
    hole: int = 0  # bytes before the content
    target: str = ""
    has_xattr: bool = False

    def __str__(self):
        extras = [f"{name}={value}" for name in ("size", "hole", "target", "has_xattr")
                  if (value := getattr(self, name))]
        return " ".join([self.kind, self.path, *([f"{self.mode:o}"] if self.mode else []), *extras])


@dataclass
class Stream:
    kind: str  # file, append, pipe, null, or stdout for a copy of descriptor 1
    size: int  # of what the file or an input pipe holds at first
    offset: int
    path: str  # of a file, from the tree


@dataclass
class Case:
    entries: list
    streams: list
    lines: list
    umask: int
    limits: dict = field(default_factory=dict)
    ignored: list = field(default_factory=list)
    blocked: list = field(default_factory=list)

    def __str__(self):
        return "\n".join([
            "tree: " + "; ".join(map(str, self.entries)),
            *(f"descriptor {number}: {stream}" for number, stream in enumerate(self.streams)),
            f"umask {self.umask:03o}, limits {self.limits}, ignored {self.ignored}, blocked {self.blocked}",
            *(f"{number:3} {line}" for number, line in enumerate(self.lines, 1))])


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # Each program leaves out some groups, so that one common cause does not send all of them home.
        self.groups = [group for group, share in (
            (self.descriptor_call, 0.9), (self.query, 0.9), (self.change, 0.8), (self.change, 0.5),
            (self.stream_call, 0.6), (self.pipe_call, 0.2), (self.process_call, 0.4),
            (self.rare_call, 0.04)) if self.chance(share)] or [self.query]

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def one(self, *calls):
        """Each call is a name and its arguments, of which functions are called now."""
        return " ".join(str(word() if callable(word) else word) for word in self.pick(*calls))

    # Arguments

    def path(self, usual=FILES + DIRS + NEW_NAMES):
        name = self.pick(*(usual if self.chance(0.8) else self.pick(FILES, DIRS, NEW_NAMES, ODD_PATHS)))
        return "@" + name if self.chance(0.1) else name

    def file(self):
        return self.path(FILES)

    def directory(self):
        return self.path(DIRS)

    def new(self):
        return self.path(NEW_NAMES)

    def symlink(self):
        return self.path(("l", "d/l", "n"))

    def at(self):
        """A directory's descriptor and a path from it."""
        if self.chance(0.3):
            return f"cwd {self.path()}"
        return f"{self.pick(*DIR_SLOTS)} {self.pick('a', 'a', 'b', 'e', 'e/b', 'n', 'n', 'l', 'd')}"

    def target(self):
        return self.pick(*LINK_TARGETS)

    def slot(self):
        return self.pick(*FILE_SLOTS)

    def size(self):
        return self.pick(0, 1, 3, 7, 7, 20, 100, 5000)

    def offset(self):
        return self.pick(0, 0, 1, 5, 30, 4096, 9000, 70000)

    def seek(self):
        whence = self.pick(*[os.SEEK_SET, os.SEEK_CUR, os.SEEK_END] * 3, os.SEEK_DATA, os.SEEK_HOLE)
        return f"{self.pick(0, 0, -2, self.offset())} {whence}"

    def mode(self):
        return f"0{self.pick(0o644, 0o666, 0o600, 0o755, 0o755, 0o777, 0o700, 0o555, 0o444, 0o300, 0):o}"

    def time(self):
        return self.pick(f"{self.random.randrange(1, 1_400_000_000)} {self.pick(0, 123456789)}",
                         "1000000000 0", f"0 {UTIME_NOW}", f"0 {UTIME_OMIT}")

    def flags(self):
        flags = self.pick(os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR)
        for flag, share in ((os.O_CREAT, 0.5), (os.O_TRUNC, 0.2), (os.O_APPEND, 0.25), (os.O_EXCL, 0.08),
                            (os.O_NOFOLLOW, 0.08), (os.O_CLOEXEC, 0.2), (os.O_NONBLOCK, 0.05),
                            (os.O_DIRECTORY, 0.02), (os.O_PATH, 0.02), (os.O_TMPFILE, 0.01)):
            flags |= flag if self.chance(share) else 0
        return hex(flags)

    def follow(self):
        return self.pick(0, AT_SYMLINK_NOFOLLOW)

    def access(self):
        return self.pick(os.F_OK, os.R_OK, os.W_OK, os.X_OK)

    def signal(self):
        return int(self.pick(*SIGNALS))

    def mapping(self):
        protection = self.pick(mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE)
        return f"{protection} {self.pick(mmap.MAP_SHARED, mmap.MAP_SHARED, mmap.MAP_PRIVATE)}"

    # Calls

    def transfers(self, slot):
        return [("read", slot, self.size), ("write", slot, self.size), ("write", slot, self.size),
                ("lseek", slot, self.seek), ("fstat", slot)]

    def other_uses(self, slot):
        return [("pread", slot, self.size, self.offset), ("pwrite", slot, self.size, self.offset),
                ("ftruncate", slot, self.offset), ("mmap", slot, self.mapping), ("close", slot),
                ("fcntl", slot, self.pick(fcntl.F_GETFL, fcntl.F_GETFD), 0), ("fsync", slot),
                ("dup", self.slot, slot), ("dup2", slot, self.slot)]

    def descriptor_call(self):
        slot = self.slot()
        return self.one(*self.transfers(slot) * 2, *self.other_uses(slot),
                        *[("open", slot, self.path(FILES + NEW_NAMES), self.flags, self.mode)] * 4,
                        ("openat", slot, self.at, self.flags, self.mode),
                        ("fcntl", slot, fcntl.F_SETFL, self.pick(0, os.O_APPEND) | os.O_NONBLOCK))

    def stream_call(self):
        slot = self.pick(0, 1, 1, 2)
        usual = ("write" if slot else "read", slot, self.size)
        if self.chance(0.9):
            return self.one(*[usual] * 4, ("lseek", slot, self.seek), ("fstat", slot), ("isatty", slot))
        return self.one(*self.transfers(slot), *self.other_uses(slot))

    def pipe_call(self):
        reader, writer = PIPE_SLOTS
        return self.one(*[("write", writer, self.size), ("read", reader, self.size)] * 3,
                        ("pipe", reader, writer), ("close", self.pick(*PIPE_SLOTS)), ("fstat", reader),
                        ("lseek", writer, self.seek))

    def query(self):
        if self.chance(0.04):
            name = self.pick(*SYSTEM_FILES)
            return self.one(("stat", name), ("access", name, self.access),
                            ("open", self.slot, name, self.pick(os.O_RDONLY, os.O_RDONLY, os.O_WRONLY), 0))
        return self.one(("stat", self.path), ("lstat", self.path), ("fstatat", self.at, self.follow),
                        ("access", self.path, self.access), ("same", self.slot, self.file),
                        ("faccessat", self.at, self.access, self.pick(0, AT_EACCESS)),
                        ("readlink", self.symlink, self.pick(2, 100)), ("readlinkat", self.at, 100),
                        ("list", "cwd", self.directory), ("list", self.pick("cwd", *DIR_SLOTS), "."),
                        ("getcwd",))

    def change(self):
        return self.one(
            ("rename", self.file, self.new), ("rename", self.file, self.file),
            ("rename", self.directory, self.new), ("rename", self.path, self.path),
            ("renameat", self.at, self.at, self.pick(0, 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE)),
            ("unlink", self.file), ("unlinkat", self.at, self.pick(0, 0, AT_REMOVEDIR)),
            ("rmdir", self.directory), ("mkdir", self.new, "0777"), ("mkdirat", self.at, self.mode),
            ("symlink", self.target, self.new), ("symlinkat", self.target, self.at),
            ("truncate", self.file, self.offset),
            self.pick(("chmod", self.path, self.mode), ("fchmod", self.slot, self.mode),
                      ("fchmodat", self.at, self.mode)),
            self.pick(("utimensat", self.at, self.time, self.follow), ("futimens", self.slot, self.time)),
            self.pick(("chdir", self.directory), ("chdir", "@"), ("fchdir", self.pick(*DIR_SLOTS)),
                      ("open", self.pick(*DIR_SLOTS), self.directory, hex(os.O_DIRECTORY), 0)))

    def process_call(self):
        if self.chance(0.05):
            return self.one(("raise", self.signal), ("exit", self.pick(0, 1, 3)))
        name = self.signal()
        return self.one(
            *[("fork", self.random.randint(1, 5))] * 3, ("kill", self.signal), ("interrupt", 20),
            (f"handle {name}\nraise {name}\nsignal {name}",), ("ignore", name), ("signal", name),
            ("umask", f"0{self.pick(0, 0o22, 0o77, 0o27):o}"),
            ("getrlimit", self.pick(*LIMITS, resource.RLIMIT_CORE, resource.RLIMIT_NPROC)),
            ("setrlimit", self.pick(f"{resource.RLIMIT_NOFILE} {self.pick(6, 10, 64)}",
                                    f"{resource.RLIMIT_FSIZE} 65536")))

    def rare_call(self):
        name = self.pick("user.old", "user.new")
        return self.one(("link", self.file, self.new), ("flock", self.slot), ("setxattr", self.path, name),
                        ("getxattr", self.path, name), ("removexattr", self.path, name))

    # The whole case

    def program(self):
        lines = [f"open {slot} {self.file()} {self.pick(hex(os.O_RDWR), hex(os.O_RDWR), self.flags())} 0666"
                 for slot in FILE_SLOTS if self.descriptor_call in self.groups or self.chance(0.3)]
        lines += [f"open {slot} {name} {hex(self.pick(0, 0, os.O_PATH) | os.O_DIRECTORY)} 0"
                  for slot, name in zip(DIR_SLOTS, ("d", "."))]
        if self.pipe_call in self.groups:
            lines.append("pipe {} {}".format(*PIPE_SLOTS))
        for _ in range(self.random.randint(3, 30)):
            lines += self.pick(*self.groups)().split("\n")
        return lines + ([f"exit {self.pick(1, 2, 77)}"] if self.chance(0.1) else [])

    def tree(self):
        entries = [Entry(name, "directory", self.pick(*[0o755] * 20, 0o700, 0o750, 0o555))
                   for name in sorted(set(DIRS))]
        entries += [Entry(name, "file", self.pick(*[0o644] * 8, 0o600, 0o755, 0o444), self.size(),
                          hole=20000 * self.chance(0.04), has_xattr=self.chance(0.04))
                    for name in sorted(set(FILES)) if name == "a" or self.chance(0.9)]
        entries += [Entry(name, "symlink", target=self.target()) for name in ("l", "d/l") if self.chance(0.7)]
        return entries + ([Entry("f/a", "hard link", target="a")] if self.chance(0.02) else [])

    def stream(self, number):
        kinds = ["file", "pipe", "null", *["append"] * (number > 0), *["stdout"] * (number == 2)]
        size = self.pick(0, 10, 300, 9000) if number == 0 else self.pick(0, 0, 10)
        # Now and then the program can reach the same file by name.
        path = "a" if self.chance(0.02) else f"../stream{number}"
        return Stream(self.pick(*kinds), size, self.pick(0, 0, size // 2, size), path)

    def case(self):
        case = Case(self.tree(), [self.stream(number) for number in range(3)], self.program(),
                    self.pick(0o22, 0o22, 0o22, 0o2, 0o77))
        if self.process_call in self.groups and self.chance(0.3):
            case.limits = {name: self.pick(*values) for name, values in LIMITS.items() if self.chance(0.5)}
            case.ignored = [int(name) for name in SIGNALS if self.chance(0.15)]
            case.blocked = [int(name) for name in SIGNALS if self.chance(0.1)]
        return case
