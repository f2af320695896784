"""The same mishaps in every kind of job. None may claim more than happened, or lose finished work.

Every job has two parts that run side by side. The first writes one.txt and finishes, and the second meets the mishap.
"""

import itertools
import json
from pathlib import Path

import pytest

from agentd import paths
from tests.support.cast import agent
from tests.support.desk import bash, write
from tests.support.model import Hold, call, error, reply, text
from tests.support.playbooks import SYNTHESIS, cue, deliver, task, wave
from tests.support.project import eventually
from tests.support.teams import CREATE

ONE, TWO = "PART-ONE", "PART-TWO"
BOAST = text("All of it is done.")
FLAGS = {"max_turns": 12}


class Run:
    """A main agent hands the parts to sub-agents, merges their work, and says that all went well."""

    request = {"kind": "run"}
    ending = (text("My part is done."),)

    def __init__(self, desk, cast):
        self.desk, self.cast = desk, cast
        self.config = Path(paths.config_home(desk.project.env))

    def start(self, **flags):
        self.script_main_agent()
        return self.desk.start("edit", instruction="MAIN", **self.request, **FLAGS, **flags)

    def resume(self, earlier):
        self.cast.part("MAIN", call("Merge", agent="one"), agent(TWO), then=BOAST)
        return self.desk.call("edit", instruction="Go on", resume=earlier.value["job"], **self.request)

    def script_main_agent(self):
        parts = reply(agent(ONE, name="one"), agent(TWO, name="two"))
        self.cast.part("MAIN", parts, call("Merge", agent="one"), call("Merge", agent="two"), then=BOAST)

    def first_part_has_ended(self):
        [job] = self.desk.daemon.scheduler.jobs
        events = (logged.event for logged in self.desk.daemon.transcripts.read(job))
        return any(event.type == "agent" and event.state == "complete" for event in events)

    def claims(self, answer):
        """Return whether the job says that it is complete, having checked that it says so in every way."""
        value, complete = answer.value, answer.value["status"] == "complete"
        assert (answer.exit_code == 0) == (not value["shortfalls"]) == ("Incomplete: " not in answer.text) == complete
        assert (self.desk.daemon.store.job(value["job"]).state == "complete") == complete
        return complete

    def write_config(self, name, content):
        (self.config / name).parent.mkdir(parents=True, exist_ok=True)
        (self.config / name).write_text(content)

    def files(self):
        """Return the text of each file in the proposals that wait, with the state of its proposal."""
        git = self.desk.daemon.repository.git
        return [
            (file.path, git.run("show", f"{proposal.head}:{file.path}").decode(), proposal.state)
            for proposal in self.desk.daemon.proposals.all()
            if proposal.waiting
            for file in proposal.files
        ]


class Edit(Run):
    request = {"kind": "edit"}


class Chat(Run):
    request = {"kind": "run", "chat": True}


class Team(Run):
    def start(self, **flags):
        parts = reply(agent(ONE, team_name="crew", name="one"), agent(TWO, team_name="crew", name="two"))
        self.cast.part("MAIN", CREATE, parts, then=BOAST)
        return self.desk.start("team_run", goal="MAIN", **FLAGS, **flags)

    def resume(self, earlier):
        return self.desk.call("team_resume", team="crew")

    def first_part_has_ended(self):
        return any("idle_notification" in str(request.body) for request in self.cast.requests["MAIN"])


class Playbook(Run):
    ending = tuple(deliver({"items": [1]}))

    def start(self, **flags):
        waves = [wave("both", task("one", prompt=ONE), task("two", prompt=TWO))]
        self.write_config("playbooks/job.yaml", json.dumps({"waves": waves}))
        self.cast.part(cue("_synthesis"), *deliver(SYNTHESIS))
        return self.desk.start("playbook_run", playbook="job", **FLAGS, **flags)

    def resume(self, earlier):
        self.cast.part(cue("_synthesis"), *deliver(SYNTHESIS))
        return self.desk.call("playbook_resume", run=earlier.value["run"])


class Workflow(Run):
    def start(self, **flags):
        script = f"meta = {{'name': 'flow'}}\nawait parallel([lambda: agent('{ONE}'), lambda: agent('{TWO}')])\n"
        self.write_config("workflows/flow.py", script)
        return self.desk.start("workflow_run", workflow="flow", **FLAGS, **flags)

    def resume(self, earlier):
        return self.desk.call("workflow_resume")


class Fanout(Run):
    def start(self, **flags):
        items, out = (self.desk.project.path.with_name(name) for name in ("items.json", "out.json"))
        items.write_text(json.dumps([ONE, TWO]))
        files = {"items": str(items), "out": str(out)}
        return self.desk.start("fanout", prompt="Do {{item}}", concurrency=1, **files, **FLAGS, **flags)

    def resume(self, earlier):
        return self.desk.finish(self.start(resume=True))


class TemporalItem(Run):
    """A worker's attempt at one item, whose agent hands the parts to sub-agents. Temporal only carries the answer."""

    def start(self, **flags):
        self.script_main_agent()
        commit = self.desk.project.git("rev-parse", "HEAD")
        assignment = {"commit": commit, "index": 0, "prompt": "MAIN", "share_usd": 1, **FLAGS}
        return self.desk.start("worker_item", setup=flags, assignment=assignment)

    def claims(self, answer):
        if answer.value["patch"]:
            self.desk.call("receive_patch", **answer.value["patch"])
        return answer.value["ending"] == "complete"


KINDS = (Run, Edit, Chat, Team, Playbook, Workflow, Fanout, TemporalItem)


def every_kind(*, but=(), quick=()):
    marks = {kind: () if kind in quick else pytest.mark.long for kind in KINDS if kind not in but}
    cases = [pytest.param(kind, marks=mark, id=kind.__name__) for kind, mark in marks.items()]
    return pytest.mark.parametrize("job", cases, indirect=True)


