import pytest

from agentd.definitions.agents import read_agents
from agentd.errors import UsageError
from agentd.orchestration.playbooks import catalog

BOOK = """\
enforcement: off
inputs:
  version: {default: 3.10}
waves:
  - name: one
    tasks:
      - id: a
        prompt: Port {{goal}} to {{version}}
        output:
          type: object
          properties:
            items: {type: array, items: {properties: {kind: {enum: [yes, no]}}}}
      - id: b
        prompt: Look
        output: {}
    exit:
      - count: a.items
        where: {kind: no}
        max: 0
      - command: true
  - name: two
    tasks:
      - {id: c, prompt: Sum up, output: {}, consumes: [a]}
"""
BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{f'*{old}, ' * 8}]\n" for old, new in zip("abcdefg", "bcdefgh", strict=True)
)


@pytest.fixture
def read(tmp_path):
    def checked(text, encoding="utf-8"):
        (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return catalog.find(str(tmp_path / "job.yaml"), tmp_path, tmp_path).checked(read_agents(None, tmp_path, set()))[
            0
        ]

    return checked


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16"), ("\xa0\n", "utf-8")]
)
def test_values_mean_what_was_written(read, ending, encoding):
    plan = catalog.plan_for(read(BOOK.replace("\n", ending), encoding), "job", "it", {})

    counted, command = plan.waves[0].exit
    assert (plan.enforcement, plan.tasks["a"].prompt) == ("off", "Port it to 3.10")
    assert (counted.where, counted.max, command.command) == ({"kind": "no"}, 0, "true")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("prompt: Look", "prompt: Look\n        consumes: [a]", ':15: b consumes "a", which is in its own wave'),
        ("prompt: Look", "prompt: Look\n        consumes: [c]", ':15: b consumes "c", which is in a later wave'),
        ("prompt: Look", "prompt: Look\n        agent: nobody", ':15: there is no agent type "nobody"'),
        ("prompt: Look", "prompt: Look\n        prompt: Again", ':15: the key "prompt" appears twice'),
        ("prompt: Look", "promt: Look", ':14: unknown key "promt" (the nearest valid one is "prompt")'),
        ("prompt: Look", "prompt: Look: here", ":14: mapping values are not allowed"),
        ("prompt: Look", 'prompt: "Look', ":14: while scanning a quoted scalar"),
        ("prompt: Look", "prompt: {{goal}}", ":14: a value that starts with {{ needs quotes"),
        ("prompt: Look", "prompt: \x07", ":14: the character"),
        ("prompt: Look", "prompt: Look\n        agent: orchestrator", ':15: there is no agent type "orchestrator"'),
        ("prompt: Look", "prompt: Look\n        task: Again", ':15: "task" and "prompt" mean the same'),
        ("prompt: Look", "prompt: Look\n        retries: 2", ':15: unknown key "retries" (the valid ones are id, '),
        ("id: b", "id: A", ':13: two tasks have the id "A"'),
        ("id: b", "id: ../b", ':13: "../b" should be a letter'),
        ("name: two", "name: one", ":21: two waves are named"),
        ("{{version}}", "{{verison}}", ":8: {{verison}} is not among the inputs"),
        ("type: array", "type: list", ":12: output.properties.items.type is no valid JSON Schema"),
        ("a.items", "a.item", ':17: the output of a has no field "item"'),
        ("a.items", "c.items", ':17: "c" is no task of this wave or an earlier one'),
        ("{kind: no}", "{kind: nope}", ":18: kind can only be one of"),
        ("max: 0", "max: few", ":19: max should be a valid number"),
        ("max: 0", "", ":17: count and value need a min or a max"),
        ("command: true", "command: ! grep TODO", ":20: a value that starts with ! needs quotes"),
        ("command: true", "command: test {{version}}", ":20: a command takes no inputs"),
        ("- command: true", "- all is well", ":20: exit should be keys with values"),
        ("enforcement: off", "schema: plan.v2", ":1: schema should be 'plan.v1'"),
        ("enforcement: off", "```yaml", ":1: remove the lines of ```"),
        pytest.param(BOOK, "", ":1: the file is empty", id="empty"),
        pytest.param(BOOK, BOMB, ":1: the fields hold over 5,000 values", id="aliases"),
        pytest.param(BOOK, "a: " + "[" * 600, ":1: the values are nested too deeply", id="nesting"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, old, new, said):
    with pytest.raises(UsageError) as refused:
        read(BOOK.replace(old, new))

    assert f"job.yaml{said}" in refused.value.message


def test_the_keys_that_one_would_guess_are_understood(read):
    [first, second] = read(
        """
        waves:
          - tasks:
              - name: a
                description: Score it
                paths: src
                output_contract: {properties: {score: {type: number, minimum: 0}, paths: true}}
            exitCriteria: {threshold: a.score, min: 0.8}
          - tasks: [{id: b, prompt: Sum up, depends-on: a, schema: {}}]
        """
    ).waves

    [a], [b] = first.tasks, second.tasks
    assert (first.name, a.id, a.prompt, a.read, b.consumes) == ("wave 1", "a", "Score it", ["src"], ["a"])
    assert a.output["properties"] == {"score": {"type": "number", "minimum": 0}, "paths": True}
    assert (first.exit[0].value, first.exit[0].min) == ("a.score", 0.8)


def test_a_faulty_criterion_is_answered_with_the_forms_that_work(read):
    with pytest.raises(UsageError) as refused:
        read(BOOK.replace("command: true", "threshold: a.score >= 0.8"))

    assert "{value: TASK.FIELD, min: 0.8}" in refused.value.hint


@pytest.mark.parametrize(("goal", "inputs", "said"), [(None, {}, "needs a goal"), ("it", {"v": "1"}, 'no input "v"')])
def test_inputs_must_fit(read, goal, inputs, said):
    with pytest.raises(UsageError, match=said):
        catalog.plan_for(read(BOOK), "job", goal, inputs)


def test_a_broken_playbook_is_listed_and_never_gives_way_to_a_shipped_one(desk, shelve):
    shelve(name="audit")

    checked = desk.call("playbook_check")

    assert checked.exit_code == 2 and "audit.yaml:2:" in desk.call("playbook_list").text
    assert "feature-delivery is valid" in checked.text
    with pytest.raises(UsageError, match=r"audit\.yaml:2"):
        desk.call("playbook_run", playbook="audit")


def test_a_file_elsewhere_in_the_repository_is_not_the_users_own(tmp_path):
    authors = [
        catalog.find(str(tmp_path / text), tmp_path / "repo", tmp_path).author for text in ("repo/x.yml", "x.yml")
    ]

    assert authors == ["other", "user"]
