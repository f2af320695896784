"""A change to two files, from the instruction to a second attempt, which each editor's tests go through."""

from tests.support.model import Hold, call, text

INSTRUCTION = "Raise the rates.\nName the currency too."
CORRECTION = "Use euros"
COMMAND = "python3 -B -c \"import rates, money; print('got', rates.LOW, money.NAME, money.SIGN)\""
OUTPUT = "got 2 euro E"


def rates(low, high):
    return f"LOW = {low}\n" + "".join(f"STEP_{number} = 0\n" for number in range(8)) + f"HIGH = {high}\n"


FILES = {"rates.py": rates(1, 9), "money.py": 'NAME = ""\n'}


def rewrite(path, content):
    return [call("Read", file_path=path), call("Write", file_path=path, content=content)]


def script_first_attempt(model):
    """Return the step at which the agent waits, so that it can be corrected."""
    held = Hold(call("Read", file_path="money.py"))
    model.script(
        *rewrite("rates.py", rates(2, 10)),
        held,
        call("Write", file_path="money.py", content='NAME = "euro"\n'),
        text("Raised and named."),
    )
    return held


def script_resolution(model):
    model.script(*rewrite("rates.py", rates(4, 10)), text("Kept both rises."))


def script_second_attempt(model):
    model.script(*rewrite("money.py", 'NAME = "pound"\n'), text("Named it."))


def commit_a_conflict(project):
    project.write({"rates.py": rates(3, 9)})
    project.git("commit", "--all", "--message", "Raise the low rate", AGENTD_SKIP="1")


def was_told(model, words):
    return any(words in str(request.body["messages"]) for request in model.requests)


def has_all_but_the_high_rate(project):
    on_disk = [(project.path / name).read_text() for name in FILES]
    return on_disk == [rates(4, 9), 'NAME = "euro"\nSIGN = "E"\n']