@pytest.fixture
def job(request, desk, cast):
    job = request.param(desk, cast)
    cast.part(ONE, write("one.txt", "finished\n"), *job.ending)
    return job


def claims_success(job, **flags):
    """Run the job to its end. The first part's work must be there, whatever else happened."""
    complete = job.claims(job.desk.finish(job.start(**flags)))
    assert ("one.txt", "finished\n") in [(path, content) for path, content, _ in job.files()]
    return complete


def states_of(job, path):
    return {state for name, _, state in job.files() if name == path}


@every_kind()
def test_nothing_goes_wrong(job, cast):
    cast.part(TWO, write("two.txt", "2\n"), *job.ending)

    assert claims_success(job) and states_of(job, "two.txt") == {"ready"}


@every_kind(quick=[Team])
def test_a_part_fails(job, cast):
    cast.part(TWO, write("two.txt", "half\n"), then=error(400, message="no such thing"))

    assert not claims_success(job) and states_of(job, "two.txt") == {"partial"}


@every_kind()
def test_a_part_runs_out_of_turns(job, cast):
    numbers = itertools.count()
    cast.part(TWO, write("two.txt", "half\n"), then=lambda _: call("Grep", pattern=f"word{next(numbers)}"))

    assert not claims_success(job) and states_of(job, "two.txt") == {"partial"}


@every_kind(but=[Fanout])  # Its items are never merged.
def test_a_part_conflicts_and_nobody_resolves_that(job, cast):
    first_has_written = Hold(write("same.txt", "second\n"))
    let_second_write = lambda _: first_has_written.release() or write("one.txt", "finished\n")  # noqa: E731
    cast.part(ONE, write("same.txt", "first\n"), let_second_write, *job.ending * 4)
    cast.part(TWO, first_has_written, *job.ending * 4)

    assert not claims_success(job)
    assert "second" in "".join(content for _, content, _ in job.files())
    assert {state for _, content, state in job.files() if "<<<<<<<" in content} <= {"conflicted"}


@every_kind()
def test_a_part_writes_an_ignored_file(job, cast, desk):
    desk.project.commit({".gitignore": "dist/\n"})
    cast.part(TWO, write("dist/report.md", "Found.\n"), *job.ending)

    claims_success(job)

    assert states_of(job, "dist/report.md") or cast.requests[TWO][1].results[0].is_error


@every_kind(quick=[TemporalItem])
def test_a_part_leaves_the_work_of_its_own_sub_agent_unmerged(job, cast):
    cast.part(TWO, write("two.txt", "2\n"), agent("DEEP", isolation="worktree"), *job.ending * 4)
    cast.part("DEEP", write("deep.txt", "3\n"))

    assert not claims_success(job) and states_of(job, "deep.txt") and states_of(job, "two.txt") == {"partial"}


@every_kind(but=[Run, Edit, Chat, Team, TemporalItem])
@pytest.mark.parametrize(
    "mishap", [agent("DEEP"), bash("mkdir notes; echo Found. >notes/report.md")], ids=["sub", "file"]
)
def test_a_part_that_wrote_files_but_fell_short_is_done_again_by_a_resume(job, cast, desk, mishap):
    desk.project.commit({".gitignore": "notes/\n"})
    cast.part(TWO, write("two.txt", "2\n"), mishap, *job.ending, text("Still done."))
    cast.part("DEEP", then=error(400))
    first = desk.finish(job.start())
    assert not job.claims(first)

    cast.part(TWO, *job.ending)
    assert job.claims(job.resume(first)) and cast.requests[TWO]


@every_kind(quick=[Fanout])
def test_an_mcp_server_does_not_start(job, cast):
    cast.part(TWO, *job.ending)
    servers = {"mcpServers": {"tracker": {"command": "no-such-program"}}}

    assert not claims_success(job, mcp_config=[json.dumps(servers)])
    assert "did not start: tracker" in cast.requests[TWO][0].system


@every_kind()
def test_a_check_is_not_trusted(job, cast, desk):
    desk.project.commit({".agentd/settings.json": json.dumps({"checks": ["true"]})})
    cast.part(TWO, *job.ending)

    assert not claims_success(job) and states_of(job, "one.txt") == {"unchecked"}


@every_kind(but=[Run, Edit, Chat, Team, Fanout, TemporalItem])
def test_a_run_that_is_cancelled_during_its_last_checks_can_be_resumed(job, cast, desk):
    desk.configure(checks=["sleep 60"])
    cast.part(TWO, *job.ending)
    running = job.start(events=True)
    desk.meanwhile(eventually, lambda: "checking: sleep" in str(desk.pushed))
    desk.call("cancel")
    cancelled = desk.finish(running)
    desk.configure(checks=["true"])

    assert not job.claims(cancelled) and job.claims(job.resume(cancelled))
    assert job.files() == [("one.txt", "finished\n", "ready")]


@every_kind(but=[TemporalItem])  # An attempt is never resumed. Its sender starts another.
def test_the_job_is_cancelled_and_resumed(job, cast, desk):
    stuck = Hold(text("Never."))
    cast.part(TWO, stuck, write("two.txt", "2\n"), *job.ending)
    running = job.start()
    desk.reach(stuck)
    desk.meanwhile(eventually, job.first_part_has_ended)
    desk.call("cancel")
    cancelled, paid_for = desk.finish(running), len(cast.requests[ONE])

    assert not job.claims(cancelled)
    assert job.claims(job.resume(cancelled))
    assert len(cast.requests[ONE]) == paid_for
    assert sorted(job.files()) == [("one.txt", "finished\n", "ready"), ("two.txt", "2\n", "ready")]
