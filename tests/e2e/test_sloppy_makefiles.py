"""Random makefiles that work only in their serial order: `mesh build make` must equal `make`.

    MESH_SEEDS=1000 tries more of them.
"""

import os
import random
import re

from gated_builds import start_mesh

SEEDS = range(int(os.environ.get("MESH_SEEDS", 16)))
HEADERS = ["value.h", "other.h"]


class Project:
    """No rule names a header, and every step leans on what the steps before it left behind."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.files = {name: f"#define {name[:-2]} 0\n" for name in HEADERS}
        self.add_directory("", depth=0)
        goals = [["all"], ["clean", "all"], ["re"], ["all", "clean", "all"], ["-k", "all", "extra"]]
        self.commands = [" ".join(["make", *self.random.choice(goals)]) for _ in range(2)]

    def add_source(self, directory, name):
        lines = [f"#include <{header}>\nint {name}_{header[:-2]} = {header[:-2]};"
                 for header in HEADERS if self.random.random() < 0.6]
        lines.append(self.random.choices(
            ["", "#warning careful", "#if __has_include(<late.h>)\nint late;\n#endif", "#include <late.h>",
             "#error broken"], [30, 5, 8, 1, 0.5])[0])
        self.files[f"{directory}{name}.c"] = "\n".join([f"int {name};", *lines, ""])

    def make_rule(self, directory, name, depth):
        """The recipe of `name`.o, if the built-in one will not do."""
        header, number = self.random.choice(HEADERS), self.random.randrange(1, 100)
        before = self.random.choices([
            None,
            f"echo '#define {header[:-2]} {number}' >$(TOP)/{header}",
            f"echo '#define {header[:-2]} {number}' >$(TOP)/new && mv $(TOP)/new $(TOP)/{header}",
            f"echo '#define {header[:-2]} {number}' >$(TOP)/near/{header}",
            f"rm -f $(TOP)/near/{header} $(TOP)/late.h",
            "touch $(TOP)/late.h",
            f"echo 'int added{number};' >>{name}.c",
            "scratch", "recurse"], [8, 3, 2, 2, 1, 2, 2, 4, 2 if depth < 2 else 0])[0]
        if before == "scratch":
            return f"{name}.o:\n\tcp {name}.c tmp.c\n\t$(CC) $(CFLAGS) -c tmp.c\n\tmv tmp.o $@\n"
        if before == "recurse":
            self.add_directory(f"{directory}{name}_sub/", depth + 1)
            before = self.random.choice([f"$(MAKE) -C {name}_sub", f"cd {name}_sub && $(MAKE) re"])
        return f"{name}.o: {name}.c\n\t{before}\n\t$(CC) $(CFLAGS) -c $<\n" if before else ""

    def add_directory(self, directory, depth):
        names = [f"unit{number}" for number in range(self.random.randint(3, 9 - 2 * depth))]
        for name in names:
            self.add_source(directory, name)
        objects = " ".join(f"{name}.o" for name in names)
        self.files[f"{directory}Makefile"] = "".join([
            f"TOP = {'../' * depth}.\n",
            f"CFLAGS = -I$(TOP)/near -I$(TOP) {self.random.choice(['', '-g', '-MD'])}\n",
            f"all: directories {objects} lib.a\ndirectories:\n\t@mkdir -p $(TOP)/near\n",
            "lib.a:\n\tar rcD $@ $$(ls *.o)\n\t@echo built >>$(TOP)/built\n",
            "clean:\n\trm -f *.o *.a\nre: clean all\n",
            f"extra:\n\t$(CC) $(CFLAGS) -DEXTRA -c {names[0]}.c\n",
            *(self.make_rule(directory, name, depth) for name in names)])


def observe(pc, project, prefix):
    """What each command printed and returned, and the tree after it."""
    pc.run("rm -rf app && cp -a pristine app")
    top, seen, ahead = pc.path("app"), [], 0
    for command in project.commands:
        job = pc.run(f"{prefix} {command}", cwd="app", check=False)
        tree = {path.relative_to(top): (path.stat().st_mode, path.is_file() and path.read_bytes())
                for path in top.rglob("*")}
        seen.append((job.returncode, job.stdout, re.split(r"(?m)^mesh: ", job.stderr)[0], tree))
        ahead += sum(map(int, re.findall(r"mesh: (\d+) started ahead", job.stderr)))
    return seen, ahead


def test_a_sloppy_makefile_gives_what_plain_make_gives(room, tmp_path):
    origin, _ = start_mesh(room, 1, 3)
    started_ahead = 0
    for seed in SEEDS:
        project = Project(seed)
        for name, text in project.files.items():
            (tmp_path / str(seed) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / str(seed) / name).write_text(text)
            os.utime(tmp_path / str(seed) / name, (1, 1))
        origin.run("rm -rf pristine")
        origin.copy_in(tmp_path / str(seed), "pristine")
        plain, _ = observe(origin, project, "")
        wrapped, ahead = observe(origin, project, f"MESH_CACHE={'shared' if seed % 2 else 'off'} mesh build")
        assert wrapped == plain, f"seed {seed}: {project.commands}"
        started_ahead += ahead
    assert started_ahead > len(SEEDS)
