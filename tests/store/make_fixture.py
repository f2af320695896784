"""Use agentd for a while, and pack all that it stored as fixtures/VERSION.tar.gz. Run it once for each release:

    scripts/run python -m tests.store.make_fixture [COMMIT]

The archive has the project, the user's home, and `answers.json`: what that version said to some commands.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.cast import Cast
from tests.support.desk import FIX, write
from tests.support.installed import ROOT, Installed
from tests.support.model import ModelServer, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, eventually, is_running, reviewer_that_knows
from tests.support.repo import scratch_env
from tests.support.teams import CLAIM, CREATE, WAIT, complete, hire, task

PLACE = Path("/tmp/agentd-fixture")  # Stored data names its paths, and these say nothing of a machine.


def use(project, model):
    """Returns the commands that show what was stored."""
    project.commit({"cart.py": CART, ".agentd/settings.json": '{"permissions": {"allow": ["Bash(make)"]}}'})
    project.json("trust", "--yes")
    project.commit({"cart.py": BUGGY_CART, "template.py": "rate = (\n"})
    model.respond(reviewer_that_knows(BUG))
    found = {finding["path"]: finding["id"] for finding in project.json("review", "HEAD", exit_code=1)["findings"]}
    project.json("dismiss", found["template.py"], "--reason", "A template")
    model.script(write("applied.txt", "Applied\n"), text("Wrote it."))
    project.json("apply", project.json("edit", "Write a file")["proposal"])
    model.script(*FIX)
    project.json("run", "Mend the cart")
    views = [["findings", "--all"], ["jobs"], ["proposals"], ["trust"]]
    if project.agentd("team", "list").returncode == 0:
        cast = Cast(model)
        cast.part("GOAL", CREATE, task("one"), task("two", "1"), hire("bob"), then=WAIT)
        cast.part("You are bob", CLAIM, write("one.txt", "One\n"), complete("1"))
        project.json("team", "run", "GOAL", exit_code=3)
        project.json("team", "send", "crew", "bob", "Use tabs")
        project.json("memory", "add", "Prices are in cents.", "--cite", "cart.py:1-2")
        views += [["team", "status", "crew"], ["memory", "list"], ["memory", "inbox"]]
    views += [["log", job["id"]] for job in project.json("jobs")]
    return views + [[view, proposal["id"]] for proposal in project.json("proposals") for view in ("proposals", "diff")]


def anonymous(member):
    file = PLACE / member.name
    if {".cache", "hooks", "daemon.log", "daemon.lock"} & set(Path(member.name).parts) or "index.db" in member.name:
        return None
    if file.is_file() and (leaked := [path for path in (ROOT, sys.prefix) if bytes(Path(path)) in file.read_bytes()]):
        raise SystemExit(f"{member.name} names {leaked[0]}")
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(commit=None):
    PLACE.mkdir()
    try:
        with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
            project = Project.create(
                PLACE / "project", Installed(Path(folder), commit).first_on(scratch_env(PLACE / "home"))
            )
            project.use(model)
            daemon = project.json("daemon", "start")
            try:
                answers = {"views": [[view, project.json(*view)] for view in use(project, model)]}
                answers["requests"] = len(model.requests)
            finally:
                project.json("daemon", "stop")
                eventually(lambda: not is_running(daemon["pid"]))
        (PLACE / "answers.json").write_text(json.dumps(answers, indent=1))
        with tarfile.open(Path(__file__).with_name("fixtures") / f"{daemon['version']}.tar.gz", "w:gz") as archive:
            for path in sorted(PLACE.iterdir()):
                archive.add(path, path.name, filter=anonymous)
    finally:
        shutil.rmtree(PLACE)


if __name__ == "__main__":
    main(*sys.argv[1:])
