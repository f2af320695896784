import pytest

from agentd.errors import UsageError
from agentd.orchestration.workflows.scripts import Script

META = 'meta = {"name": "mine", "description": "Counts"}\n'


def trust(desk):
    shown = desk.call("trust")
    desk.call("trust", accept=shown.value["digest"])
    return shown.text


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"meta = {}\n\nif x\n", "x.py:3: expected ':'"),
        (b"meta = {}\ndef f():\n    await g()\n", "x.py:3: 'await' outside async"),
        (b"meta = {}\nasync def main(): pass\n", "x.py:2: main is never called"),
        (b"meta = {}\nimport asyncio\nasyncio.run(f())\n", "x.py:3: a workflow is in an event loop"),
        (b"meta = {}\nfrom agentd.orchestration.workflows import agent\n", "x.py:2: a workflow cannot import"),
        (b"x = 1\n", "x.py:1: the script has no `meta`"),
        (b"meta = {\n'name': f(),\n}\n", "x.py:2: `meta` is not a literal"),
        (b"\nmeta = []\n", "x.py:2: `meta` is not a literal dict"),
        (b"meta = {'description': 3}\n", "x.py:1: meta.description"),
        (b"meta = {}\n\n\n'\xff'\n", "x.py:4: "),
    ],
)
def test_a_malformed_script_is_refused_by_file_and_line(tmp_path, data, problem):
    (tmp_path / "x.py").write_bytes(data)
    with pytest.raises(UsageError) as refusal:
        _ = Script(tmp_path / "x.py", "x.py", False).meta
    assert refusal.value.message.startswith(problem)


def test_listing_runs_nothing_and_shows_what_cannot_run(desk, tmp_path):
    ran = tmp_path / "ran"
    desk.project.write({".agentd/workflows/a.py": f"open({str(ran)!r}, 'w')\n{META}", ".agentd/workflows/bad.py": "("})

    listed = {workflow["name"]: workflow for workflow in desk.call("workflow_list").value}

    assert list(listed) == ["audit-sweep", "bad", "compliance-sweep", "feature-delivery", "mine"] and not ran.exists()
    assert (listed["mine"]["description"], listed["mine"]["trusted"]) == ("Counts", False)
    assert listed["bad"]["error"].startswith(".agentd/workflows/bad.py:1")


@pytest.mark.parametrize("path", [".agentd/workflows/mine.py", "tools/mine.py"])
def test_a_script_in_the_repository_needs_trust_for_each_version(desk, path):
    for number in (1, 2):
        desk.project.write({path: f"{META}return {number}"})
        with pytest.raises(UsageError, match="not trusted"):
            desk.call("workflow_run", workflow=str(desk.project.path / path))
        assert path in trust(desk)

    assert desk.call("workflow_run", workflow=str(desk.project.path / path)).value["result"] == 2


def test_a_nested_workflow_needs_trust_too(desk, flows):
    desk.project.write({".agentd/workflows/mine.py": f"{META}return args.n + 1"})

    assert "not trusted" in flows.run("return await workflow('mine', {'n': 1})").value["reason"]
    trust(desk)
    assert flows.resume().value["result"] == 2


def test_a_missing_argument_starts_no_job(desk):
    with pytest.raises(UsageError, match="needs the argument feature"):
        desk.call("workflow_run", workflow="feature-delivery")
    assert desk.call("jobs").value == []
