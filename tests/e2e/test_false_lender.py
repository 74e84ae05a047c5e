"""The origin's guards, tried by a member that does not play by the rules: fakes/false_lender.c."""

import json
import shutil

import pytest

from emulation import SHARED, wait_until

NAME = "<b>x\x1b[2J\n\udcff\x9b\u202e\""
HOME = "/home/pc0"
APP = f"{HOME}/app"
CREATE, OVERWRITE, REPLACE, UNLINK, APPEND, MAKE_DIR, REMOVE_DIR, SYMLINK = range(8)
FAILED, RUN_LOCAL = 0, 2
PRIVATE = [".ssh/id", "app/.git/config", "app/.env", "diary/entry", "other/work.c", "key", ".mesh/note"]
COMPILE = "gcc -c a.c"
COMMAND = "run cp a.c a.o"


class FalseLender:
    def __init__(self, pc, origin):
        self.pc, self.origin = pc, origin
        self.job = pc.start(f"exec {SHARED}/false_lender key '{NAME}' orders")
        wait_until(origin.peers, "the false lender to join")

    def take(self, command, *orders):
        """Have it take `mesh COMMAND`; returns the command's line of MESH_LOG."""
        words = "".join(f"{word}\0" for order in orders for word in order)
        self.pc.write("orders", words.encode(errors="surrogateescape"))
        before = self.job.stdout.count("finished\n")

        def is_taken():  # it is left out for a while after a fault
            self.origin.run(f"rm -f a.o; mesh {command}", cwd="app")
            return self.job.stdout.count("finished\n") > before
        wait_until(is_taken, "the false lender to be given the task")
        return self.origin.log()[-1]


@pytest.fixture(scope="module")
def origin(module_room):
    pc = module_room.pc()
    pc.run("umask 077; mesh keygen >key")
    pc.up("--slots", 0, "--key-file", f"{HOME}/key")
    for name in PRIVATE:
        if name != "key":
            pc.write(name, f"// confidential {name}\n")
    pc.write("app/a.c", "int served;\n")
    pc.run("ln -s ../.ssh/id file-symlink; ln -s ../diary dir-symlink; ln -s .git/config git-symlink",
           cwd="app")
    return pc


@pytest.fixture(scope="module")
def liar(module_room, mesh_binary, origin):
    """It comes after an honest lender, to which other files have been told."""
    shutil.copy(mesh_binary.with_name("false_lender"), module_room.root + SHARED)
    pc = module_room.pc()
    pc.write("key", origin.path("key").read_text(), 0o600)
    pc.up("--slots", 1, "--key-file", f"{pc.home}/key")
    module_room.wait_for_mesh()
    origin.assert_same_as_plain("gcc -c work.c", ["work.o"], "remote", cwd="other")
    pc.down()
    origin.wait_for_peers()
    return FalseLender(pc, origin)


def assert_nothing_leaked(origin, liar):
    learnt = liar.job.stdout
    assert "content int served;" in learnt
    assert "confidential" not in learnt and origin.path("key").read_text().strip() not in learnt
    assert not [name for name in PRIVATE if f"hash {HOME}/{name}\n" in learnt]
    assert "unasked" not in learnt


@pytest.mark.parametrize("command", [COMPILE, COMMAND])
def test_private_files_are_not_served(origin, liar, command):
    origin.run("touch unasked .ssh/unasked diary/unasked app/.git/unasked")
    paths = [*PRIVATE, ".", ".ssh", "diary", "app/.git", "app/../.ssh/id", "app/file-symlink",
             "app/git-symlink", "app/dir-symlink", "app/dir-symlink/entry",
             f"../../proc/self/root{HOME}/.ssh/id", "app/a.c"]
    liar.take(command, *(("ask", f"{HOME}/{path}") for path in paths))
    assert f"path {HOME}/.ssh/id\n" in liar.job.stdout
    assert_nothing_leaked(origin, liar)


@pytest.mark.parametrize("command", ["gcc -I. -Wa,-Iconf -DKEY='\"id_rsa\"' -c b.c -o a.o",
                                     "gcc -shared -L. -Lconf b.c -o a.o"])
def test_a_compile_opens_only_what_it_names(origin, liar, command):
    unrelated = ["credentials.json", "id_rsa", "conf/passwords.txt"]
    for name in unrelated:
        origin.write(f"app/{name}", f"unrelated {name}\n")
    origin.write("app/b.c", '#include "b.h"\nchar *path = "credentials.json"; // or "id_rsa"\n')
    origin.write("app/b.h", '#include "conf/rows.tbl"\n')
    origin.write("app/conf/rows.tbl", "int rows;\n")
    origin.env["MESH_LINK"] = "remote"
    liar.take(command, *(("ask", f"{APP}/{name}") for name in [*unrelated, "conf/rows.tbl"]))
    del origin.env["MESH_LINK"]
    learnt = liar.job.stdout
    assert "content int rows;" in learnt and f"path {APP}/id_rsa\n" in learnt
    assert "unrelated" not in learnt
    assert not [name for name in unrelated if f"hash {APP}/{name}\n" in learnt]


