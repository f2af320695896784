"""One review from start to end: the diff, the built-in checks beside the model's opinion, and the result."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.agent.stops import crashed
from agentd.codebase.codebase import Codebase
from agentd.errors import AgentdError
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.model.catalog import price_caveats
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS
from agentd.model.messages import ModelError
from agentd.protocol import Coverage, Data, Outcome, Progress, Specialist
from agentd.review import prompts
from agentd.review.agents import ReviewAgents
from agentd.review.checks import run_checks
from agentd.review.files import ChangedFile, changed_files
from agentd.review.findings import Tracker
from agentd.review.model_review import ModelReview
from agentd.review.pack import Packer, diff_bytes
from agentd.review.remembered import paths_of
from agentd.review.shards import shard
from agentd.review.skips import IGNORED, Skips
from agentd.review.spec import ReviewSpec
from agentd.store.records import Tracked

# The checks compete with the pack for the interpreter, so the model's first request gets a head start.
_HEAD_START_SECONDS = 0.1


class Result(Data):
    """A review before the user's dismissals are applied. It is stored for reuse only if nothing failed."""

    findings: list[Tracked]
    coverage: list[Coverage]
    notes: list[str]
    failure: Outcome | None
    checked: bool = True
    """Whether the built-in checks ran to their end."""
    specialists: list[Specialist] = []
    team: str | None = None


class ReviewRun:
    def __init__(self, spec: ReviewSpec, client: ClientSession) -> None:
        self.spec = spec
        self._client, self._daemon = client, client.daemon
        self._hides = client.permission_rules(spec.settings).hides
        self._skips = Skips(spec.settings.review.ignore, spec.attributes, self._hides)
        self._files: list[ChangedFile] = []
        self._hits: list[Tracked] | None = None
        self._model_review: ModelReview | None = None
        self._failure: Outcome | None = None
        self._model_done = asyncio.Event()
        self.checked = asyncio.Event()
        """Set once the built-in checks have run, or never will."""

    async def run(self, job: Job | None) -> Result:
        """Run the review to its end. Only one that may ask a model needs a job."""
        codebase = Codebase(self._daemon.repository, self.spec.head_tree, self._daemon.indexer.path)
        try:
            tracker = await self._load(codebase)
            checks = asyncio.create_task(self._check(codebase, tracker))
            try:
                await self._ask_model(job, codebase, tracker)
                self._model_done.set()
                await checks
            finally:
                checks.cancel()
        except AgentdError as error:
            self._failure = crashed(error)
        finally:
            self.checked.set()
            asyncio.get_running_loop().run_in_executor(None, codebase.close)
        return self.result()

    async def preview(self) -> list[tuple[str, list[str]]]:
        """Return the system prompt and first message of each reviewer, as if nothing had been read before."""
        codebase = Codebase(self._daemon.repository, self.spec.head_tree, self._daemon.indexer.path)
        try:
            tracker = await self._load(codebase)
            model_review = self._new_model_review(tracker)
            await model_review.recall()
            packer = Packer(self.spec, self._files, codebase, self._skips, self.spec.settings.context_window)
            readable = [file for file in self._files if file.readable]
            shards = await asyncio.to_thread(shard, readable, diff_bytes(packer.window))
            return [
                (prompts.system(role, self.spec.rules, paths_of(part.file for part in part_of)), prompt)
                for part_of in shards
                for role, prompt in model_review.requests(await asyncio.to_thread(packer.pack, part_of), part_of)
            ]
        finally:
            codebase.close()

    def result(self, interruption: Outcome | None = None) -> Result:
        """Return what is known now. `interruption` says why the caller asks before the end."""
        model_review = self._model_review
        unreadable = [file for file in self._files if file.unreadable]
        failure = interruption or self._failure or (model_review and next(iter(model_review.failures), None))
        if unreadable and not failure and self.spec.depth != "checks":
            text = f"{unreadable[0].path} cannot be read ({unreadable[0].unreadable})"
            failure = Outcome(kind="unusable", text=text, hint="List it in review.ignore to skip it on purpose.")
        return Result(
            findings=[*(self._hits or ()), *(model_review.so_far() if model_review else ())],
            coverage=[self._coverage(file) for file in self._files],
            notes=[*self.spec.unheeded(sorted(paths_of(self._files))), *(model_review.notes if model_review else ())],
            failure=failure,
            checked=self._hits is not None,
            specialists=model_review.specialists if model_review else [],
            team=model_review.team if model_review else None,
        )

    def _new_model_review(self, tracker: Tracker) -> ModelReview:
        given = self.spec, self._files, tracker, self._daemon.store, self._daemon.repository
        if self.spec.depth != "deep":
            return ModelReview(*given)
        from agentd.review.deep.model_review import DeepModelReview  # The other depths do not wait for it to load.

        return DeepModelReview(*given)

    def _coverage(self, file: ChangedFile) -> Coverage:
        if not file.readable:
            return Coverage(
                path=file.path, read="skipped" if file.skipped else "none", why=file.skipped or file.unreadable
            )
        return self._model_review.coverage(file.path) if self._model_review else Coverage(path=file.path, read="none")

    async def _load(self, codebase: Codebase) -> Tracker:
        await asyncio.to_thread(self._daemon.secret_files.learn_checkout, self._client.checkout.git)
        self._files = await asyncio.to_thread(changed_files, self.spec.base_tree, codebase, self._skips)
        return Tracker(self.spec, self._daemon.repository, self._daemon.store, self._files, self._hides)

    async def _check(self, codebase: Codebase, tracker: Tracker) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._model_done.wait(), _HEAD_START_SECONDS)

        def ignored(path: str) -> bool:
            return self._skips.by_name(path) == IGNORED

        try:
            change, root = self.spec.change, self._client.root
            hits = await asyncio.to_thread(run_checks, self._files, codebase, change, ignored=ignored, root=root)
            self._hits = [tracker.from_hit(hit) for hit in hits]
        finally:
            self.checked.set()

    async def _ask_model(self, job: Job | None, codebase: Codebase, tracker: Tracker) -> None:
        spec, daemon = self.spec, self._daemon
        if spec.depth == "checks" or job is None:
            return
        model_review = self._model_review = self._new_model_review(tracker)
        await model_review.recall()
        if not model_review.pending:
            return
        if spec.refusal or spec.endpoint is None:
            self._failure = spec.refusal or Outcome(kind="rejected", text=NO_CREDENTIALS, hint=CREDENTIALS_HINT)
            return
        asked = asyncio.Event()  # The worktree is prepared while the first request is in flight, not before.
        try:
            async with job.turn(), daemon.pool.lease(self._client.worktree_folder, spec.change.head, asked) as worktree:
                job.emit(Progress(message="connecting to the model"))
                model = await daemon.connections.model(spec.endpoint, spec.settings.model)
                model_review.notes += price_caveats([model.info])
                context = JobContext(self._client, job, spec.settings)
                agents = ReviewAgents(
                    context, spec, model=model, worktree=worktree, codebase=codebase, first_asked=asked
                )
                window = spec.settings.context_window or model.info.window
                await model_review.form(agents, Packer(spec, self._files, codebase, self._skips, window))
                if asked.is_set():
                    await asyncio.shield(worktree)
        except ModelError as error:
            self._failure = Outcome(kind="rejected", text=str(error), hint="Run `agentd doctor`.")
        except AgentdError as error:
            self._failure = crashed(error)
