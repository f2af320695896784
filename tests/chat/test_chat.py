"""`agentd chat` as a user meets it: in a pseudo-terminal or a pipe, with a real daemon."""

import json
import re

import pytest

from tests.support.chain import write
from tests.support.direct import Direct
from tests.support.model import Hold, call, error, reply, text
from tests.support.terminal import Terminal

ENTER, ESC, CTRL_C, CTRL_D, CTRL_J = "\r", "\x1b", "\x03", "\x04", "\n"
ROWS, COLUMNS = 150, 100


class Chat(Terminal):
    def __init__(self, project, *args, **env):
        super().__init__(project, ["chat", *args], ROWS, COLUMNS, **env)

    def idle_after(self, pattern):
        return self.until(pattern + r".*\nready · [^\n]*\n>$")

    def send(self, line, answer):
        self.type(line + ENTER)
        return self.idle_after(f"> {re.escape(line)}\n.*{answer}")


@pytest.fixture
def chat(project):
    opened = []

    def start(*args, **env):
        opened.append(Chat(project, *args, **env))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.process.close(force=True)


def sent(request):
    return json.dumps(request.body["messages"])


@pytest.mark.long
def test_a_chat_with_edits_requests_and_words_typed_meanwhile(project, model, chat):
    project.commit(
        {".agentd/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidy a file\n---\nNeaten $ARGUMENTS"}
    )
    project.configure(permissions={"ask": ["Edit(/asked*)"]})
    elsewhere = Direct.of(project)
    first = reply(text("Some **bold** \x1b[2J[red]words"), call("Read", file_path="gone.py"), write("a.py", "one\n"))
    model.script(first, text("Wrote it."))
    terminal = chat("Write a.py")
    terminal.idle_after(r"Some bold \\x1b\[2J\[red\]words.*Read failed: .*Wrote it.*Proposal \w+: a.py \+1 -0")
    assert "● Write a.py" in terminal.text and "\x1b[1mbold" in terminal.raw and "$0.0000" not in terminal.text

    # A request arrives in the middle of a message that looks like an answer.
    asking = Hold(write("asked1"))
    question = call("AskUserQuestion", question="Which indent?", choices=["tabs", "spaces"])
    model.script(asking, write("asked2"), question, write("asked3"), text("Asked enough."))
    terminal.type(f"Two{CTRL_J}lines \x1b[200~and a\rpaste\x1b[201~{ENTER}")
    assert asking.reached.wait(30) and "Two\nlines and a\npaste" in model.requests[-1].last_text
    terminal.type("y")
    terminal.until("\n> y$")
    asking.release()
    terminal.until(r"The agent wants to use Write.*\+\+\+ b/asked1.*to answer, send or erase this")
    terminal.type(f"es{ENTER}")
    terminal.until(r"> yes\n.*\[n\]o:$")
    assert len(elsewhere.json("approvals")) == 1
    terminal.type(f"n, not that one{ENTER}")
    terminal.until(r"b/asked2.*\[n\]o:$")
    assert "not that one" in model.requests[-1].results[0].text and "yes" in model.requests[-1].last_text
    terminal.type(f"y{ENTER}")
    terminal.until(r"2\. spaces.*Your answer:$")
    terminal.type(f"2{ENTER}")
    terminal.until(r"b/asked3.*\[n\]o:$")
    assert "spaces" in model.requests[-1].results[0].text
    terminal.type(f"/apply{ENTER}")
    terminal.until("1 queued")
    elsewhere.json("deny", elsewhere.json("approvals")[0]["id"])
    terminal.idle_after("was answered elsewhere.*Asked enough.*Applied")
    assert terminal.text.count("answered elsewhere") == 1
    assert project.git("status", "--short").split() == ["??", "a.py", "??", "asked2"]

    model.script(text("Neat."))
    terminal.type("/ti")
    terminal.until("/tidy +Tidy a file")
    terminal.type(f"\t a.py{ENTER}")
    terminal.idle_after(r"Neat\.")
    assert "Neaten a.py" in model.requests[-1].last_text
    terminal.type(CTRL_C)
    terminal.until("Ctrl-C again leaves")
    terminal.type(CTRL_C)
    terminal.until("agentd chat --resume")
    assert terminal.process.wait() == 0 and "waits:" not in terminal.text


