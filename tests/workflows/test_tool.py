from tests.support.cast import agent
from tests.support.desk import write
from tests.support.model import call, error

LOAD = call("ToolSearch", query="select:Workflow")


def test_a_main_agent_runs_a_workflow_on_its_own_files_and_can_go_on_with_it(desk, flows, cast):
    flows.write("await agent('ONE')\nreturn await agent(args['next'])")
    run = call("Workflow", name="flow", args={"next": "TWO"})
    cast.part("MAIN", LOAD, call("Workflow", name=str(flows.folder / "flow.py")), run, run)
    cast.part("ONE", write("a.txt", "a\n"))
    cast.part("TWO", error(400))

    answer = desk.call("edit", instruction="MAIN", kind="run")

    _, by_path, failed, finished = cast.told("MAIN")
    assert "there is no workflow" in by_path and failed.startswith("status: incomplete")
    assert finished.startswith("status: complete") and "Done." in finished and len(cast.requests["ONE"]) == 2
    assert desk.files(answer) == {"a.txt": "a\n"} and "Workflow" not in str(cast.requests["ONE"][0].body["tools"])


def test_a_fork_cannot_run_one(desk, cast):
    cast.part("MAIN", LOAD, agent("FORKED", fork=True))
    cast.part("FORKED", call("Workflow", name="audit-sweep"))

    desk.call("edit", instruction="MAIN", kind="run")

    assert "A fork cannot use Workflow" in cast.told("FORKED")[-1]
