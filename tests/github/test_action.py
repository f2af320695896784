"""The action and the manual's workflows: actionlint passes them, and the action's review step runs as it stands."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.project import BUG, BUGGY_CART, Project, reviewer_that_knows

pytestmark = pytest.mark.installs

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
ACTIONLINT = ROOT / ".tools/hook-tools/bin/actionlint"


@pytest.mark.skipif(not ACTIONLINT.exists(), reason="run scripts/install-hook-tools")
def test_actionlint_passes_them(repo):
    manual = (ROOT / "docs/ci.md").read_text().replace("OWNER/agentd@COMMIT", "./")
    # actionlint reads only the metadata of an action, so its steps are also checked as those of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})
    folder = repo.path / ".github/workflows"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", repo.path)
    for number, workflow in enumerate([steps, *re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)]):
        (folder / f"{number}.yml").write_text(workflow)

    done = subprocess.run([ACTIONLINT], cwd=repo.path, capture_output=True, text=True)

    assert (done.returncode, len(list(folder.iterdir()))) == (0, 3), done.stdout + done.stderr


def test_a_new_push_on_a_new_runner_pays_only_for_what_changed(project, model, github, tmp_path):
    [step] = [step for step in ACTION["runs"]["steps"] if step.get("id") == "review"]
    model.respond(reviewer_that_knows(BUG))

    def run_on(name, files, sarif):
        project.commit(files)
        project.git("push", "--quiet", "origin", "topic")
        temporary = tmp_path / name
        (temporary / "agentd/bin").mkdir(parents=True)
        (temporary / "agentd/bin/agentd").symlink_to(shutil.which("agentd"))
        if (cache := tmp_path / "first/agentd-results").exists():
            shutil.copytree(cache, temporary / "agentd-results")
        (temporary / "event.json").write_text(json.dumps({"pull_request": github.pull()}))
        project.git("clone", "--quiet", project.git("remote", "get-url", "origin"), str(temporary / "checkout"))
        runner = Project(temporary / "checkout", project.env | {"HOME": str(temporary), "CI": "true"})
        runner.git("switch", "--quiet", "--detach", "origin/topic")
        given = {"DEFAULT_BRANCH": "main", "DEPTH": "quick", "MODEL": "", "MAX_COST": "2", "SARIF": sarif}
        given |= {"RUNNER_TEMP": str(temporary), "GITHUB_OUTPUT": str(temporary / "output")}
        done = runner.run(
            "bash", "-eo", "pipefail", "-c", step["run"], GITHUB_EVENT_PATH=str(temporary / "event.json"), **given
        )
        assert done.returncode == 1 and "1 comment" in done.stderr, done.stdout + done.stderr

    run_on("first", {"cart.py": BUGGY_CART}, "false")
    run_on("second", {"tax.py": "RATE = 20\n"}, "true")

    first, second = (request.prompt for request in model.requests)
    assert "+     return amount + discount" in first and "+     return amount + discount" not in second
    assert "RATE = 20" in second and (len(github.inline), len(github.timeline)) == (1, 1)
    log = Path((tmp_path / "second/output").read_text().strip().removeprefix("sarif="))
    assert len(json.loads(log.read_text())["runs"][0]["results"]) == 1
