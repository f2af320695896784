import pytest

from tests.support.cast import agent
from tests.support.model import call, reply, text
from tests.support.playbooks import cue, deliver, plays, task, wave

LONG = "WORDY " * 700


def delegate(desk, cast, *steps, then=None, **params):
    """What the parent got."""
    cast.part("PARENT", agent("CHILD"))
    cast.part("CHILD", *steps, then=then)
    desk.call("edit", instruction="PARENT", kind="run", **params)
    return cast.told("PARENT")[0]


def test_a_long_reply_is_refused_in_an_orchestrated_run(desk, cast):
    fits = "word " * 700
    steps = text(LONG), call("BlackboardWrite", name="notes", summary="Notes.", content=LONG), text(fits)

    got = delegate(desk, cast, *steps, agent="orchestrator")

    assert fits.strip() in got and "WORDY" not in got and "Write it to the blackboard" in cast.heard("CHILD")


@pytest.mark.parametrize(
    "step", [text(LONG), reply(text(LONG), call("Glob", pattern="*"))], ids=["stubborn", "cut short"]
)
def test_a_long_reply_never_reaches_the_parent(desk, cast, step):
    desk.configure(orchestration={"enforcement": "gate"})

    got = delegate(desk, cast, then=step, max_turns=3)

    [kept] = desk.daemon.folder.glob("blackboard/*/*/reply.json")
    assert "WORDY" not in got and f"{kept.parent.name}/reply" in got and LONG.strip() in kept.read_text()


@pytest.mark.parametrize("enforcement", ["warn", None])
def test_otherwise_it_passes(desk, cast, enforcement):
    desk.configure(orchestration={"enforcement": enforcement})

    assert LONG.strip() in delegate(desk, cast, text(LONG))

    log = desk.call("log", id=desk.call("jobs").value[0]["id"]).value
    assert (
        ("300 were asked for" in str(log))
        == ("BlackboardWrite" in cast.requests["CHILD"][0].tools)
        == bool(enforcement)
    )


def test_a_playbook_sets_the_budget_of_its_tasks(desk, cast, shelve):
    shelve(wave("one", task("a")), handoffSummaryTokenBudget=10)
    plays(cast, a=[*deliver({"items": []}, "WORDY " * 30), text("Brief.")])

    assert desk.call("playbook_run", playbook="job").value["replies"]["a"] == "Brief."
    assert "at most 10 tokens" in cast.heard(cue("a")) and "WORDY" not in cast.heard(cue("_synthesis"))
