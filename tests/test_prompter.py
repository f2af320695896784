"""Requests on a real terminal."""

import os
import select
import subprocess
import sys

import pytest

from tests.support.chain import bash, write
from tests.support.direct import Direct
from tests.support.model import Hold, call, reply, text

# Only a controlling terminal can be opened as /dev/tty.
TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); os.execvp(sys.argv[1], sys.argv[1:])"
)


class Terminal:
    def __init__(self, project, *command):
        self._master, slave = os.openpty()
        self._unread = b""
        self.process = subprocess.Popen(
            [sys.executable, "-c", TAKE_TERMINAL, *command],
            cwd=project.path,
            env=project.env | {"NO_COLOR": "1", "TERM": "dumb"},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        )
        os.close(slave)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def until(self, words):
        """What has appeared since the last call, up to these words."""
        while words.encode() not in self._unread:
            assert select.select([self._master], [], [], 30)[0], self._unread
            self._unread += os.read(self._master, 4096)
        before, _, self._unread = self._unread.partition(words.encode())
        return before.decode().replace("\r\n", "\n")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


@pytest.fixture
def edit(project):
    opened = []

    def start():
        opened.append(Terminal(project, "agentd", "edit", "Tidy"))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.close()


def told(model):
    return [result.text for request in model.requests for result in request.results]


def test_the_user_sees_exactly_what_would_happen_and_only_a_later_answer_counts(project, model, edit):
    project.configure(permissions={"defaultMode": "default", "classifier": False})
    first = Hold(bash("touch a # \x1b[2K\rls \u202e\nAllow?"))
    question = call("AskUserQuestion", question="Which indent?", choices=["tabs", "spaces"])
    model.script(first, write("b", "one\x07\n"), question, write("c"), text("Done."))
    terminal = edit()
    assert first.reached.wait(30)
    terminal.type("y\ny")
    terminal.until("y\r\ny")
    first.release()

    shown = terminal.until("[n]o: ")
    assert "  | touch a # \\x1b[2K\\rls \\u202e\n  | Allow?\n" in shown and "\x1b" not in shown
    terminal.type("\n")
    terminal.until("[n]o: ")
    terminal.type("n\n")
    shown = terminal.until("[a]lways, [n]o: ")
    assert "  | +++ b/b\n  | @@ -0,0 +1 @@\n  | +one\\x07\n" in shown and "Always would allow: Edit(/b)" in shown
    terminal.type("a\n")
    assert "  2. spaces" in terminal.until("Your answer: ")
    terminal.type("2\n")
    terminal.until("[n]o: ")
    terminal.type("\x04")
    terminal.until("agentd apply")

    command, written, answer, ended = told(model)
    assert "the user refused" in command and "the user refused" in ended
    assert (written, answer) == ("Created b.", "The user answered: spaces")
    assert "Edit(/b)" in (project.path / ".agentd/settings.local.json").read_text()


def test_queued_requests_come_one_by_one_and_may_be_answered_elsewhere(project, model, edit):
    project.commit({name: f"{name} inside\n" for name in "abc"})
    project.configure(permissions={"ask": ["Read"]})
    model.script(reply(*(call("Read", file_path=name) for name in "abc")), text("Done."))
    terminal, elsewhere = edit(), Direct.of(project)

    assert terminal.until("[y]es, [n]o: ").count("wants to use Read") == 1
    showing, queued, _ = elsewhere.json("approvals")
    terminal.type("y")
    elsewhere.json("approve", queued["id"])
    elsewhere.json("deny", showing["id"])
    shown = terminal.until("[n]o: ")
    assert "answered elsewhere" in shown and '{"file_path":"c"}' in shown and queued["id"] not in shown
    terminal.type("n\n")
    terminal.until("Done.")

    a, b, c = told(model)
    assert "refused" in a and "b inside" in b and "refused" in c


def test_a_prompt_that_gets_no_answer_says_so(project, model, edit):
    project.configure(permissions={"ask": ["Edit"], "askSeconds": 0.05})
    model.script(write("a"), text("Done."))

    assert "no answer came in time" in edit().until("Done.")
    assert "did not answer" in told(model)[0]
