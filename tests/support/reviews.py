"""Reviews in this process: the daemon's own wiring and a real SDK, without the socket or the SDK's import each time."""

import asyncio
from pathlib import Path

from agentd.daemon.features import open_daemon
from agentd.jobs.session import ClientSession
from agentd.protocol import Hello
from tests.support.methods import answer_to


class Reviewer:
    """Each call starts from the store on disk, as a new daemon would."""

    def __init__(self, project):
        self.project = project

    def call(self, method, **params):
        async def serve():
            git_dir = str(self.project.path / ".git")
            Path(git_dir, "agentd").mkdir(exist_ok=True)
            daemon = open_daemon(Path(git_dir))
            daemon.indexer.advance = lambda tree: None  # Its process would only slow the test.
            place = {"common_dir": git_dir, "git_dir": git_dir, "root": str(self.project.path)}
            session = ClientSession(
                daemon, Hello(protocol=1, version="0", env=self.project.env, **place), lambda *_: None
            )
            try:
                return await answer_to(session, method, params)
            finally:
                await daemon.close()
                daemon.repository.close()

        return asyncio.run(serve())

    def answer(self, what="unpushed", **params):
        named = what not in ("unpushed", "staged", "uncommitted")
        return self.call("review", scope={"kind": "revision", "revision": what} if named else {"kind": what}, **params)

    def review(self, what="unpushed", **params):
        return self.answer(what, **params).value

    def pack(self, what="unpushed", **params):
        [request] = self.review(what, dry_run=True, **params)["requests"]
        return request["prompt"].partition("\n\n# Your role: ")[0]

    def states(self):
        return {finding["id"]: finding["state"] for finding in self.call("findings", all=True).value}
