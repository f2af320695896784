import pytest

from agentd.agent.together import together
from agentd.errors import UsageError
from agentd.orchestration.output_schema import OutputSchema
from agentd.orchestration.steps import step_runner
from agentd.proposals import proposals
from agentd.protocol import AgentRequest
from agentd.runner.start import made_by, start_job, wait_for_job
from tests.support.desk import replace, write
from tests.support.model import call, text

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def on_stage(desk, play):
    """What `play` returns, and the job's proposals."""
    session, results = desk.session(), []

    async def job(job_agents):
        proposal = proposals.draft("run", "Steps", desk.project.git("rev-parse", "HEAD"))
        async with step_runner(job_agents, proposal, "Do it") as steps:
            results.append(await play(steps))

    async def run():
        started = start_job(session, AgentRequest(), job, kind="test", title="Steps")
        assert await wait_for_job(session, AgentRequest(), started.job) is None
        return results[0], made_by(session, started.job)

    return desk.finish(run())


def test_a_result_is_sent_back_until_it_fits_its_contract(desk, cast):
    cast.part("ONE", text("Three."), call("StructuredOutput", n="3"), call("StructuredOutput", n=3))
    cast.part("TWO", text("Here:\n```json\n[1, 2]\n```"))
    cast.part("THREE", then=text('{"n": null}'))
    contracts = {"ONE": COUNT, "TWO": {"type": "array"}, "THREE": COUNT}

    (one, two, three), _ = on_stage(
        desk,
        lambda steps: together(
            steps.step("s", output_schema=OutputSchema(c, "it")).run(p) for p, c in contracts.items()
        ),
    )

    assert (one.value, two.value) == ({"n": 3}, [1, 2]) and "$.n" in cast.told("ONE")[0]
    assert (three.status, three.value) == ("failed", None) and "not of type 'integer'" in three.outcome.text


def test_steps_write_into_one_proposal_unless_they_are_isolated(desk, cast):
    desk.configure(checks=["test -f a.txt"])
    cast.part("ONE", write("a.txt", "a\n"))
    cast.part("TWO", *replace("amount - discount", "amount"))
    cast.part("APART", write("b.txt", "b\n"))

    _, (shared, apart) = on_stage(
        desk, lambda steps: together(steps.step("s", isolated=p == "APART").run(p) for p in ("ONE", "TWO", "APART"))
    )

    assert [file.path for file in shared.files] == ["a.txt", "cart.py"] and shared.checks[0].status == "passed"
    assert [file.path for file in apart.files] == ["b.txt"] and (shared.state, apart.state) == ("ready", "failing")


@pytest.mark.parametrize("schema", [[], {"type": "thing"}, {"$ref": "other.json"}])
def test_a_bad_schema_is_refused_by_its_name(schema):
    with pytest.raises(UsageError, match="the schema of x"):
        OutputSchema(schema, "the schema of x")
