"""mesh top, in a real terminal."""

import json

import pytest

from emulation import wait_until

# An assembler that takes its time but no processor.
SLEEPER = "#include <unistd.h>\nint main(void) { return sleep(60); }\n"


class Terminal:
    def __init__(self, pc):
        self.pc = pc
        pc.run("tmux -f /dev/null new-session -d -x 80 -y 24 'PS1=ready: sh'")
        self.wait_for("ready:")

    def text(self, flags=""):
        return self.pc.run(f"tmux capture-pane -p {flags}").stdout

    def wait_for(self, *words):
        def find():
            text = self.text()
            return all(word in text for word in words) and text
        return wait_until(find, words)

    def keys(self, keys):
        self.pc.run(f"tmux send-keys {keys}")


@pytest.mark.slow
def test_it_shows_a_build_and_gives_the_terminal_back(room):
    origin, lender, onlooker = room.mesh(0, 1, 0)
    origin.write("app/sleeper.c", SLEEPER)
    origin.run("mkdir tools; : >'<b>\033.s'; gcc sleeper.c -o tools/as", cwd="app")
    build = origin.start("exec mesh gcc -Btools/ -c '<b>\033.s'", cwd="app")

    terminal = Terminal(origin)
    terminal.keys("'stty -g >before; mesh top' Enter")
    terminal.wait_for("3 PCs", "#<b>?.s", "PRIORITY")
    assert "\033[32m" in terminal.text("-e")
    origin.run("tmux resize-window -x 40 -y 10")
    assert "PRIORITY" not in terminal.wait_for("B/s HITS", "pc2")
    terminal.keys("q")
    terminal.wait_for("ready:")
    origin.run("tmux resize-window -x 80 -y 24")
    terminal.keys("'NO_COLOR=1 mesh top; stty -g >after' Enter")
    terminal.wait_for("3 PCs", "#<b>?.s")
    assert "\033" not in terminal.text("-e")
    terminal.keys("C-c")
    terminal.wait_for("ready:")
    terminal.keys("'stty -g >after; echo $((6 * 7))' Enter")
    assert "PRIORITY" not in terminal.wait_for("42")
    assert origin.path("after").read_text() == origin.path("before").read_text()
    assert origin.run("tmux display -p '#{cursor_flag}'; tmux kill-server").stdout == "1\n"

    for pc in lender, onlooker:
        text = wait_until(lambda: "+pc0" in (out := pc.run("mesh top").stdout) and out, "a snapshot")
        snapshot = pc.run("mesh top --json").stdout
        assert "<b>" not in text + snapshot and "\033" not in text
        assert [lane["origin"] for each in json.loads(snapshot)["pcs"] for lane in each["lanes"]] == ["pc0"]
    wait_until(lambda: not onlooker.run("ss -Htn state established dport = :6374").stdout,
               "the watcher's connections to end")
    build.signal(9)
