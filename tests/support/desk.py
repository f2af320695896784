"""Editing jobs in this process, on one daemon that lasts for the test, and the scripted agents that work in them."""

import asyncio

from agentd.daemon.features import open_daemon
from agentd.daemon.upkeep import Upkeep
from agentd.jobs.session import ClientSession
from agentd.protocol import Hello
from tests.support.methods import answer_to
from tests.support.model import call, text
from tests.support.project import BUG, BUGGY_CART, CART, reviewer_that_knows


def write(path, content):
    return call("Write", file_path=path, content=content)


def bash(command):
    return call("Bash", command=command)


def replace(old, new, path="cart.py"):
    return [call("Read", file_path=path), call("Edit", file_path=path, old_string=old, new_string=new)]


FIX = [*replace("amount + discount", "amount - discount"), text("Subtracts now.")]


class Desk:
    def __init__(self, project, model):
        self.project = project
        self.model = model
        self.pushed = []
        self._runner = asyncio.Runner()
        (project.path / ".git/agentd").mkdir(exist_ok=True)
        self.daemon = open_daemon(project.path / ".git")
        self.upkeep = Upkeep(self.daemon)
        self.daemon.indexer.advance = lambda tree: None  # Its process would only slow the test.
        self.configure()

    def configure(self, **settings):
        """Commands are allowed by a rule, so that tests run with or without a sandbox."""
        self.project.configure(**{"permissions": {"allow": ["Bash", "Edit"], "askSeconds": 0}} | settings)

    def session(self):
        git_dir = str(self.project.path / ".git")
        place = {"common_dir": git_dir, "git_dir": git_dir, "root": str(self.project.path)}
        hello = Hello(protocol=1, version="0", env=self.project.env, **place)
        client = ClientSession(self.daemon, hello, lambda _, params: self.pushed.append(params))
        self.upkeep.visit(client)
        return client

    def start(self, method, **params):
        return self._runner.get_loop().create_task(answer_to(self.session(), method, params))

    def finish(self, task):
        return self._runner.get_loop().run_until_complete(task)

    def call(self, method, **params):
        return self.finish(self.start(method, **params))

    def meanwhile(self, function, *arguments):
        """Let jobs go on while a function blocks."""
        return self.finish(asyncio.to_thread(function, *arguments))

    def reach(self, hold):
        assert self.meanwhile(hold.reached.wait, 60)

    def edit(self, *steps, **params):
        self.model.script(*steps)
        return self.call("edit", **{"instruction": "Make a change"} | params)

    def fix(self, name, *steps, **params):
        self.model.script(*steps)
        return self.call("fix", ids=[name], **params)

    def findings(self, files, *bugs):
        """Commit and review. The ids of what was found."""
        self.project.commit(files)
        self.model.respond(reviewer_that_knows(*bugs))
        found = self.call("review", scope={"kind": "unpushed"}).value["findings"]
        self.model.respond(None)
        return [finding["id"] for finding in found]

    def bug(self):
        assert (self.project.path / "cart.py").read_text() == CART
        [name] = self.findings({"cart.py": BUGGY_CART}, BUG)
        return name

    def proposal(self, answer):
        return self.call("proposals", id=answer.value["proposal"]).value

    def files(self, answer):
        """What a job's proposal has in each file that it changes."""
        proposal = self.proposal(answer)
        git, paths = self.daemon.repository.git, [file["path"] for file in proposal["files"]]
        return {path: git.run("show", f"{proposal['head']}:{path}", ok=(0, 128)).decode() for path in paths}

    def close(self):
        self.call("cancel")
        self.finish(self.daemon.close())
        self.daemon.repository.close()
        self._runner.close()