@pytest.mark.long
def test_a_conversation_outlasts_an_interrupt_a_dead_daemon_and_the_chat_itself(project, model, chat):
    elsewhere = Direct.of(project)
    interrupted, killed, left = (Hold(text("Never seen.")) for _ in range(3))
    model.script(write("a.py", "one\n"), interrupted, write("b.py", "two\n"), killed, text("Still here."))
    model.script(text("And again."), left)
    terminal = chat("First wish", NO_COLOR="1")
    assert interrupted.reached.wait(40)
    terminal.type(f"An aside{ENTER}/diff{ENTER}")
    terminal.until(r"\+one")
    terminal.type(ESC)
    terminal.idle_after(r"Interrupted.*a.py \+1")
    assert interrupted.abandoned.wait(30)

    terminal.type(f"Second wish{ENTER}")
    assert killed.reached.wait(30)
    terminal.type(f"Last words{ENTER}")
    terminal.until(r"> Last words\n.*thinking · \$")
    elsewhere.kill_daemon()
    terminal.idle_after(r"The daemon stopped.*Still here.*a.py \+1 -0, b.py \+1")
    terminal.send("Third wish", "And again")
    for words in ("First wish", "An aside", "Second wish", "Last words", "Third wish"):
        assert sent(model.requests[-1]).count(words) == 1, words

    terminal.type(f"Fourth wish{ENTER}")
    assert left.reached.wait(30)
    terminal.type(f"/clear{ENTER}{CTRL_D}")
    job = terminal.until(r"Not sent: /clear.*agentd chat --resume (\w+)\n.*Proposal \w+ waits")[1]
    assert terminal.process.wait() == 0 and left.abandoned.wait(30)
    assert not re.search(r"\x1b\[[\d;]*[349]\d[\d;]*m", terminal.raw) and terminal.text.count("The daemon") == 1

    terminal = chat("--continue")
    terminal.idle_after(f"Going on from job {job}.*> Fourth wish.*Proposal \\w+ waits")
    elsewhere.agentd("daemon", "stop")
    terminal.send("/apply", "The daemon had stopped.*Applied")
    terminal.type(CTRL_D)
    assert terminal.process.wait() == 0 and (project.path / "b.py").read_text() == "two\n"


@pytest.mark.long
def test_a_script_gives_one_message_or_command_a_line(project, model):
    model.script(write("a.py", "one\n"), text("**Wrote** it.\x07"), text("Notes on the cart."), text("Second."))
    model.script(error(400, message="No good"), text("Anew."))
    lines = ["/diff", "Write a.py", "", "/diff", "/nonsense", "/compact the cart", "/checkpoints 1", "/checkpoints x"]
    lines += ["/context", "Go on", "/cost", "Fail", "/clear", "Begin again", "/help", "/exit", "Never sent"]

    done = project.agentd("chat", input="\n".join(lines))

    assert done.returncode == 3 and "\x1b" not in done.stdout + done.stderr
    printed = (
        r"\*\*Wrote\*\* it.\\x07\n.*\+one\n.*Notes on the cart.*Second\.\nThis conversation: \$0.*Anew\.\n/compact"
    )
    assert re.match(printed, done.stdout, re.DOTALL), done.stdout
    noted = r"no conversation for /diff.*● Write a.py.*nonsense.*'x' is no checkpoint.*Incomplete.*No good.*waits:"
    assert re.search(noted, done.stderr, re.DOTALL), done.stderr
    _, _, summary, second, _, anew = model.requests
    assert "the cart" in summary.last_text and "Notes on the cart" in sent(second) and "a.py" not in sent(anew)
    assert project.agentd("chat", "--resume", "nosuch").returncode == 2