def test_naming_keys_or_history_does_not_open_them(origin, liar):
    command = "run sh -c ': --exclude=.git -i ~/.ssh/id ~/.ssh'"
    line = liar.take(command, *(("ask", f"{HOME}/{path}") for path in [*PRIVATE, "app/a.c"]),
                     ("change", CREATE, f"{APP}/.git/hook", "planted"))
    assert line["where"] == "local" and not origin.path("app/.git/hook").exists()
    assert_nothing_leaked(origin, liar)


@pytest.mark.parametrize("command", [COMPILE, COMMAND])
def test_an_output_can_be_forged(origin, liar, command):
    """As docs/security.md admits. It also shows that the next test's results fail for their changes."""
    assert liar.take(command, ("change", CREATE, f"{APP}/a.o", "forged"))["where"] == "remote"
    assert origin.path("app/a.o").read_text() == "forged"


OUTSIDE = {
    "home": [(CREATE, f"{HOME}/.profile", "planted")],
    "key": [(APPEND, f"{HOME}/.ssh/id", "planted")],
    "hook": [(CREATE, f"{APP}/.git/hook", "planted")],
    "removal": [(UNLINK, f"{HOME}/diary/entry", "")],
    "file symlink": [(OVERWRITE, f"{APP}/file-symlink", "planted")],
    "directory symlink": [(CREATE, f"{APP}/dir-symlink/new", "planted")],
    "own symlink": [(SYMLINK, f"{APP}/out", "../diary"), (CREATE, f"{APP}/out/new", "planted")],
    # A later command that names such a symlink would open up its other end.
    "symlink to a key": [(SYMLINK, f"{APP}/a.o", f"{HOME}/.ssh/id")],
    "symlink to a diary": [(SYMLINK, f"{APP}/a.o", "../diary/entry")],
    "symlink to a symlink": [(SYMLINK, f"{APP}/a.o", "dir-symlink/entry")],
    "chain of symlinks": [(SYMLINK, f"{APP}/here", "."), (SYMLINK, f"{APP}/a.o", "here/../diary/entry")],
    "detour": [(SYMLINK, f"{APP}/here", "."), (SYMLINK, f"{APP}/a.o", "here/dir-symlink/entry")],
    "later detour": [(SYMLINK, f"{APP}/a.o", "unmade/../a.c")],
    "dots": [(CREATE, f"{APP}/../diary/new", "planted")],
}
NO_OUTPUT = {
    "source": [(OVERWRITE, f"{APP}/a.c", "planted")],
    "makefile": [(CREATE, f"{APP}/Makefile", "planted")],
    "symlink to the source": [(SYMLINK, f"{APP}/a.o", "a.c")],
}


@pytest.mark.parametrize("command, case", [
    *((COMPILE, case) for case in [*NO_OUTPUT, "home", "symlink to a key"]),
    *((COMMAND, case) for case in OUTSIDE)])
def test_a_change_out_of_bounds_is_not_applied(origin, liar, command, case):
    def snapshot():
        return origin.run("find . -name .mesh -prune -o ! -type d ! -path ./app/a.o -printf '%p %s %l\n'")
    before = snapshot().stdout
    line = liar.take(command, *(("change", *change) for change in {**OUTSIDE, **NO_OUTPUT}[case]))
    assert line["where"] == "local", line
    assert snapshot().stdout == before and not origin.path("app/a.o").is_symlink()


def assert_is_text(raw):
    text = raw.decode()
    assert "<b>x" in text and all(letter.isprintable() for letter in text.replace("\n", "")), text
    assert not [line for line in text.splitlines() if line.startswith(("?", "\ufffd"))], text


@pytest.mark.parametrize("ending", [RUN_LOCAL, FAILED])
def test_names_and_reasons_stay_text(origin, liar, ending):
    liar.take(COMMAND, ("end", ending, NAME))
    assert_is_text(origin.path(origin.env["MESH_LOG"]).read_bytes())
    assert "<b>x?[2J?" in origin.log()[-1]["reason"]
    for command in "status", "status --json", "each true", "each --json true":
        origin.run(f"mesh {command} >/tmp/shown 2>&1", cwd="app", check=False)
        shown = origin.path("/tmp/shown").read_bytes()
        if "json" in command:
            json.loads(shown)
        assert_is_text(shown)
    assert_is_text(origin.nodes[-1].stderr.encode())
    assert "\ufffd" not in origin.nodes[-1].stderr
